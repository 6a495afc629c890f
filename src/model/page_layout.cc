#include "model/page_layout.h"

#include <algorithm>
#include <utility>

namespace plimsoll {

PageLayout::PageLayout(const ModelSpec& spec, KvTypes types) : sublayers_(spec.sublayer_count()) {
  Bytes used(sizeof(PageHeader));
  const auto add_state = [&](Bytes bytes) {
    return std::exchange(state_bytes_, state_bytes_ + bytes.rounded_up(64)).count();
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
      context.kv = {{sizeof(PageHeader) + window_.kv_bytes.count(), kv->head_size, types}, kv->heads, kv->window};
      window_.tokens = std::max(window_.tokens, kv->window);
      window_.kv_bytes += Bytes(context.kv.first.bytes()) * kv->heads;
    } else if (kv) {
      context.kv = {{used.count(), kv->head_size, types}, kv->heads};
      add(contents_.kv, Bytes(context.kv.first.bytes()) * kv->heads);
    }
    for (const KeyRowsNeed& rows : needs.key_rows) {
      const KvType type = types.keys == KvType::kQ8_0 && !rows.may_quantize ? KvType::kF16 : types.keys;
      context.key_rows.push_back({used.count(), rows.rotated, rows.plain, type});
      add(rows.kind == RowKind::kIndexerKeys ? contents_.indexer_keys : contents_.latent_kv,
          Bytes(context.key_rows.back().bytes()));
    }
  }
  page_bytes_ = Mapping::cost(used);
}

}  // namespace plimsoll
