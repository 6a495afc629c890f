// How a sublayer's block is joined to the residual stream. Each kind reads the block's input from the stream, and
// writes its output back. One with a carve() has the blocks' buffer while it reads.
#pragma once

#include <variant>

#include "model/needs.h"
#include "model/residual/depth.h"
#include "model/residual/streams.h"
#include "model/step.h"

namespace plimsoll {

// stream += scale * block(norm(stream))
struct PlainResidual {
  StoredMatrix norm;
  float scale = 1;

  void needs(Needs& needs) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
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
  void read(const Step& step) const;
  void write(const Step& step) const;
};

// stream = (stream + output_norm(block(norm(stream)))) * stream_scale
struct SandwichResidual {
  StoredMatrix norm;  // if not present, it has no gains
  StoredMatrix output_norm;
  StoredMatrix stream_scale;            // optional: one value
  std::optional<float> output_epsilon;  // if it is not the model's

  void needs(Needs& needs) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
};

// stream = stream * stream_scale + block(norm(stream)) * output_scale + bias
struct WeightedResidual {
  StoredMatrix norm;
  StoredMatrix stream_scale, output_scale, bias;

  void needs(Needs& needs) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
};

// stream = layer_norm(stream + block(stream))
struct PostNormResidual {
  StoredMatrix gains, bias;

  void needs(Needs& needs) const;
  void read(const Step& step) const;
  void write(const Step& step) const;
};

// For a block that works on the streams themselves.
struct NoResidual {
  void needs(Needs& /*needs*/) const {}
  void read(const Step& /*step*/) const {}
  void write(const Step& /*step*/) const {}
};

using Residual = std::variant<PlainResidual, RescaledResidual, SandwichResidual, WeightedResidual, PostNormResidual,
                              GatedStreams, MixedStreams, DepthResidual, NoResidual>;

Needs needs_of(const Residual& residual);
void measure(const Residual& residual, ScratchArena& arena);
// Whether it may be read for a guess while an earlier layer has yet to finish. Reading by depth fills a stream that the
// layer may still need.
inline bool can_be_read_early(const Residual& residual) { return !std::holds_alternative<DepthResidual>(residual); }
void read_input(const Residual& residual, const Step& step);
void write_output(const Residual& residual, const Step& step);

}  // namespace plimsoll
