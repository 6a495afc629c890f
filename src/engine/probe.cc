#include <algorithm>
#include <cstring>
#include <random>

#include "base/mapping.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "compute/cpu/products.h"
#include "engine/model_parts.h"
#include "kernels/peaks.h"
#include "plimsoll/forecast.h"
#include "store/direct_read.h"
#include "store/disk_dispatcher.h"

namespace plimsoll {
namespace {

constexpr uint64_t kPiece = MiB(1).count();

// The best of a few tries, since anything else on the machine can only slow one.
double best_rate(FunctionRef<double()> work) {
  double best = 0;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Stopwatch stopwatch;
    const double amount = work();
    best = std::max(best, amount / stopwatch.seconds());
  }
  return best;
}

// Reads pieces from all over the weights, for a quarter of a second or until `memory` is full.
Result<double> probe_disk(const Catalogue& catalogue, std::span<std::byte> memory) {
  TRY_ASSIGN(const std::unique_ptr<Disk> disk, open_disk(catalogue.files));
  std::mt19937_64 random(std::random_device{}());
  std::vector<Read> reads;
  for (size_t at = 0; at < memory.size(); at += kPiece) {
    const auto pick = [&] { return &catalogue.tensors[random() % catalogue.tensors.size()]; };
    const TensorInfo* tensor =
        std::max({pick(), pick(), pick(), pick()}, [](auto* a, auto* b) { return a->size < b->size; });
    const uint64_t size = std::min(kPiece, round_up(tensor->size, kDiskAlignment));
    const uint64_t start = tensor->offset + random() % (tensor->size - std::min(tensor->size, size) + 1);
    reads.push_back(
        {tensor->file, start / kDiskAlignment * kDiskAlignment, size, std::min(size, tensor->size), &memory[at], 0});
  }
  const Stopwatch stopwatch;
  Bytes done;
  double rate = 0;
  const Status status = DiskDispatcher(*disk).read(reads, [&](Bytes arrived) {
    rate = static_cast<double>((done += arrived).count()) / stopwatch.seconds();
    return stopwatch.seconds() < 0.25;
  });
  if (!status.ok() && status.error().kind != ErrorKind::kCancelled) return status.error();
  return rate;
}

double probe_kernel(const ModelSpec& spec, ThreadPool& pool, std::span<const std::byte> zeros) {
  const Needs& last = spec.trunk.back().block.needs();
  const StoredMatrix& model = last.experts != nullptr
                                  ? last.experts->weights.front().gate
                                  : *std::ranges::max_element(last.matrices, {}, &StoredMatrix::rows);
  const uint64_t row = model.slice(0, 1).size().count();
  StoredMatrix tall = model.slice(0, static_cast<uint32_t>(std::min<uint64_t>(zeros.size() / row / 2, 1 << 20)));
  const std::vector<float> input(model.columns + InputBlock::kValues * 2);
  std::vector<float> out(tall.rows);
  const HostProduct product{
      view_of(tall, zeros.data()), {reinterpret_cast<const std::byte*>(input.data()), 0, 1}, {out.data()}};
  return best_rate([&] {
    multiply_all(pool, {&product, 1});
    return static_cast<double>(tall.size().count());
  });
}

}  // namespace

Result<MachineSpeeds> probe_machine(const Model& model, const Plan& plan) {
  // Less than 16 MiB would time the processor's cache, but the limit comes first.
  const Bytes size = std::min(std::max(plan.pool, MiB(16)), plan.pool + (plan.limit - plan.planned));
  const uint64_t pieces = std::clamp<uint64_t>(size.count() / kPiece, 1, 1024);
  TRY_ASSIGN(const Mapping memory, Mapping::create(Bytes(pieces * kPiece)));
  TRY_ASSIGN(const std::unique_ptr<ThreadPool> pool, ThreadPool::create(plan.options.threads.value_or(1)));
  const auto for_pieces = [&](FunctionRef<void(std::span<std::byte>)> work) {
    pool->for_ranges(static_cast<uint32_t>(pieces), [&](uint32_t begin, uint32_t end) {
      work(memory.bytes().subspan(begin * kPiece, (end - begin) * kPiece));
    });
    return static_cast<double>(memory.size().count());
  };
  for_pieces([](std::span<std::byte> piece) { std::memset(piece.data(), 0, piece.size()); });  // makes it resident

  MachineSpeeds speeds;
  speeds.memory_bytes =
      best_rate([&] { return for_pieces([](std::span<std::byte> piece) { stream_through(piece); }); });
  speeds.weight_bytes = probe_kernel(model.parts().spec, *pool, memory.bytes());
  speeds.int8_products = best_rate([&] {
    std::atomic<uint64_t> products = 0;
    pool->for_each(16 * pool->threads(), [&](uint32_t) { products += spin_int8_products(1 << 18); });
    return static_cast<double>(products);
  });
  if (model.is_local()) {
    TRY_ASSIGN(speeds.disk_bytes, probe_disk(model.parts().catalogue, memory.bytes()));
  }
  return speeds;
}

}  // namespace plimsoll
