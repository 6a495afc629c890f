#include "engine/runner.h"

#include "compute/ranks/root_device.h"
#include "compute/vulkan/gpu_device.h"
#include "model/inventory.h"
#include "plan/gpu_plan.h"

namespace plimsoll {
namespace {

// Empty where the plan runs the model as it was described, which spares a copy.
std::optional<ModelSpec> changed_for(const ModelSpec& spec, const Plan& plan) {
  const bool long_rope = uses_long_rope(spec, plan.options.context.value_or(0));
  if (plan.drafts == 0 && !long_rope && !plan.gpu_parts) return std::nullopt;
  ModelSpec changed = as_planned(plan.drafts > 0 ? with_draft_layer(spec) : spec, plan);
  if (long_rope) changed.ropes.front() = spec.long_rope->rope;
  return changed;
}

}  // namespace

MemoryNeed need_of(std::span<const Work> work, Bytes other) {
  MemoryNeed need{.other = other};
  for (const Work& item : work) {
    need.rows += static_cast<uint32_t>(item.tokens.size());
    need.pages += item.context->pages_to_append(static_cast<uint32_t>(item.tokens.size()));
    need.tentative += item.kept != nullptr ? 1 : 0;
  }
  return need;
}

Runner::Runner(const Model& model, Plan plan, std::unique_ptr<Disk> disk, std::unique_ptr<ThreadPool> threads)
    : model_(model),
      plan_(std::move(plan)),
      changed_spec_(changed_for(model.parts().spec, plan_)),
      layout_(spec(), plan_.options.kv_types),
      disk_(std::move(disk)),
      threads_(std::move(threads)),
      experts_(expert_set(spec(), plan_.options.pinned_experts), dispatcher_, threads_.get()),
      dense_(plan_.pools_dense ? dense_set(spec()) : DenseSet(), dispatcher_, threads_.get()) {}

Result<std::unique_ptr<Runner>> Runner::load(const Model& model, Plan plan, std::unique_ptr<Disk> disk,
                                             const Engine::LoadProgress& progress) {
  TRY_ASSIGN(std::unique_ptr<ThreadPool> threads, ThreadPool::create(plan.options.threads.value_or(1)));
  std::unique_ptr<Runner> runner(new Runner(model, std::move(plan), std::move(disk), std::move(threads)));
  TRY(runner->load_weights(progress));
  return runner;
}

Status Runner::make_device() {
  const Options& options = plan_.options;
  if (plan_.gpu_parts) {
    device_ = std::make_unique<GpuDevice>(plan_.gpu_parts->load, weights_, dense_, experts_, dispatcher_, *threads_);
    gpu_ = static_cast<GpuDevice*>(device_.get());
    return gpu_->allocate();
  }
  if (options.ranks > 1) {
    if (options.cluster == nullptr) return bad_usage("a plan for several machines needs Options::cluster to be loaded");
    device_ = std::make_unique<RootDevice>(*options.cluster, options.ranks, expert_set(spec()), weights_, dense_,
                                           experts_, dispatcher_, *threads_);
    return static_cast<RootDevice&>(*device_).allocate();
  }
  device_ = std::make_unique<CpuDevice>(weights_, dense_, experts_, dispatcher_, *threads_);
  return {};
}

Status Runner::load_weights(const Engine::LoadProgress& progress) {
  const ResidentList resident =
      plan_.pools_dense ? list_beside_dense(spec()) : resident_list(spec(), plan_.all_resident);
  TRY(make_device());
  memory_ = std::make_unique<MemoryPool>(spec(), plan_, layout_, dense_, experts_, *device_);
  if (gpu_ != nullptr) memory_->pages().set_copies(gpu_->page_copies());
  TRY(memory_->provide({}));
  const Bytes for_gpu =
      gpu_ != nullptr ? GpuWeights::bytes_for(plan_.gpu_parts->load.weights, plan_.gpu_parts->load.largest) : Bytes();
  const Bytes total = ResidentWeights::bytes_for(resident) + for_gpu + dense_.kept_bytes() +
                      (plan_.all_resident ? std::min(plan_.experts, plan_.pool) : experts_.bytes());
  Bytes done;
  const auto advance = [&](Bytes arrived) { return !progress || progress(std::min(done += arrived, total), total); };
  const auto advance_resident = [&](Bytes arrived) {
    loaded_ += arrived;
    return advance(arrived);
  };
  TRY_ASSIGN(weights_, ResidentWeights::load(resident, dispatcher_, advance_resident, threads_.get()));
  if (gpu_ != nullptr) TRY(gpu_->load_weights(advance_resident));
  TRY(dense_.fill(advance));
  return plan_.all_resident ? experts_.fill(advance) : experts_.touch(advance);
}

Status Runner::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || static_cast<uint32_t>(token) >= spec().vocabulary) {
      return bad_usage("token {} is outside the model's vocabulary of {}", token, spec().vocabulary);
    }
  }
  return {};
}

Status Runner::run_draft(std::span<const Work> work, LogitSink sink) {
  TRY(add_rows(work, [&] { return need_of(work); }, segments_));
  return draft(spec(), layout_, *device_, segments_, sink);
}

// A write renews a file's time before it changes a byte, so a file that is unchanged when logits come gave only its old
// bytes. Only a head that streams is read after the first logits.
Status Runner::unless_changed(FunctionRef<Status(LogitSink)> pass, LogitSink sink) {
  std::optional<Status> unchanged;
  const auto checked_sink = [&](size_t item, uint32_t token, std::span<const float> logits) {
    if (!unchanged || !dense_.holds_all()) unchanged = model_.check_unchanged();
    if (unchanged->ok()) sink(item, token, logits);
  };
  Status status = pass(checked_sink);
  TRY(unchanged ? *unchanged : model_.check_unchanged());
  return status;
}

// `segments` gets those that have their rows.
Status Runner::add_rows(std::span<const Work> work, FunctionRef<MemoryNeed()> need, std::vector<Segment>& segments) {
  segments.clear();
  segments.reserve(work.size());
  // Dropping a snapshot may save the copy of what it shares, so the need is found anew each time.
  while (!memory_->can_spare(need()) && memory_->prefixes().evict_one()) {
  }
  TRY(memory_->provide(need()));
  for (const Work& item : work) {
    CHECK(item.context->can_resume());
    TRY(item.context->append(item.tokens, item.first_position));
    segments.push_back(
        {item.tokens, item.context, item.logit_rows, item.draft_state, item.kept, item.context->recurrent_state()});
  }
  return {};
}

Status Runner::run(std::span<const Work> work, Bytes other, StepProgress progress, LogitSink sink) {
  Status status = add_rows(work, [&] { return need_of(work, other); }, segments_);
  const auto pass = [&](LogitSink checked) { return forward(spec(), layout_, *device_, segments_, progress, checked); };
  if (status.ok()) status = unless_changed(pass, sink);
  for (size_t i = 0; i < segments_.size(); ++i) {
    PageTable& context = *work[i].context;
    const uint32_t before = context.rows() - static_cast<uint32_t>(work[i].tokens.size());
    if (status.ok()) {
      context.rewind(before + segments_[i].kept_rows());
      computed_tokens_ += segments_[i].kept_rows();
    } else if (work[i].kept != nullptr) {
      context.rewind(before);
    } else {
      context.truncate(before);
    }
  }
  return status;
}

Status Runner::begin_span(std::span<const Work> work, uint32_t chunk, std::vector<Segment>& segments) {
  const auto need = [&] {
    const MemoryNeed whole = need_of(work);
    return MemoryNeed{.rows = chunk, .pages = whole.pages, .span = whole.rows};
  };
  return add_rows(work, need, segments);
}

Status Runner::advance_span(Batch batch, SpanCursor& cursor, Bytes other, StepProgress progress,
                            FunctionRef<bool()> pauses, LogitSink sink) {
  TRY(memory_->provide({.other = other}));
  const auto pass = [&](LogitSink checked) {
    return forward_span(spec(), layout_, *device_, batch, cursor, progress, pauses, checked);
  };
  TRY(unless_changed(pass, sink));
  if (cursor.finished) computed_tokens_ += rows_of(batch);
  return {};
}

}  // namespace plimsoll
