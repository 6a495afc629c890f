#include "model/page_layout.h"

#include <algorithm>
#include <array>
#include <utility>

namespace plimsoll {

PageLayout::PageLayout(const ModelSpec& spec, KvTypes types) : sublayers_(spec.sublayer_count()) {
  Bytes used(sizeof(PageHeader));
  const auto add_state = [&](Bytes bytes) {
    return std::exchange(state_bytes_, state_bytes_ + bytes.rounded_up(64)).count();
  };
  const auto add_to_window = [&](SublayerContext& context, uint32_t tokens, Bytes bytes) {
    window_.tokens = std::max(window_.tokens, tokens);
    CHECK(context.window.bytes == 0);
    context.window = {sizeof(PageHeader) + window_.kv_bytes.count(), bytes.count(), tokens};
    window_.kv_bytes += bytes;
    return context.window.offset;
  };
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const auto add = [&](Bytes& kind, Bytes bytes) {
      (index < spec.trunk.size() ? kind : contents_.draft_kv) += bytes;
      used += bytes;
    };
    const Needs& needs = spec.sublayer(index).block.needs();
    SublayerContext& context = sublayers_[index];
    context.state = {add_state(Bytes(sizeof(float)) * needs.state_floats)};
    if (const auto& kv = needs.kv; kv && kv->window > 0) {
      context.kv = {{0, kv->head_size, types}, kv->heads, kv->window};
      context.kv.first.offset = add_to_window(context, kv->window, Bytes(context.kv.first.bytes()) * kv->heads);
    } else if (kv) {
      context.kv = {{used.count(), kv->head_size, types}, kv->heads};
      add(contents_.kv, Bytes(context.kv.first.bytes()) * kv->heads);
    }
    for (const KeyRowsNeed& rows : needs.key_rows) {
      const KvType asked = rows.kind == RowKind::kValues ? types.values : types.keys;
      const KvType type = asked == KvType::kQ8_0 && !rows.may_quantize ? KvType::kF16 : asked;
      KeyRows& placed =
          context.key_rows.emplace_back(used.count(), rows.rotated, rows.plain, type, rows.run, rows.window);
      // The draft layer adds nothing to the state, which is then the same with it and without.
      placed.in_window_pages = rows.window > 0 && index < spec.trunk.size();
      if (placed.in_window_pages) {
        placed.offset = add_to_window(context, rows.window, Bytes(placed.bytes()));
      } else {
        const std::array by_kind{&contents_.kv, &contents_.kv, &contents_.latent_kv, &contents_.indexer_keys};
        add(*by_kind[static_cast<size_t>(rows.kind)], Bytes(placed.bytes()));
      }
    }
  }
  page_bytes_ = Mapping::cost(used);
}

}  // namespace plimsoll
