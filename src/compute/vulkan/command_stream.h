#pragma once

#include <array>
#include <cstring>

#include "base/thread_pool.h"
#include "compute/vulkan/gpu_memory.h"

namespace plimsoll {

struct GpuCounters {
  std::array<uint64_t, kShaderCount> launches{};
  uint64_t submissions = 0;
  uint64_t experts = 0;  // times that one was computed there
};

// Launches and copies that take effect in order. They gather in one command buffer while the GPU runs the other, and
// are submitted when that is full or the CPU needs a result. After a failure nothing is done, and status() says why.
class CommandStream {
 public:
  // Whether a launch or an upload waits for one of its own kind just before, or touches nothing that those do.
  enum class Order : uint8_t { kAfter, kBeside };

  CommandStream(Gpu& gpu, const Pipelines& pipelines, ThreadPool& threads)
      : gpu_(gpu), pipelines_(pipelines), threads_(threads) {}
  CommandStream(const CommandStream&) = delete;
  CommandStream& operator=(const CommandStream&) = delete;
  ~CommandStream();

  // Each command buffer gets staging memory of this size.
  Status start(GpuMemory& memory, Bytes staging);

  bool has(Kernel kernel) const { return pipelines_.contains(kernel); }
  template <class Arguments>
  void launch(Kernel kernel, Grid grid, const Arguments& arguments, Order order = Order::kAfter) {
    static_assert(sizeof(Arguments) <= shader::kMostArgumentBytes);
    launch_with(kernel, grid, std::as_bytes(std::span(&arguments, 1)), order);
  }
  // `from` may change as soon as this returns.
  void upload(std::span<const std::byte> from, GpuPlace to, Order order = Order::kAfter);
  // `to` is filled by the next await_downloads().
  void download(GpuPlace from, std::span<std::byte> to);
  void await_downloads();

  void submit();
  Status finish();
  const Status& status() const { return status_; }
  GpuCounters& counters() { return counters_; }
  const GpuCounters& counters() const { return counters_; }

 private:
  static constexpr uint32_t kMostCommands = 512;

  struct Download {
    size_t staged;
    std::span<std::byte> to;
  };

  struct Turn {
    VkCommandBuffer commands = VK_NULL_HANDLE;
    VkFence fence = VK_NULL_HANDLE;
    GpuPlace staging;
    size_t staged = 0;
    uint32_t count = 0;
    bool is_running = false;
    std::vector<Download> downloads;
  };

  void launch_with(Kernel kernel, Grid grid, std::span<const std::byte> arguments, Order order);
  Turn* next_command(bool stages, Order order);
  void copy(Turn& turn, GpuPlace from, GpuPlace to, size_t size);
  void copy_on_host(const std::byte* from, std::span<std::byte> to);
  void barrier(const Turn& turn, VkPipelineStageFlags stages, VkAccessFlags accesses) const;
  void wait_for(Turn& turn);
  bool check(VkResult result);

  Gpu& gpu_;
  const Pipelines& pipelines_;
  ThreadPool& threads_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::array<Turn, 2> turns_;
  size_t current_ = 0, staging_bytes_ = 0;
  bool last_was_launch_ = false;
  Status status_;
  GpuCounters counters_;
};

}  // namespace plimsoll
