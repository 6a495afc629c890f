#include "model/forward.h"

#include <array>

#include "base/errors.h"
#include "base/profile.h"

namespace plimsoll {
namespace {

Status run_layer(const ModelSpec& spec, Device& device, uint32_t layer) {
  {
    const Profile::Scope scope(Activity::kAttention);
    TRY(device.attention(layer));
  }
  const bool routed = std::holds_alternative<MoeSpec>(spec.layer(layer).feed_forward);
  return routed ? device.routed_experts(layer) : device.dense_feed_forward(layer);
}

Status run_trunk(const ModelSpec& spec, Device& device, Batch batch, StepProgress progress) {
  TRY(device.begin(batch));
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!progress(static_cast<float>(layer) / static_cast<float>(spec.layers.size()))) return cancelled();
    TRY(run_layer(spec, device, layer));
  }
  return spec.drafting ? device.keep_states() : Status();
}

Status run_draft_layer(const ModelSpec& spec, Device& device, Batch batch) {
  TRY(device.begin_draft(batch));
  TRY(run_layer(spec, device, spec.layer_count() - 1));
  return device.keep_states();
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

Status finish(const ModelSpec& spec, Device& device, Batch batch, LogitSink sink, Status status) {
  if (status.ok()) status = deliver_logits(spec, device, batch, sink);
  const Status ended = device.end();
  return status.ok() ? ended : status;
}

}  // namespace

Status forward(const ModelSpec& spec, Device& device, Batch batch, StepProgress progress, LogitSink sink) {
  return finish(spec, device, batch, sink, run_trunk(spec, device, batch, progress));
}

Status draft(const ModelSpec& spec, Device& device, Batch batch, LogitSink sink) {
  CHECK(spec.drafting && rows_of(batch) == batch.size());
  return finish(spec, device, batch, sink, run_draft_layer(spec, device, batch));
}

}  // namespace plimsoll
