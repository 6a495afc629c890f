#include "store/expert_slot.h"

#include <iterator>

namespace plimsoll {
namespace {

struct ReadBuffers {
  std::byte *gate, *up, *down;
};

ReadBuffers read_buffers_in(const Mapping& slot, const StoredMlp& mlp) {
  std::byte* up = slot.data() + read_buffer_bytes(mlp.gate).count();
  return {slot.data(), up, up + read_buffer_bytes(mlp.up).count()};
}

}  // namespace

Bytes slot_bytes_of(const StoredMlp& mlp) {
  return Mapping::cost(read_buffer_bytes(mlp.gate) + read_buffer_bytes(mlp.up) + read_buffer_bytes(mlp.down));
}

uint8_t read_count(const StoredMlp& mlp) {
  return static_cast<uint8_t>(read_count(mlp.gate) + read_count(mlp.up) + read_count(mlp.down));
}

Bytes add_slot_reads(const StoredMlp& mlp, const Mapping& slot, uint64_t tag, std::vector<Read>& reads) {
  const ReadBuffers at = read_buffers_in(slot, mlp);
  add_reads(mlp.gate, at.gate, tag, std::back_inserter(reads));
  add_reads(mlp.up, at.up, tag, std::back_inserter(reads));
  add_reads(mlp.down, at.down, tag, std::back_inserter(reads));
  Bytes total;
  for (const Read& read : std::span(reads).last(read_count(mlp))) total += Bytes(read.size);
  return total;
}

MlpView view_in_slot(const StoredMlp& mlp, const Mapping& slot) {
  const ReadBuffers at = read_buffers_in(slot, mlp);
  return {view_of(mlp.gate, at.gate), view_of(mlp.up, at.up), view_of(mlp.down, at.down)};
}

}  // namespace plimsoll
