#include <fmt/format.h>

#include "compute/ranks/worker_device.h"
#include "engine/model_files.h"
#include "engine/model_parts.h"
#include "kernels/arithmetic.h"
#include "kernels/instruction_set.h"
#include "model/inventory.h"
#include "plimsoll/cluster.h"

namespace plimsoll {

struct ExpertWorker::Parts {
  Parts(Model given, const Options& options, std::unique_ptr<Disk> opened, std::unique_ptr<ThreadPool> pool)
      : model(std::move(given)),
        disk(std::move(opened)),
        threads(std::move(pool)),
        cache(expert_set(model.parts().spec, options.pinned_experts), dispatcher, threads.get()),
        device(Exchange(expert_set(model.parts().spec)), routed_experts(model.parts().spec), vectors, no_dense, cache,
               dispatcher, *threads) {}

  Model model;
  std::unique_ptr<Disk> disk;
  DiskDispatcher dispatcher{*disk};
  std::unique_ptr<ThreadPool> threads;
  ResidentWeights vectors;
  ExpertCache cache;
  DenseCache no_dense{{}, dispatcher};
  WorkerDevice device;
};

Result<RankSignature> rank_signature(const Model& model) {
  const Model::Parts& parts = model.parts();
  TRY_ASSIGN(const Digest contents, parts.files->fingerprint(parts.catalogue));
  return RankSignature{fmt::format("version {}.{}{}", kArithmeticVersion, parts.spec.arithmetic_version,
                                   fuses_products() ? "" : " without fused multiply-add"),
                       fmt::format("{} {:016x}{:016x}", parts.spec.family, contents.high, contents.low)};
}

Result<ExpertWorker> ExpertWorker::load(const Model& model, const Options& options) {
  TRY_ASSIGN(const Plan plan, make_worker_plan(model, options));
  if (plan.refusal) return *plan.refusal;
  if (!model.is_local())
    return bad_usage("only the headers of {} have been read; pull() it", model.parts().catalogue.path);
  TRY_ASSIGN(std::unique_ptr<Disk> disk, open_disk(model.parts().catalogue.all_files()));
  TRY_ASSIGN(std::unique_ptr<ThreadPool> threads, ThreadPool::create(*plan.options.threads));
  auto parts = std::make_unique<Parts>(model, options, std::move(disk), std::move(threads));
  const auto goes_on = [](Bytes) { return true; };
  TRY_ASSIGN(parts->vectors, ResidentWeights::load(expert_vectors(model.parts().spec), parts->dispatcher, goes_on));
  TRY(parts->device.allocate());
  TRY(parts->cache.resize(plan.pool));
  TRY(parts->cache.touch(goes_on));
  return ExpertWorker(std::move(parts));
}

ExpertWorker::ExpertWorker(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
ExpertWorker::ExpertWorker(ExpertWorker&&) noexcept = default;
ExpertWorker& ExpertWorker::operator=(ExpertWorker&&) noexcept = default;
ExpertWorker::~ExpertWorker() = default;

std::span<std::byte> ExpertWorker::inbox() { return parts_->device.inbox(); }

Result<std::span<const std::byte>> ExpertWorker::answer(size_t request_bytes) {
  Result<std::span<const std::byte>> reply = parts_->device.answer(request_bytes);
  TRY(parts_->model.check_unchanged());
  return reply;
}

uint64_t ExpertWorker::experts() const { return parts_->cache.counters().demands; }
Bytes ExpertWorker::read() const { return parts_->cache.counters().read; }

}  // namespace plimsoll
