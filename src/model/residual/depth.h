// Attention over depth. The stream is saved and restarted every few layers, and a block reads a softmax mix of the
// saved ones and the one in hand. In a loop of layers, it also reads what the pass before saved.
//
// The model's streams are the one in hand, then the saved ones, and last those of the pass before. All but the first
// are normed.
#pragma once

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll {

// With m = the mix of the pass before by `query`, and low = down(norm(x), norm(m)):
//   x becomes (1 - tanh(forget(low))) * x + tanh(gain(low)) * m
struct MessageGate {
  StoredMatrix query, down, gain, forget;
};

struct DepthInput {
  StoredMatrix query;  // if not present, the stream in hand is read alone
  std::optional<MessageGate> gate;
  StoredMatrix norm;
  std::string_view carried;  // where it goes, if not to the step's input; the block's needs name it
};

struct DepthResidual {
  std::vector<DepthInput> inputs;
  uint32_t saved = 0;     // before this sublayer
  uint32_t messages = 0;  // how many streams a pass leaves to the next
  bool saves = false;     // the stream in hand is saved, and starts again from the block's output
  bool repeats = false;   // the first pass has saved it already, and this pass starts from that
  bool ends_pass = false;

  struct Scratch {
    DeviceFloats message, both, low, gain, forget;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
};

}  // namespace plimsoll
