#include "plimsoll/engine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "compute/vulkan/gpu_device.h"
#include "engine/engine_parts.h"
#include "engine/model_files.h"
#include "engine/sampler.h"
#include "kernels/instruction_set.h"

namespace plimsoll {
namespace {

Result<Engine> load_from_files(const Model& model, const Plan& plan, const Engine::LoadProgress& progress) {
  if (plan.refusal) return *plan.refusal;
  if (!model.is_local()) {
    return bad_usage("only the headers of {} have been read; pull() it, and open the path that gives",
                     model.parts().catalogue.path);
  }
  TRY_ASSIGN(std::unique_ptr<Disk> disk, open_disk(model.parts().catalogue.all_files()));
  return load_engine(model, plan, std::move(disk), progress);
}

}  // namespace

Result<Engine> load_engine(const Model& model, const Plan& plan, std::unique_ptr<Disk> disk,
                           const Engine::LoadProgress& progress) {
  if (plan.refusal) return *plan.refusal;
  TRY_ASSIGN(const Digest files, model.parts().files->identity());
  const Digest identity = with_arithmetic(files, model.parts().spec, plan);
  TRY_ASSIGN(std::unique_ptr<DiskTier> disk_tier, DiskTier::open(model, plan, identity));
  TRY_ASSIGN(Mapping sampling_scratch, Mapping::create(Bytes(sampler_scratch_bytes(model.vocabulary_size()))));
  TRY_ASSIGN(std::unique_ptr<Runner> runner, Runner::load(model, plan, std::move(disk), progress));
  TRY(model.check_unchanged());
  if (disk_tier) disk_tier->wait_until_indexed();
  Batcher batcher(*runner, std::move(sampling_scratch), std::move(disk_tier));
  return Engine(std::make_unique<Engine::Parts>(std::move(runner), std::move(batcher), identity));
}

Result<Engine> Engine::load(const Model& model, const Options& options, const LoadProgress& progress) {
  TRY_ASSIGN(const Plan plan, make_plan(model, options));
  return load_from_files(model, plan, progress);
}

// A plan is plain data that the caller may have changed, so its bytes are derived again from its choices.
Result<Engine> Engine::load_planned(const Model& model, const Plan& plan, const LoadProgress& progress) {
  if (plan.refusal) return *plan.refusal;
  Options chosen = plan.options;
  chosen.draft = plan.options.draft.value_or(plan.drafts);
  TRY_ASSIGN(Plan derived, make_plan(model, chosen));
  // A GPU's driver, and so its heap, grows with the kernels of other models.
  if ((derived.heap != plan.heap && !plan.gpu_parts) || derived.experts != plan.experts) {
    return bad_usage("the plan is another model's, or has been changed; make it again with make_plan()");
  }
  if (!plan.options.draft) {  // the engine still drafts only as far as that pays, and could do without
    derived.options.draft.reset();
    derived.min_memory = plan.min_memory;
    derived.max_context = plan.max_context;
    derived.dense_memory = plan.dense_memory;
    derived.full_dense_memory = plan.full_dense_memory;
  }
  return load_from_files(model, derived, progress);
}

Engine::Engine(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Engine::Engine(Engine&&) noexcept = default;

Engine& Engine::operator=(Engine&& other) noexcept {
  Engine replaced(std::move(other));
  std::swap(parts_, replaced.parts_);
  return *this;
}

Engine::~Engine() {
  if (parts_.use_count() > 1) parts_->batcher.abandon();  // sequences keep the rest
}

const Plan& Engine::plan() const { return parts_->runner->plan(); }

Statistics Engine::statistics() const {
  const Runner& runner = *parts_->runner;
  const MemoryPool& memory = runner.memory();
  const PagePool& pages = memory.pages();
  const uint32_t running = parts_->batcher.running();
  const DiskTier* disk_tier = parts_->batcher.disk_tier();
  const GpuCounters gpu = runner.gpu() != nullptr ? runner.gpu()->counters() : GpuCounters();
  return {.expert_demands = runner.experts().counters().demands,
          .expert_hits = runner.experts().counters().hits,
          .read = runner.read_bytes(),
          .cache_dir_read = disk_tier != nullptr ? disk_tier->bytes_read() : Bytes(),
          .cache_dir_written = disk_tier != nullptr ? disk_tier->bytes_written() : Bytes(),
          .computed_tokens = runner.computed_tokens(),
          .pauses = parts_->batcher.pauses(),
          .drafted = parts_->batcher.speculator().drafted(),
          .accepted = parts_->batcher.speculator().accepted(),
          .running = running,
          .waiting = static_cast<uint32_t>(parts_->batcher.jobs().size()) - running,
          .context = pages.page_bytes() * pages.in_use(),
          .prefixes = pages.page_bytes() * (pages.pages() - pages.in_use()) + memory.prefixes().logits_bytes(),
          .scratch = memory.scratch_bytes(),
          .experts = runner.experts().bytes(),
          .dense = runner.dense().bytes(),
          .gpu_memory = runner.gpu() != nullptr ? runner.gpu()->allocated() : Bytes(),
          .gpu_launches = std::reduce(gpu.launches.begin(), gpu.launches.end()),
          .gpu_submissions = gpu.submissions,
          .gpu_experts = gpu.experts};
}

std::string Engine::method() const {
  const std::string& gpu = plan().gpu_name;
  return fmt::format("{}{}; {}", gpu.empty() ? "" : gpu + " and ", instruction_set(), parts_->runner->disk().method());
}

void Engine::on_warning(WarningHandler handler) { parts_->batcher.on_warning(std::move(handler)); }

Result<Reply> Engine::generate(Request request) {
  Result<Reply> reply = cancelled();
  bool done = false;
  TRY(submit(std::move(request), [&](Result<Reply> outcome) {
    reply = std::move(outcome);
    done = true;
  }));
  while (!done) step();
  return reply;
}

Result<RequestId> Engine::submit(Request request, std::function<void(Result<Reply>)> on_done) {
  return parts_->batcher.submit(std::move(request), std::move(on_done));
}

bool Engine::step() { return parts_->batcher.step(); }
void Engine::cancel(RequestId id) { parts_->batcher.cancel(id); }
void Engine::flush() { parts_->batcher.flush(); }

Status choose_instruction_set(std::string_view name) {
  if (use_instruction_set(name)) return {};
  return bad_usage("this CPU and build have {}", fmt::join(instruction_sets(), ", "));
}

}  // namespace plimsoll
