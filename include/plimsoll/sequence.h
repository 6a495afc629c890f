#pragma once

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"

namespace plimsoll {

// From `begin` up to, but without, `end`. `{}` is every position.
struct Positions {
  int32_t begin = 0;
  int32_t end = std::numeric_limits<int32_t>::max();

  bool contains(int32_t position) const { return begin <= position && position < end; }
};

// What a sequence holds, divided in two ways.
struct SequenceMemory {
  Bytes keys, values, latents, indexer_keys;
  Bytes state;    // recurrent state and sliding windows, which do not grow with the tokens
  Bytes headers;  // tokens, positions and padding
  Bytes shared;   // with other sequences
  Bytes own;      // what clearing it would free

  Bytes total() const { return shared + own; }
};

// The context of a run of tokens that the caller feeds by hand. A token that is fed takes the position after the
// greatest. An operation that fails changes nothing. A sequence never enters the prefix cache, and keeps its engine's
// memory alive.
//
// A stateful model (one with recurrent or sliding-window layers) cannot go back. It refuses to truncate or remove some
// tokens but not all, and to shift or divide. Fork where you may want to return.
class Sequence {
 public:
  struct Parts;
  // A shift may move a token up to here.
  static constexpr int32_t kLastPosition = 1 << 30;

  explicit Sequence(std::unique_ptr<Parts> parts);
  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  // A copy that shares its memory until either changes.
  Sequence fork() const;
  void clear();
  // Keeps the first `count` tokens.
  Status truncate(uint32_t count);
  // Drops the tokens at these positions, and gives back their memory. The others keep their positions.
  Status remove(Positions positions);

  // These two re-rotate the stored keys, which only comes close to computing the tokens at their new positions.
  Status shift(Positions positions, int32_t distance);
  Status divide(Positions positions, int32_t divisor);  // rounds down
  // False for a model that is stateful or has no rotary positions, for which both are refused.
  bool can_shift() const;

  uint32_t tokens() const;
  // Nothing while it is empty.
  std::optional<int32_t> least_position() const;
  std::optional<int32_t> greatest_position() const;
  SequenceMemory memory() const;

  // The state loads into any engine on the same model, or a copy of it, with the same KV types, and reading stops at
  // its end. The old tokens are held until the new ones are in, so clear() first where memory is short.
  Status save(std::ostream& out) const;
  Status load(std::istream& in);

  Parts& parts() { return *parts_; }  // for Plimsoll's own layers

 private:
  std::unique_ptr<Parts> parts_;
};

// Clears every sequence but `kept`.
void keep_only(std::span<Sequence> sequences, const Sequence& kept);

}  // namespace plimsoll
