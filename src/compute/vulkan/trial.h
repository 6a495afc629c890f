#pragma once

#include <functional>
#include <random>

#include "compute/device.h"
#include "compute/vulkan/gpu.h"
#include "store/resident_weights.h"

namespace plimsoll {

// A few steps of operations on made-up weights and rows, which give the same on every device that is right.
class Trial {
 public:
  using Step = std::function<void(Trial&)>;
  static constexpr uint32_t kWidest = 2304;  // of a product's input
  static constexpr size_t kPageBytes = 163840;

  // Before it runs.
  StoredMatrix matrix(WeightType type, uint32_t rows, uint32_t columns);
  StoredMatrix vector(uint32_t rows, uint32_t columns);
  const std::vector<StoredMlp>& experts(WeightType type, uint32_t count, uint32_t used, uint32_t width);

  // Whether the GPU, with just these kernels, launches each of them and gets what the CPU does.
  Result<bool> agrees(Gpu& gpu, const Pipelines& pipelines, const Step& step);

  // For a step.
  Device& device() const { return *device_; }
  uint32_t rows() const { return rows_; }
  uint32_t earlier_rows() const { return earlier_rows_; }
  // Of each row, with magnitudes about `spread`.
  DeviceFloats random(uint32_t heads, uint32_t size, float spread = 1);
  void compare(const DeviceFloats& results);
  void expect(const Status& status) { status_ = status_.ok() ? status : status_; }

 private:
  StoredMatrix place(WeightType type, uint32_t rows, uint32_t columns);
  ScratchShape shape() const;
  Result<std::vector<std::byte>> run(Device& device, PageCopies* copies, const Step& step);

  std::mt19937 random_;
  std::vector<std::byte> file_;
  ResidentList weights_;
  std::vector<StoredMlp> experts_;
  uint32_t experts_used_ = 0;

  Device* device_ = nullptr;
  uint32_t rows_ = 0, earlier_rows_ = 0;
  ScratchArena arena_{BufferId::kBlock, 0};
  std::vector<std::byte> results_;
  Status status_;
};

}  // namespace plimsoll
