#include "model/forward.h"

#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

Status run_layers(const ModelSpec& spec, Device& device, Batch batch, StepProgress progress) {
  TRY(device.begin(batch));
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!progress(static_cast<float>(layer) / static_cast<float>(spec.layers.size()))) return cancelled();
    TRY(device.attention(layer));
    const bool routed = std::holds_alternative<MoeSpec>(spec.layers[layer].feed_forward);
    TRY(routed ? device.routed_experts(layer) : device.dense_feed_forward(layer));
  }
  return {};
}

Status deliver_logits(const ModelSpec& spec, Device& device, Batch batch, LogitSink sink) {
  std::array<uint32_t, Device::kMostLogitRows> rows{}, segments{}, tokens{};
  size_t count = 0;
  const auto flush = [&]() -> Status {
    if (count == 0) return {};
    TRY_ASSIGN(const auto logits, device.logits(std::span(rows).first(count)));
    for (size_t i = 0; i < count; ++i)
      sink(segments[i], tokens[i], logits.subspan(i * spec.vocabulary, spec.vocabulary));
    count = 0;
    return {};
  };
  uint32_t first_row = 0;
  for (uint32_t segment = 0; segment < batch.size(); ++segment) {
    const auto length = static_cast<uint32_t>(batch[segment].tokens.size());
    for (uint32_t token = length - batch[segment].logit_rows; token < length; ++token) {
      rows[count] = first_row + token;
      segments[count] = segment;
      tokens[count] = token;
      if (++count == rows.size()) TRY(flush());
    }
    first_row += length;
  }
  return flush();
}

}  // namespace

Status forward(const ModelSpec& spec, Device& device, Batch batch, StepProgress progress, LogitSink sink) {
  Status status = run_layers(spec, device, batch, progress);
  if (status.ok()) status = deliver_logits(spec, device, batch, sink);
  const Status ended = device.end();
  return status.ok() ? ended : status;
}

}  // namespace plimsoll
