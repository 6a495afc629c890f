// How a sublayer's block is joined to the residual stream. Each kind reads the block's input from the stream, and
// writes its output back.
#pragma once

#include <variant>

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll {

// stream += scale * block(norm(stream))
struct PlainResidual {
  StoredMatrix norm;
  float scale = 1;

  void needs(Needs& needs) const;
  void read(const Step& step, DeviceFloats stream) const;
  void write(const Step& step, DeviceFloats stream) const;
};

// A row becomes (row + bias) * scale.
struct Rescaling {
  StoredMatrix bias, scale;
};

// stream = of_stream(stream) + of_output(block(norm(stream)))
struct RescaledResidual {
  StoredMatrix norm;
  Rescaling of_stream, of_output;

  void needs(Needs& needs) const;
  void read(const Step& step, DeviceFloats stream) const;
  void write(const Step& step, DeviceFloats stream) const;
};

// stream = (stream + output_norm(block(norm(stream)))) * stream_scale
struct SandwichResidual {
  StoredMatrix norm;  // if not present, it has no gains
  StoredMatrix output_norm;
  StoredMatrix stream_scale;  // optional: one value

  void needs(Needs& needs) const;
  void read(const Step& step, DeviceFloats stream) const;
  void write(const Step& step, DeviceFloats stream) const;
};

// stream = stream * stream_scale + block(norm(stream)) * output_scale + bias
struct WeightedResidual {
  StoredMatrix norm;
  StoredMatrix stream_scale, output_scale, bias;

  void needs(Needs& needs) const;
  void read(const Step& step, DeviceFloats stream) const;
  void write(const Step& step, DeviceFloats stream) const;
};

using Residual = std::variant<PlainResidual, RescaledResidual, SandwichResidual, WeightedResidual>;

}  // namespace plimsoll
