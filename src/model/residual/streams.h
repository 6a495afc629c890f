// The residuals that keep several streams (hyper-connections).
#pragma once

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll {

inline constexpr uint32_t kMostStreams = 8;

// With n = each stream under its own norm, and c = their count:
//   the block reads the mean over the streams of n * sigmoid(up(silu(down(n) / c)))
//   stream i gains the block's output * 2 * sigmoid(inject(n)[i] / c)
struct GatedStreams {
  StoredMatrix norm, down, up;
  StoredMatrix inject;  // not present where the streams end

  struct Scratch {
    DeviceFloats normed, low, gates;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
};

}  // namespace plimsoll
