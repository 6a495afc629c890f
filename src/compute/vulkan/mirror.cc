#include "compute/vulkan/mirror.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {

void Mirror::bind(std::span<std::byte> host) {
  CHECK(Bytes(host.size()) <= capacity_);
  host_ = host;
  std::ranges::fill(newest_, Side::kHost);
}

void Mirror::discard() { std::fill_n(newest_.begin(), grains_in(host_.size()), Side::kBoth); }

void Mirror::to_gpu(CommandStream& stream, uint64_t begin, uint64_t end, Access access) {
  bring(stream, Side::kGpu, begin, end, access);
}

void Mirror::to_host(CommandStream& stream, uint64_t begin, uint64_t end, Access access) {
  bring(stream, Side::kHost, begin, end, access);
}

// It changes nothing where `side` has written already, so several threads may then call it.
void Mirror::bring(CommandStream& stream, Side side, uint64_t begin, uint64_t end, Access access) {
  end = std::min<uint64_t>(end, host_.size());
  if (begin >= end) return;
  const Side other = side == Side::kGpu ? Side::kHost : Side::kGpu;
  Side *const first = newest_.data() + begin / kGrain, *const last = newest_.data() + grains_in(end);
  for (Side* from = std::find(first, last, other); from != last; from = std::find(from, last, other)) {
    Side* const to = std::find_if(from, last, [&](Side each) { return each != other; });
    const uint64_t offset = (from - newest_.data()) * kGrain;
    const std::span<std::byte> bytes = host_.subspan(offset, std::min((to - from) * kGrain, host_.size() - offset));
    side == Side::kGpu ? stream.upload(bytes, place_.after(offset)) : stream.download(place_.after(offset), bytes);
    std::fill(from, to, Side::kBoth);
  }
  if (access == Access::kWrite) std::replace(first, last, Side::kBoth, side);
}

}  // namespace plimsoll
