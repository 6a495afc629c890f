// The residuals that keep several streams (hyper-connections).
#pragma once

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll {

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

// Manifold-constrained hyper-connections (mHC). One product of all the streams gives weights to read them with, to
// write to them with, and to mix them with.
struct MixedStreams {
  StoredMatrix weights;  // where the streams end, only those to read with; if not present, they end in their mean
  StreamWeighing weighing;
  StoredMatrix norm;  // of what was read

  void needs(Needs& needs) const;
  DeviceFloats carve(ScratchArena& arena) const { return arena.take(weights.columns); }
  void read(const Step& step) const;
  void write(const Step& step) const;
};

}  // namespace plimsoll
