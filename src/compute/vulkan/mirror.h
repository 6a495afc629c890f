#pragma once

#include <vector>

#include "compute/vulkan/command_stream.h"

namespace plimsoll {

enum class Access : uint8_t { kRead, kWrite };  // a write need not cover all that it names

// Memory that both the host and the GPU have. It knows for each grain which of them wrote last, and copies a grain only
// when the other needs it. So any operation can run on either.
class Mirror {
 public:
  static constexpr uint64_t kGrain = 4096;

  Mirror() = default;
  Mirror(GpuPlace place, Bytes capacity) : place_(place), capacity_(capacity), newest_(grains_in(capacity.count())) {}

  Bytes capacity() const { return capacity_; }
  uint64_t address() const { return place_.address; }
  size_t size() const { return host_.size(); }

  // Starts to stand for this memory, whose contents the GPU does not have.
  void bind(std::span<std::byte> host);
  // The contents no longer matter.
  void discard();

  // Bytes past the end are ignored. to_host() is done after CommandStream::await_downloads().
  void to_gpu(CommandStream& stream, uint64_t begin, uint64_t end, Access access);
  void to_host(CommandStream& stream, uint64_t begin, uint64_t end, Access access);

 private:
  enum class Side : uint8_t { kBoth, kHost, kGpu };

  static uint64_t grains_in(uint64_t bytes) { return (bytes + kGrain - 1) / kGrain; }
  void bring(CommandStream& stream, Side side, uint64_t begin, uint64_t end, Access access);

  GpuPlace place_;
  Bytes capacity_;
  std::span<std::byte> host_;
  std::vector<Side> newest_;
};

}  // namespace plimsoll
