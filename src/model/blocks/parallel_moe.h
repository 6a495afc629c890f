#pragma once

#include "model/blocks/mlp.h"

namespace plimsoll::modeling {

// A dense feed-forward block and a mixture of experts side by side, each between two norms of its own. Its input is
// normed without gains, since the router and the two branches each have theirs.
struct ParallelMoe {
  StoredMatrix router_gains, router;
  Mlp dense;
  StoredMatrix dense_gains, dense_norm;
  Experts experts;
  StoredMatrix expert_gains, expert_norm;

  struct Scratch {
    DeviceFloats input, logits, routed;
    Mlp::Scratch dense;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
  void foresee(const Step& step, const Scratch& scratch) const;
};

ParallelMoe read_parallel_moe(const Layer& layer);

}  // namespace plimsoll::modeling
