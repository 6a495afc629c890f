// What a GPU must offer: memory, copies and a few kernels. Everything else about using one is plain C++.
#pragma once

#include <array>
#include <span>

#include "formats/stored_matrix.h"
#include "kernels/attention.h"
#include "kernels/rope_style.h"
#include "model/cpu/products.h"

namespace plimsoll {

// The first `rows` rows and `columns` columns of a buffer on the GPU.
struct Area {
  Rows at;
  uint32_t rows = 0;
  uint32_t columns = 0;
};

// Where a row of the step lives among the GPU's copies of its sequence's pages.
struct GpuPlace {
  std::byte* const* pages;
  uint32_t row;
  int32_t position;
};

// One layer's KV heads, which follow each other in a page, and one place for each row of the step.
struct LayerKv {
  KvHead first_head;
  uint32_t kv_heads = 0;
  const GpuPlace* places = nullptr;
};

struct Term {
  uint32_t row;
  float weight;
};

// scale * (base + bias + the weighted rows that each row's terms name), added in that order. Any part may be absent.
struct Branch {
  Rows base;
  const float* bias = nullptr;
  Rows term_rows;
  const Term* terms = nullptr;
  uint32_t terms_per_row = 0;
  float scale = 1;
};

// Work is queued, and runs in order. A failure is reported by the next call that returns a Status, and by all later
// ones. Each kernel gives the same bits as the CPU kernel of its name, and takes pointers into the GPU's memory.
class Accelerator {
 public:
  static constexpr uint32_t kMarks = 3;
  static constexpr size_t kMostProducts = 32;
  static constexpr uint32_t kLargestHead = 256;

  virtual ~Accelerator() = default;

  // Each is called once. The host memory must stay mapped until the accelerator is destroyed.
  virtual Result<std::span<std::byte>> allocate(Bytes size) = 0;
  virtual Status pin(std::span<std::byte> host_memory) = 0;

  // `from` may be changed as soon as this returns.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  // Waits for the queue.
  virtual Status download(void* to, const void* from, size_t bytes) = 0;
  // Uploads pinned memory beside the queue, without waiting for it.
  virtual void send(void* to, const void* from, size_t bytes) = 0;
  // Whatever is queued from now on waits for what has been sent so far.
  virtual void follow_sends() = 0;
  // Remembers the present end of the queue, and waits until the GPU has got there.
  virtual void set_mark(uint32_t mark) = 0;
  virtual Status wait_for_mark(uint32_t mark) = 0;

  // Over each run of `length` values.
  virtual void rms_norm(Area values, const float* gains, uint32_t length, float epsilon, Rows out) = 0;
  virtual void quantize(Area values, InputFormat format, InputBlock* out, size_t blocks_per_row) = 0;
  virtual void multiply(std::span<const Product> products) = 0;
  virtual void swiglu(Area gate, Rows up) = 0;
  virtual void add(const Branch& branch, Area total) = 0;
  virtual void rotate(Area heads, uint32_t head_size, Rows rotations, uint32_t pairs, RopeStyle style) = 0;
  // Also writes each row's position into its page.
  virtual void store_keys_and_values(const LayerKv& kv, Area keys, Rows values) = 0;
  // `one_sequence` promises that the rows follow each other in one sequence.
  virtual void attend(const LayerKv& kv, Area queries, bool one_sequence, float score_scale, Rows out) = 0;
};

inline constexpr auto kGpuWeightTypes = [] {
  using enum WeightType;
  return std::array{F32,  F16,   BF16,  Q8_0,    Q4_0,   Q4_1,  Q5_0,    Q5_1,  Q2_K,   Q3_K,   Q4_K, Q5_K,
                    Q6_K, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ4_NL, IQ4_XS, MXFP4};
}();

// The matrices that Accelerator::multiply() takes. They start at a multiple of kGpuAlignment.
bool gpu_multiplies(const StoredMatrix& matrix);
inline constexpr uint64_t kGpuAlignment = 256;

}  // namespace plimsoll
