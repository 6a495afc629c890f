#include <algorithm>
#include <cmath>

#include "base/profile.h"
#include "compute/vulkan/gpu_device.h"

namespace plimsoll {
namespace {

// By estimate, a thread computes an expert for so many tokens while it is copied to the GPU.
constexpr uint32_t kTokensPerCopyAndThread = 4;

shader::Activate activation_of(const Experts& experts) {
  using shader::Activate;
  const uint32_t interleaved = experts.interleaved;
  if (const auto& clamped = experts.clamped)
    return {.activation = Activate::kClamped, .interleaved = interleaved, .x = clamped->limit, .y = clamped->sharpness};
  if (const auto& caps = experts.soft_caps)
    return {.activation = Activate::kSoftCapped, .interleaved = interleaved, .x = caps->gate, .y = caps->up};
  if (experts.activation == Activation::kTanhGelu) return {.activation = Activate::kTanhGelu};
  const SwigluLimits limits = experts.limits.up > 0 ? experts.limits : SwigluLimits{INFINITY, INFINITY};
  return {.activation = Activate::kSilu, .x = limits.gate, .y = limits.up};
}

}  // namespace

// One sublayer's experts. The GPU computes those that it holds or is given, and the CPU the others meanwhile. Every
// result goes to its route's slot on the GPU, which adds them in order. A span has more slots than there is room for,
// and takes them in rounds.
class GpuDevice::ExpertRun {
 public:
  ExpertRun(GpuDevice& device, const Experts& experts, DeviceFloats input, DeviceFloats total)
      : device_(device), experts_(experts), input_(input), total_(total) {}

  Status run() {
    const auto is_for_cpu = [&](uint32_t expert) {
      return rows_of(expert) > 0 && !is_held(expert) && !pays_to_copy(expert);
    };
    const shader::Rows input = device_.on_gpu(input_);
    // Fetching the input later would wait for the GPU's own experts.
    for (uint32_t expert = 0; expert < experts_.count() && !on_host_; ++expert) {
      if (is_for_cpu(expert)) host_input();
    }
    prepare(input);
    begin_round(0);
    while (device_.rows_ <= device_.shape_.rows || (*device_.goes_on_)()) {
      TRY_ASSIGN(const std::span<const ReadyExpert> wave, device_.next_wave(slots_ > room_));
      if (wave.empty()) return finish();
      for (const ReadyExpert& ready : wave) add(ready);
      flush();
    }
    return cancelled();
  }

 private:
  uint32_t rows_of(uint32_t expert) const { return static_cast<uint32_t>(routes_.rows_of(expert).size()); }
  bool is_held(uint32_t expert) const { return device_.experts_.holds(sublayer_, expert); }
  bool pays_to_copy(uint32_t expert) const {
    return rows_of(expert) >= kTokensPerCopyAndThread * device_.pool_.threads();
  }
  const GpuPlace& room(Room which) const { return device_.rooms_[which]; }
  shader::Rows results() const {
    return {room(kResults).address, static_cast<uint32_t>(device_.scratch_.expert_results.stride)};
  }
  shader::Rows rows_of(const StoredMatrix& vector) const {
    return {device_.gpu_weights_.vector(vector), vector.columns};
  }

  const Activations& host_input() {
    if (!on_host_) on_host_ = device_.rounded(input_, {shape_.gate.type, shape_.up.type});
    return *on_host_;
  }

  void prepare(shader::Rows input) {
    const auto rounded = [&](WeightType type) {
      return device_.rounded_for(type, input, input_.size, {1, input_.rows}, room_for(type));
    };
    for_gate_ = rounded(shape_.gate.type);
    for_up_ = input_format(shape_.up.type) == input_format(shape_.gate.type) ? for_gate_ : rounded(shape_.up.type);
    const size_t count = size_t{device_.rows_} * experts_.used;
    stream_.upload(std::as_bytes(std::span(routes_.routes_of(0, experts_), count)), room(kRoutes));
    stream_.upload(std::as_bytes(routes_.slots(count)), room(kSlots), Order::kBeside);
    stream_.upload(std::as_bytes(std::span(routes_.rows_from(0), count)), room(kPicks), Order::kBeside);
  }

  // It starts with the experts that the GPU holds.
  void begin_round(uint32_t first) {
    first_ = first;
    end_ = std::min(first + room_, slots_);
    for (uint32_t expert = 0; expert < experts_.count(); ++expert) {
      if (is_held(expert)) add_job(expert);
    }
    launch_jobs();
  }

  void end_round() {
    flush();
    const uint32_t width = shape_.down.rows;
    stream_.launch(
        {Shader::kCombine}, {divide_up(width, shader::kWide), device_.rows_, 1},
        shader::Combine{device_.written(total_), results(),
                        experts_.clamped ? rows_of(experts_.clamped->down_bias) : shader::Rows(), room(kRoutes).address,
                        room(kSlots).address, device_.gpu_weights_.vector(experts_.scales), experts_.used, width,
                        first_, end_ - first_});
  }

  void next_round() {
    end_round();
    begin_round(end_);
  }

  Status finish() {
    while (end_ < slots_) next_round();
    end_round();
    return stream_.status();
  }

  void add(const ReadyExpert& ready) {
    uint32_t slot = routes_.first_slot(ready.expert);
    while (slot >= end_) next_round();
    if (device_.experts_.admit(sublayer_, ready, experts_.weights[ready.expert], pays_to_copy(ready.expert)))
      return add_job(ready.expert);
    const uint32_t host_room = device_.shape_.rows * std::min<uint32_t>(experts_.used, ExpertCache::kWaveExperts);
    for (const uint32_t last = routes_.first_slot(ready.expert + 1); slot < last;) {
      if (slot == end_) next_round();
      const uint32_t count = std::min({last, end_, slot + host_room - host_rows_}) - slot;
      parts_[part_count_++] = {ready, slot, count, host_rows_};
      slot += count;
      if ((host_rows_ += count) == host_room) flush();
    }
  }

  // For its slots in this round.
  void add_job(uint32_t expert) {
    const uint32_t first = std::max(first_, routes_.first_slot(expert)),
                   end = std::min(end_, routes_.first_slot(expert + 1));
    if (first >= end) return;
    jobs_[job_count_++] = {device_.experts_.address_of(sublayer_, expert), first - first_, end - first, expert};
    if (job_count_ == jobs_.size()) launch_jobs();
  }

  void launch_jobs() {
    const std::span jobs = std::span(jobs_).first(std::exchange(job_count_, 0));
    if (jobs.empty()) return;
    stream_.upload(std::as_bytes(jobs), room(kJobs), Order::kBeside);
    const Layers layers{static_cast<uint32_t>(jobs.size()), std::ranges::max(jobs, {}, &shader::Job::count).count,
                        room(kJobs).address};
    const std::array offsets = GpuExperts::offsets_of(shape_);
    const uint32_t width = shape_.down.columns;
    const uint64_t picks = room(kPicks).address + first_ * sizeof(uint32_t);
    const shader::Rows gates{room(kInner).address, 2 * width}, ups{gates.address + width * sizeof(float), 2 * width};
    device_.launch_product(shape_.gate, {for_gate_, gates, offsets[0], 0, picks}, layers, Order::kAfter);
    device_.launch_product(shape_.up, {for_up_, ups, offsets[1], 0, picks}, layers, Order::kBeside);

    shader::Activate activate = activation_of(experts_);
    activate.inner = gates;
    activate.hidden = {room(kHidden).address, width};
    activate.jobs = layers.jobs;
    activate.width = width;
    if (const auto& clamped = experts_.clamped) {
      activate.gate_bias = rows_of(clamped->gate_bias);
      activate.up_bias = experts_.interleaved ? activate.gate_bias : rows_of(clamped->up_bias);
    }
    stream_.launch({Shader::kActivate}, {divide_up(width, shader::kWide), layers.tokens, layers.count}, activate);
    const shader::Rows hidden = device_.rounded_for(shape_.down.type, activate.hidden, width, layers, kRoundedHidden);
    device_.launch_product(shape_.down, {hidden, results(), offsets[2]}, layers, Order::kAfter);

    for (const shader::Job& job : jobs) {
      if (first_ + job.first + job.count < routes_.first_slot(job.expert + 1)) continue;
      device_.experts_.unpin(sublayer_, job.expert);
      ++stream_.counters().experts;
    }
  }

  void flush() {
    launch_jobs();
    const std::span parts = std::span(parts_).first(std::exchange(part_count_, 0));
    host_rows_ = 0;
    if (parts.empty()) return;
    stream_.submit();
    device_.run_wave(experts_, host_input(), parts);
    const HostRows& computed = device_.scratch_.expert_results;
    for (const ExpertRows& part : parts) {
      stream_.upload(std::as_bytes(std::span(computed[part.first_result], part.count * computed.stride)),
                     room(kResults).after((part.first_slot - first_) * computed.stride * sizeof(float)),
                     Order::kBeside);
    }
  }

  GpuDevice& device_;
  const Experts& experts_;
  DeviceFloats input_, total_;
  CommandStream& stream_ = device_.stream_;
  const RouteTable& routes_ = device_.scratch_.routes;
  const StoredMlp& shape_ = experts_.weights.front();
  uint32_t sublayer_ = device_.routed_sublayer_;
  uint32_t slots_ = routes_.first_slot(experts_.count());
  uint32_t room_ = std::min(device_.load_.scratch.rows * experts_.used, kMostWorkgroups);
  uint32_t first_ = 0, end_ = 0;  // the round's slots

  shader::Rows for_gate_, for_up_;
  std::array<shader::Job, kMostJobs> jobs_{};
  uint32_t job_count_ = 0;

  std::optional<Activations> on_host_;
  std::array<ExpertRows, ExpertCache::kWaveExperts> parts_{};
  uint32_t part_count_ = 0, host_rows_ = 0;
};

// The router's input is nearly always the experts' too, and comes with its logits for less than a trip of its own.
void GpuDevice::route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) {
  if (rows_ < kTokensPerCopyAndThread * pool_.threads()) {
    mirrors_[static_cast<size_t>(multiplied_.buffer)].to_host(stream_, multiplied_.offset_bytes,
                                                              multiplied_.end_bytes(), Access::kRead);
  }
  CpuDevice::route(sublayer, experts, logits);
}

void GpuDevice::note_demands(uint32_t sublayer, const Experts& experts, std::span<const ExpertDemand> demands) {
  routed_sublayer_ = sublayer;
  if (experts_.takes(sublayer)) experts_.begin_layer(sublayer, experts.count(), rows_, demands);
}

Status GpuDevice::run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) {
  if (!experts_.takes(routed_sublayer_)) return CpuDevice::run_experts(experts, input, total);
  const Profile::Scope computing(Activity::kExperts);
  return ExpertRun(*this, experts, input, total).run();
}

}  // namespace plimsoll
