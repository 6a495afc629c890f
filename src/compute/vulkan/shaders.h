// The shaders, and the arguments of each as it declares them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <span>
#include <string_view>

#include "formats/weight_type.h"

namespace plimsoll {

// In the order of their files' names.
enum class Shader : uint8_t {
  kActivate,
  kAttentionFew,
  kAttentionMany,
  kCombine,
  kConvolve,
  kDeltaRule,
  kLatentAttention,
  kNorm,
  kProductFew,
  kProductMany,
  kProductTransposed,
  kQuantize,
  kRotate,
  kStore,
  kStreams,
  kValues,
  kWeighStreams,
};
inline constexpr size_t kShaderCount = static_cast<size_t>(Shader::kWeighStreams) + 1;

struct ShaderCode {
  std::string_view name;
  std::span<const uint32_t> plain, with_fma;  // SPIR-V
};
const ShaderCode& code_of(Shader shader);

// A shader, specialised for a weight type's number in GGUF or for a head's size.
struct Kernel {
  Shader shader;
  uint32_t variant = 0;

  auto operator<=>(const Kernel&) const = default;
};

inline Kernel kernel_for(Shader product, WeightType type) { return {product, info(type).gguf_code.value_or(~0U)}; }
bool has_gpu_kernels(WeightType type);

// How many workgroups. No dimension may pass kMostWorkgroups.
using Grid = std::array<uint32_t, 3>;
inline constexpr uint32_t kMostWorkgroups = 65535;

namespace shader {

inline constexpr uint32_t kMostArgumentBytes = 128;
inline constexpr uint32_t kWide = 128, kNarrow = 64;  // the threads of a workgroup
inline constexpr uint32_t kLargestDeltaHead = 128;

// The strides count 32-bit words.
struct Rows {
  uint64_t address = 0;
  uint32_t row_stride = 0, head_stride = 0;
};

struct Values {
  enum Operation : uint32_t {
    kClear,
    kCopy,
    kScale,
    kMultiply,
    kDivide,
    kAddScaled,
    kAddProducts,
    kClamp,
    kSigmoid,
    kSignedRoot,
    kSwiglu,
    kGeglu,
    kSoftCap,
    kGate,
    kGateAll,
    kGateBySoftplus,
  };
  Rows a, b, results;
  Operation operation;
  uint32_t heads, size, b_step;
  float x, y;
};

struct Rotate {
  Rows values, angles;
  uint32_t heads, pairs, in_halves;
};

struct Norm {
  enum Operation : uint32_t { kDot, kRmsNorm, kSetLength };
  Rows a, b, gains, results;
  Operation operation;
  uint32_t size;
  float epsilon, wanted, least;
};

struct Streams {
  enum Operation : uint32_t { kGather, kGatherGated, kMix };
  Rows streams, weights, results;
  Operation operation;
  uint32_t count, size;
};

struct WeighStreams {
  Rows weights;
  uint64_t scales, bias;
  uint32_t count, size, rounds;
  float epsilon;
};

struct Job {
  uint64_t weights;
  uint32_t first, count, expert, head;
};

struct Quantize {
  static constexpr uint32_t kGroupValues = 32, kGroupWords = 12;
  Rows values, results;
  uint64_t jobs;
  uint32_t tokens, groups, groups_per_scale;
};

struct Product {
  static constexpr uint32_t kFewRows = 8, kFewTokens = 4, kManyRows = 64, kManyTokens = 32, kTransposedTokens = 8;
  static constexpr uint32_t kColumnStep = 8;
  Rows inputs, results;
  uint64_t weights, jobs, picks;
  uint32_t rows, columns, tokens, row_bytes, head_rows;
};

struct Activate {
  enum Activation : uint32_t { kSilu, kTanhGelu, kClamped, kSoftCapped };
  Rows inner, hidden, gate_bias, up_bias;
  uint64_t jobs;
  Activation activation;
  uint32_t width, interleaved;
  float x, y;
};

struct Combine {
  Rows totals, results, bias;
  uint64_t routes, slots, scales;
  uint32_t used, width, first_slot, slot_count;
};

struct Store {
  Rows values;
  uint64_t pages;
  uint32_t page_count, first_row, heads, size, block, type, head_step;
  uint32_t offset, row_step, element_step;
  uint32_t scale_offset, scale_row_step, scale_step;
  uint32_t divides_by_stored_scale;
};

struct Attention {
  static constexpr uint32_t kFewRows = 16, kQueryValues = 4096;
  // The variant for heads of this size.
  static uint32_t largest_size(uint32_t size) { return std::max(kWide, std::bit_ceil(size)); }

  Rows queries, results, sinks;
  uint64_t pages;
  uint32_t page_count, first_row, rows, seen_by_all, window, group, size, block, head_step;
  uint32_t key_type, keys, key_scales, value_type, values, value_scales;
  float score_scale;
};

struct LatentAttention {
  static constexpr uint32_t kHeads = 8;
  struct Plane {
    uint32_t offset, row_bytes, rotated, plain, type;
  };
  Rows queries, results;
  uint64_t sinks, chosen, pages;
  Plane keys, values;
  uint32_t chosen_stride, chosen_run, first_row, heads, size, result_size;
  float score_scale;
};

struct Convolve {
  Rows values;
  uint64_t taps, history;
  uint32_t count, channels, size, first_row, rows, dilation, then_silu, is_final;
};

struct DeltaRule {
  static constexpr uint32_t kGroupedHeads = 1, kLogarithmicRates = 2, kFinal = 4;
  Rows values, results, steps, strengths;
  uint64_t queries, keys, state, rates, biases;
  uint32_t rows, key_heads, flags;
  float bound;
};

}  // namespace shader
}  // namespace plimsoll
