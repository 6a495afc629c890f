#include "model/page_layout.h"

#include "store/pages.h"

namespace plimsoll {

PageLayout::PageLayout(const ModelSpec& spec, KvTypes types) : layers_(spec.layer_count()) {
  Bytes used(sizeof(PageHeader));
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    const auto add = [&](Bytes& kind, Bytes bytes) {
      (index < spec.layers.size() ? kind : contents_.draft_kv) += bytes;
      used += bytes;
    };
    LayerRows& rows = layers_[index];
    if (const auto* gqa = std::get_if<GqaSpec>(&spec.layer(index).attention)) {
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
