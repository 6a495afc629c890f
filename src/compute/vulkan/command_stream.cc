#include "compute/vulkan/command_stream.h"

#include <algorithm>

#include "base/errors.h"
#include "base/rounding.h"

namespace plimsoll {
namespace {

constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

CommandStream::~CommandStream() {
  for (Turn& turn : turns_) {
    turn.downloads.clear();
    wait_for(turn);
    gpu_.vk.vkDestroyFence(gpu_.device, turn.fence, nullptr);
  }
  gpu_.vk.vkDestroyCommandPool(gpu_.device, pool_, nullptr);
}

Status CommandStream::start(GpuMemory& memory, Bytes staging) {
  constexpr std::string_view kDoing = "starting";
  const Vulkan& vk = gpu_.vk;
  staging_bytes_ = staging.count();
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                     VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, gpu_.adapter.queue_family};
  TRY(gpu_.check(vk.vkCreateCommandPool(gpu_.device, &pool, nullptr, &pool_), kDoing));
  for (Turn& turn : turns_) {
    const VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_,
                                          VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    TRY(gpu_.check(vk.vkAllocateCommandBuffers(gpu_.device, &one, &turn.commands), kDoing));
    const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    TRY(gpu_.check(vk.vkCreateFence(gpu_.device, &fence, nullptr, &turn.fence), kDoing));
    TRY_ASSIGN(const std::vector<GpuPlace> places,
               memory.allocate(std::array{GpuPieces{staging}}, GpuMemory::Use::kStaging));
    turn.staging = places.front();
    turn.downloads.reserve(kMostCommands);
  }
  return {};
}

bool CommandStream::check(VkResult result) {
  if (status_.ok()) status_ = gpu_.check(result, "computing");
  return status_.ok();
}

void CommandStream::barrier(const Turn& turn, VkPipelineStageFlags stages, VkAccessFlags accesses) const {
  const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
  gpu_.vk.vkCmdPipelineBarrier(turn.commands, kStages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

// Null after a failure.
CommandStream::Turn* CommandStream::next_command(bool stages, Order order) {
  if (turns_[current_].count == kMostCommands || (stages && turns_[current_].staged == staging_bytes_)) submit();
  Turn& turn = turns_[current_];
  wait_for(turn);
  const VkCommandBufferBeginInfo once{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                      VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  if (!status_.ok() || (turn.count == 0 && !check(gpu_.vk.vkBeginCommandBuffer(turn.commands, &once)))) return nullptr;
  if (order == Order::kAfter || last_was_launch_ == stages) barrier(turn, kStages, kReads | kWrites);
  last_was_launch_ = !stages;
  ++turn.count;
  return &turn;
}

void CommandStream::launch_with(Kernel kernel, Grid grid, std::span<const std::byte> arguments, Order order) {
  CHECK(std::ranges::max(grid) <= kMostWorkgroups && has(kernel));
  if (std::ranges::min(grid) == 0) return;
  const Turn* turn = next_command(false, order);
  if (turn == nullptr) return;
  const Vulkan& vk = gpu_.vk;
  vk.vkCmdBindPipeline(turn->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.at(kernel));
  vk.vkCmdPushConstants(turn->commands, gpu_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        static_cast<uint32_t>(arguments.size()), arguments.data());
  vk.vkCmdDispatch(turn->commands, grid[0], grid[1], grid[2]);
  ++counters_.launches[static_cast<size_t>(kernel.shader)];
}

void CommandStream::copy(Turn& turn, GpuPlace from, GpuPlace to, size_t size) {
  const VkBufferCopy region{from.offset, to.offset, size};
  gpu_.vk.vkCmdCopyBuffer(turn.commands, from.buffer, to.buffer, 1, &region);
  turn.staged += round_up(size, 64);
}

// One thread cannot fill the link.
void CommandStream::copy_on_host(const std::byte* from, std::span<std::byte> to) {
  constexpr size_t kShare = 262144;
  threads_.for_each(static_cast<uint32_t>(divide_up(to.size(), kShare)), [&](size_t index) {
    std::memcpy(to.data() + index * kShare, from + index * kShare, std::min(kShare, to.size() - index * kShare));
  });
}

void CommandStream::upload(std::span<const std::byte> from, GpuPlace to, Order order) {
  for (size_t done = 0; done < from.size();) {
    Turn* turn = next_command(true, done == 0 ? order : Order::kBeside);
    if (turn == nullptr) return;
    const size_t size = std::min(from.size() - done, staging_bytes_ - turn->staged);
    const GpuPlace staged = turn->staging.after(turn->staged);
    copy_on_host(from.data() + done, {staged.host, size});
    copy(*turn, staged, to.after(done), size);
    done += size;
  }
}

void CommandStream::download(GpuPlace from, std::span<std::byte> to) {
  for (size_t done = 0; done < to.size();) {
    Turn* turn = next_command(true, Order::kAfter);
    if (turn == nullptr) return;
    const size_t size = std::min(to.size() - done, staging_bytes_ - turn->staged);
    turn->downloads.push_back({turn->staged, to.subspan(done, size)});
    copy(*turn, from.after(done), turn->staging.after(turn->staged), size);
    done += size;
  }
}

void CommandStream::await_downloads() {
  if (!turns_[0].downloads.empty() || !turns_[1].downloads.empty()) static_cast<void>(finish());
}

void CommandStream::submit() {
  Turn& turn = turns_[current_];
  if (turn.count == 0) return;
  turn.count = 0;
  turn.staged = 0;
  barrier(turn, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  turn.is_running = check(gpu_.vk.vkEndCommandBuffer(turn.commands)) && check(gpu_.submit(turn.commands, turn.fence));
  if (!turn.is_running) turn.downloads.clear();
  ++counters_.submissions;
  current_ = 1 - current_;
}

void CommandStream::wait_for(Turn& turn) {
  if (!std::exchange(turn.is_running, false)) return;
  if (check(gpu_.vk.vkWaitForFences(gpu_.device, 1, &turn.fence, VK_TRUE, UINT64_MAX)) &&
      check(gpu_.vk.vkResetFences(gpu_.device, 1, &turn.fence))) {
    for (const auto& [staged, to] : turn.downloads) copy_on_host(turn.staging.host + staged, to);
  }
  turn.downloads.clear();
}

Status CommandStream::finish() {
  submit();
  wait_for(turns_[current_]);
  wait_for(turns_[1 - current_]);
  return status_;
}

}  // namespace plimsoll
