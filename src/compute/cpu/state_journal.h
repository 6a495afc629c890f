#pragma once

#include <array>
#include <new>
#include <type_traits>

#include "base/mapping.h"
#include "compute/device.h"

namespace plimsoll {

// A step's operations on state, each with a copy of its input, so that they can be repeated on fewer rows. That is far
// less than a copy of the state for each row.
class StateJournal {
 public:
  using Inputs = std::array<DeviceFloats, 5>;

  struct Entry {
    Inputs inputs;
    float* saved;  // their values, one after another
    void (*call)(const void*);
    alignas(8) std::array<std::byte, 640> closure;

    void repeat() const { call(closure.data()); }
  };

  static Bytes bytes_for(const JournalShape& shape);

  Status resize(const JournalShape& shape);
  void clear() { entries_ = saved_ = 0; }

  // The caller fills Entry::saved.
  template <class Operation>
  const Entry& add(const Inputs& inputs, const Operation& operation) {
    static_assert(sizeof(Operation) <= sizeof(Entry::closure) && std::is_trivially_destructible_v<Operation>);
    Entry& entry = add(inputs);
    entry.call = [](const void* closure) { (*std::launder(static_cast<const Operation*>(closure)))(); };
    new (entry.closure.data()) Operation(operation);
    return entry;
  }
  std::span<const Entry> entries() const { return {room_.entries, entries_}; }
  // Where the nth tentative segment tries out an operation on so many floats of its state.
  float* trial_state(uint32_t nth, size_t floats) const;

 private:
  struct Room {
    Entry* entries = nullptr;
    float *saved = nullptr, *trials = nullptr;
  };

  static Room carve(Arena& arena, const JournalShape& shape);
  Entry& add(const Inputs& inputs);

  JournalShape shape_;
  Mapping memory_;
  Room room_;
  size_t entries_ = 0, saved_ = 0;
};

}  // namespace plimsoll
