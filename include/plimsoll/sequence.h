#pragma once

#include <cstdint>
#include <memory>

#include "plimsoll/result.h"

namespace plimsoll {

// The context of a run of tokens that the caller feeds by hand. It must not outlive its engine.
class Sequence {
 public:
  struct Parts;

  explicit Sequence(std::unique_ptr<Parts> parts);
  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  // A copy that shares its memory until either changes.
  Sequence fork() const;
  void clear() { truncate(0); }
  // Keeps the first `count` tokens.
  void truncate(uint32_t count);
  uint32_t tokens() const;

  Parts& parts() { return *parts_; }  // for Plimsoll's own layers

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll
