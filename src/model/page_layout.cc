#include "model/page_layout.h"

#include <utility>

#include "model/carried_state.h"
#include "store/pages.h"

namespace plimsoll {

PageLayout::PageLayout(const ModelSpec& spec, KvTypes types) : layers_(spec.layer_count()) {
  Bytes used(sizeof(PageHeader));
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    const auto add = [&](Bytes& kind, Bytes bytes) {
      (index < spec.layers.size() ? kind : contents_.draft_kv) += bytes;
      used += bytes;
    };
    const auto add_state = [&](Bytes bytes) {
      return std::exchange(state_bytes_, state_bytes_ + bytes.rounded_up(64)).count();
    };
    LayerRows& rows = layers_[index];
    if (const auto* net = std::get_if<DeltaNetSpec>(&spec.layer(index).attention)) {
      rows.floats_offset = add_state(Bytes(sizeof(float)) * DeltaNetState(*net).end);
      continue;
    }
    if (const auto* gqa = std::get_if<GqaSpec>(&spec.layer(index).attention)) {
      if (gqa->cca) rows.floats_offset = add_state(Bytes(sizeof(float)) * CcaState(*gqa).end);
      if (gqa->window > 0) {
        rows.first_head = {0, gqa->head_size, types};
        rows.ring = {gqa->window, rows.first_head.bytes() * gqa->kv_heads};
        rows.ring_offset = add_state(Bytes(rows.ring.bytes()));
        continue;
      }
      rows.first_head = {used.count(), gqa->head_size, types};
      add(contents_.kv, Bytes(rows.first_head.bytes()) * gqa->kv_heads);
      continue;
    }
    const auto& mla = std::get<MlaSpec>(spec.layer(index).attention);
    rows.latent = {used.count(), mla.rotated_size, mla.latent_size, types.keys};
    add(contents_.latent_kv, Bytes(rows.latent.bytes()));
    if (!mla.indexer) continue;
    // Coarser keys would change which rows are chosen, and they are a small part of the page.
    const KvType type = types.keys == KvType::kF32 ? KvType::kF32 : KvType::kF16;
    rows.indexer_keys = {used.count(), mla.rotated_size, mla.indexer->head_size - mla.rotated_size, type};
    add(contents_.indexer_keys, Bytes(rows.indexer_keys.bytes()));
  }
  page_bytes_ = Mapping::cost(used);
}

}  // namespace plimsoll
