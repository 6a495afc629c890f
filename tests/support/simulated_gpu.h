// An accelerator made of the CPU's kernels: the twin of the CUDA kernels, and a way to test all else without a GPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/mapping.h"
#include "gpu/accelerator.h"
#include "kernels/vector_ops.h"

namespace plimsoll {

struct GpuTraffic {
  Bytes allocated, uploaded, sent;
};

class SimulatedGpu final : public Accelerator {
 public:
  explicit SimulatedGpu(GpuTraffic& traffic) : traffic_(traffic), pool_(*ThreadPool::create(1)) {}

  // The memory starts as NaNs, so that any use of what was never written shows.
  Result<std::span<std::byte>> allocate(Bytes size) override {
    TRY_ASSIGN(memory_, Mapping::create(size));
    std::memset(memory_.data(), 0xFF, size.count());
    traffic_.allocated += size;
    return memory_.bytes().first(size.count());
  }
  Status pin(std::span<std::byte> host_memory) override {
    pinned_ = host_memory;
    return {};
  }

  void upload(void* to, const void* from, size_t bytes) override {
    CHECK(within(memory_.bytes(), to, bytes) && !within(memory_.bytes(), from, 1));
    std::memcpy(to, from, bytes);
    traffic_.uploaded += Bytes(bytes);
  }
  Status download(void* to, const void* from, size_t bytes) override {
    CHECK(within(memory_.bytes(), from, bytes) && !within(memory_.bytes(), to, 1));
    std::memcpy(to, from, bytes);
    return {};
  }
  // Sends arrive as late as they may.
  void send(void* to, const void* from, size_t bytes) override {
    CHECK(within(memory_.bytes(), to, bytes) && within(pinned_, from, bytes));
    sends_.push_back({to, from, bytes});
    traffic_.sent += Bytes(bytes);
  }
  void follow_sends() override {
    for (const Send& send : sends_) std::memcpy(send.to, send.from, send.bytes);
    sends_.clear();
  }
  void set_mark(uint32_t mark) override { CHECK(mark < kMarks); }
  Status wait_for_mark(uint32_t) override { return {}; }

  void rms_norm(Area values, const float* gains, uint32_t length, float epsilon, Rows out) override {
    CHECK(within(memory_.bytes(), gains, length * sizeof(float)));
    each_run(values, length, [&](uint32_t row, uint32_t at) {
      plimsoll::rms_norm(values.at[row] + at, gains, length, epsilon, out[row] + at);
    });
  }
  void quantize(Area values, InputFormat format, InputBlock* out, size_t blocks_per_row) override {
    each_row(values,
             [&](uint32_t row) { quantize_input(values.at[row], values.columns, format, out + row * blocks_per_row); });
  }
  void multiply(std::span<const Product> products) override {
    CHECK(products.size() <= kMostProducts);
    for (const Product& product : products) {
      CHECK(within(memory_.bytes(), product.weights.data, 1) && within(memory_.bytes(), product.inputs.data, 1));
      CHECK(reinterpret_cast<uintptr_t>(product.weights.data) % kGpuAlignment == 0);
      CHECK(product.inputs.picks == nullptr || within(memory_.bytes(), product.inputs.picks, 1));
    }
    multiply_all(*pool_, products);
  }
  void swiglu(Area gate, Rows up) override {
    each_row(gate, [&](uint32_t row) { plimsoll::swiglu(gate.at[row], up[row], gate.columns); });
  }
  void add(const Branch& branch, Area total) override {
    each_row(total, [&](uint32_t row) {
      std::vector<float> sum(total.columns);
      if (branch.base.data != nullptr) std::copy_n(branch.base[row], sum.size(), sum.data());
      if (branch.bias != nullptr) add_scaled(branch.bias, 1, total.columns, sum.data());
      for (const Term& term : std::span(branch.terms + size_t{row} * branch.terms_per_row, branch.terms_per_row)) {
        add_scaled(branch.term_rows[term.row], term.weight, total.columns, sum.data());
      }
      add_scaled(sum.data(), branch.scale, total.columns, total.at[row]);
    });
  }
  void rotate(Area heads, uint32_t head_size, Rows rotations, uint32_t pairs, RopeStyle style) override {
    each_run(heads, head_size,
             [&](uint32_t row, uint32_t at) { plimsoll::rotate(heads.at[row] + at, rotations[row], pairs, style); });
  }
  void store_keys_and_values(const LayerKv& kv, Area keys, Rows values) override {
    each_run(keys, kv.first_head.head_size, [&](uint32_t row, uint32_t at) {
      const GpuPlace& place = kv.places[row];
      std::byte* page = place.pages[place.row / kPageRows];
      page_positions(page)[place.row % kPageRows] = place.position;
      store_key_and_value(head_of(kv, at / kv.first_head.head_size), page, place.row % kPageRows, keys.at[row] + at,
                          values[row] + at);
    });
  }
  void attend(const LayerKv& kv, Area queries, bool one_sequence, float score_scale, Rows out) override {
    each_run(queries, kv.first_head.head_size, [&](uint32_t row, uint32_t at) {
      const GpuPlace& place = kv.places[row];
      CHECK(!one_sequence || (place.pages == kv.places[0].pages && place.row == kv.places[0].row + row));
      const Query query{queries.at[row] + at, out[row] + at, place.position, place.row + 1};
      plimsoll::attend(head_of(kv, at / (queries.columns / kv.kv_heads)), {place.pages, place.row / kPageRows + 1},
                       score_scale, {&query, 1});
    });
  }

 private:
  struct Send {
    void* to;
    const void* from;
    size_t bytes;
  };

  static bool within(std::span<std::byte> memory, const void* start, size_t bytes) {
    const auto* first = static_cast<const std::byte*>(start);
    return first >= memory.data() && first + bytes <= memory.data() + memory.size();
  }
  static KvHead head_of(const LayerKv& kv, uint32_t kv_head) {
    KvHead head = kv.first_head;
    head.offset += kv_head * head.bytes();
    return head;
  }
  void each_row(Area area, FunctionRef<void(uint32_t)> work) const {
    for (uint32_t row = 0; row < area.rows; ++row) {
      CHECK(within(memory_.bytes(), area.at[row], area.columns * sizeof(float)));
      work(row);
    }
  }
  void each_run(Area area, uint32_t length, FunctionRef<void(uint32_t, uint32_t)> work) const {
    each_row(area, [&](uint32_t row) {
      for (uint32_t at = 0; at < area.columns; at += length) work(row, at);
    });
  }

  GpuTraffic& traffic_;
  std::unique_ptr<ThreadPool> pool_;
  Mapping memory_;
  std::span<std::byte> pinned_;
  std::vector<Send> sends_;
};

}  // namespace plimsoll
