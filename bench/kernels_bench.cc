// matmul() on one core, for each instruction set, weight type and number of tokens: SET/TYPE/TOKENS.
//
//   ninja -C build kernels_bench && build/kernels_bench --benchmark_filter=AVX2/IQ2_XS
#include <benchmark/benchmark.h>

#include <algorithm>
#include <string>

#include "kernels/instruction_set.h"
#include "plimsoll/bytes.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

// One of a GLM-5.2 expert's matrices.
constexpr uint32_t kRows = 2048, kColumns = 6144;
constexpr uint32_t kDistinctRows = 64;
// Matrices are used in turn, and together outgrow the processor's caches, as a model's do.
constexpr Bytes kWeightBytes = MiB(256);

std::vector<std::byte> repeated(const std::byte* data, size_t size, size_t times) {
  std::vector<std::byte> bytes;
  bytes.reserve(size * times);
  for (size_t i = 0; i < times; ++i) bytes.insert(bytes.end(), data, data + size);
  return bytes;
}

// Making them takes longer than timing them, so each type's serve all of its benchmarks.
const WeightView& matrices_of(WeightType type) {
  static WeightView all;
  static std::vector<std::byte> codes, scales, minimums;
  if (all.rows > 0 && all.type == type) return all;
  std::mt19937 random(1);
  const RandomWeights sample(random, type, kDistinctRows, kColumns);
  all = sample.view();
  const size_t stride = row_bytes(type, kColumns), scale_stride = row_scale_bytes(type, kColumns, all.group_columns);
  const auto matrices = static_cast<uint32_t>(kWeightBytes.count() / (kRows * stride));
  all.rows = matrices * kRows;
  codes = repeated(all.data, kDistinctRows * stride, all.rows / kDistinctRows);
  scales = repeated(all.scales, kDistinctRows * scale_stride, all.rows / kDistinctRows);
  const size_t minimum_stride = is_affine(type) ? scale_stride : 0;
  minimums = repeated(all.minimums, kDistinctRows * minimum_stride, all.rows / kDistinctRows);
  all.minimums = minimums.data();
  all.data = codes.data();
  all.scales = scales.data();
  return all;
}

void time_matmul(benchmark::State& state, std::string_view set, WeightType type) {
  use_instruction_set(set);
  std::mt19937 random(1);
  const WeightView& all = matrices_of(type);
  const uint32_t matrices = all.rows / kRows;
  const auto tokens = static_cast<uint32_t>(state.range(0));
  const std::vector<float> values = random_floats(random, size_t{tokens} * kColumns);
  std::vector<InputBlock> blocks(values.size() / InputBlock::kValues);
  InputRows inputs{reinterpret_cast<const std::byte*>(values.data()), kColumns * sizeof(float), tokens};
  if (input_format(type) != InputFormat::kFloat) {
    quantize_input(values.data(), tokens * kColumns, input_format(type), blocks.data());
    inputs = {reinterpret_cast<const std::byte*>(blocks.data()), blocks.size() / tokens * sizeof(InputBlock), tokens};
  }

  std::vector<float> out(size_t{tokens} * kRows);
  uint32_t turn = 0;
  while (state.KeepRunning()) {
    const WeightView weights = all.band(turn++ % matrices * kRows, kRows);
    for (uint32_t first = 0; first < tokens; first += kMatmulMostTokens) {
      matmul(weights, inputs.slice(first, std::min(kMatmulMostTokens, tokens - first)), &out[size_t{first} * kRows],
             kRows);
    }
  }
  state.SetItemsProcessed(state.iterations() * kRows * kColumns * tokens);
  state.SetBytesProcessed(
      state.iterations() * kRows *
      static_cast<int64_t>(row_bytes(type, kColumns) +
                           row_scale_bytes(type, kColumns, all.group_columns) * (is_affine(type) ? 2 : 1)));
}

void register_benchmarks() {
  for (const WeightTypeInfo& type : kWeightTypes) {
    for (const std::string_view set : instruction_sets()) {
      const std::string name = std::string(set).append("/").append(type.name);
      benchmark::RegisterBenchmark(name, time_matmul, set, type.type)
          ->ArgsProduct({{1, 2, 4, 8, 16, 512}})
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace plimsoll

int main(int argc, char** argv) {
  plimsoll::register_benchmarks();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
