#include "engine/runner.h"

#include "model/cpu/cpu_device.h"
#include "model/inventory.h"

namespace plimsoll {

Need need_of(std::span<const Work> work) {
  Need need;
  for (const Work& item : work) {
    need.rows += static_cast<uint32_t>(item.tokens.size());
    need.pages += item.context->pages_to_append(static_cast<uint32_t>(item.tokens.size()));
  }
  return need;
}

Runner::Runner(const Model& model, Plan plan, std::unique_ptr<Disk> disk)
    : model_(model),
      plan_(std::move(plan)),
      layout_(spec(), plan_.options.kv_types),
      disk_(std::move(disk)),
      experts_(expert_set(spec()), *disk_) {}

Result<std::unique_ptr<Runner>> Runner::load(const Model& model, Plan plan, std::unique_ptr<Disk> disk,
                                             const Engine::LoadProgress& progress) {
  std::unique_ptr<Runner> runner(new Runner(model, std::move(plan), std::move(disk)));
  TRY_ASSIGN(runner->threads_, ThreadPool::create(runner->plan_.options.threads.value_or(1)));
  TRY(runner->load_weights(progress));
  return runner;
}

Status Runner::load_weights(const Engine::LoadProgress& progress) {
  const ResidentList resident = resident_list(spec(), plan_.all_resident);
  const Bytes total = ResidentWeights::bytes_for(resident) + (plan_.all_resident ? plan_.experts : Bytes());
  Bytes done;
  const auto advance = [&](Bytes arrived) { return !progress || progress(done += arrived, total); };
  const auto advance_resident = [&](Bytes arrived) {
    loaded_ += arrived;
    return advance(arrived);
  };
  TRY_ASSIGN(weights_, ResidentWeights::load(resident, *disk_, advance_resident));
  device_ = make_cpu_device({spec(), layout_, weights_, experts_, *disk_, *threads_});
  memory_ = std::make_unique<MemoryPool>(spec(), plan_, layout_.page_bytes(), experts_, *device_);
  TRY(memory_->provide({}));
  return plan_.all_resident ? experts_.fill(advance) : Status();
}

Status Runner::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || static_cast<uint32_t>(token) >= spec().vocabulary) {
      return bad_usage("token {} is outside the model's vocabulary of {}", token, spec().vocabulary);
    }
  }
  return {};
}

Status Runner::run(std::span<const Work> work, Bytes other, StepProgress progress, LogitSink sink) {
  Need need = need_of(work);
  need.other = other;
  TRY(memory_->provide(need));

  segments_.clear();
  segments_.reserve(work.size());
  Status status;
  for (const Work& item : work) {
    status = item.context->append(item.tokens, item.first_position);
    if (!status.ok()) break;
    segments_.push_back({item.tokens, item.context, item.logit_rows});
  }
  if (status.ok()) status = forward(spec(), *device_, segments_, progress, sink);
  if (status.ok()) {
    computed_tokens_ += need.rows;
    return {};
  }
  for (size_t i = 0; i < segments_.size(); ++i) {
    work[i].context->truncate(work[i].context->rows() - static_cast<uint32_t>(work[i].tokens.size()));
  }
  return status;
}

}  // namespace plimsoll
