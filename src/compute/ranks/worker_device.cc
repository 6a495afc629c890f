#include "compute/ranks/worker_device.h"

#include <algorithm>

namespace plimsoll {

ScratchShape WorkerDevice::shape_for(const Exchange& exchange, const Layers& layers) {
  constexpr uint32_t kRows = 32;
  ScratchShape shape{.rows = kRows,
                     .span_rows = exchange.most_routes(),
                     .widest_routed_input = exchange.width(),
                     .experts_used = ExpertCache::kWaveExperts};
  for (const Experts* experts : layers) {
    if (experts != nullptr)
      shape.expert_hidden_width = std::max(shape.expert_hidden_width, experts->weights.front().down.columns);
  }
  return shape;
}

Bytes WorkerDevice::bytes_for(const Exchange& exchange, const Layers& layers) {
  return scratch_size(shape_for(exchange, layers)).total + Mapping::cost(exchange.room_for(1)) * 2;
}

Status WorkerDevice::allocate() {
  TRY_ASSIGN(inbox_, Mapping::create(exchange_.room_for(1)));
  TRY_ASSIGN(outbox_, Mapping::create(exchange_.room_for(1)));
  demands_.reserve(exchange_.widest_layer());
  return resize_scratch(shape_for(exchange_, layers_));
}

Result<std::span<const std::byte>> WorkerDevice::answer(size_t request_bytes) {
  TRY_ASSIGN(const ExpertRequest request,
             parse_expert_request(inbox().first(std::min(request_bytes, inbox().size())), exchange_.limits()));
  const Experts& experts = *layers_[request.head.sublayer];
  demands_.resize(request.experts.size());
  std::ranges::transform(request.experts, demands_.begin(), &AskedExpert::demand);
  cache_.begin_step(request.head.step_tokens);
  cache_.demand(request.head.sublayer, demands_);
  disk_.poll();

  const StoredMlp& shape = experts.weights.front();
  const Activations input({request.rows, exchange_.width()}, shape.gate.columns, scratch_.rounded_input);
  pool_.for_each(request.head.rows, [&](uint32_t row) { input.round(row, {shape.gate.type, shape.up.type}); });
  const HostRows results{reinterpret_cast<float*>(outbox_.data() + exchange_.held_bytes()), exchange_.width()};
  const Status computed = run_demanded(experts, input, [&](const ReadyExpert& ready) {
    uint32_t first = 0;
    auto asked = request.experts.begin();
    for (; asked->demand.expert != ready.expert; ++asked) first += asked->routes;
    return ExpertWork{ready, request.picks.subspan(first, asked->routes), results.from(first)};
  });
  const Status ended = cache_.end_step();
  TRY(computed);
  TRY(ended);
  exchange_.write_held(cache_, outbox_.bytes().first(exchange_.held_bytes()));
  return std::span<const std::byte>(outbox_.data(),
                                    exchange_.held_bytes() + request.head.routes * exchange_.row_bytes());
}

}  // namespace plimsoll
