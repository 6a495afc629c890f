#include "model/planes.h"

namespace plimsoll {
namespace {

Plane plane_of(const KeyRows& keys) { return {keys.offset, 1, static_cast<uint32_t>(keys.row_bytes())}; }

}  // namespace

std::vector<RowPlane> planes_of(const ModelSpec& spec, const PageLayout& layout) {
  std::vector<RowPlane> planes;
  for (uint32_t layer = 0; layer < spec.layer_count(); ++layer) {
    if (std::holds_alternative<MlaSpec>(spec.layer(layer).attention)) {
      planes.push_back({plane_of(layout.latent(layer)), RowKind::kLatents});
      planes.push_back({plane_of(layout.indexer_keys(layer)), RowKind::kIndexerKeys});
    }
    const auto* gqa = std::get_if<GqaSpec>(&spec.layer(layer).attention);
    if (gqa == nullptr || gqa->window > 0) continue;
    for (uint32_t kv_head = 0; kv_head < gqa->kv_heads; ++kv_head) {
      const KvHead head = layout.head(layer, kv_head);
      planes.insert(planes.end(), {{head.keys(), RowKind::kKeys},
                                   {head.key_scales(), RowKind::kKeys},
                                   {head.values(), RowKind::kValues},
                                   {head.value_scales(), RowKind::kValues}});
    }
  }
  std::erase_if(planes, [](const RowPlane& plane) { return plane.bytes() == 0; });
  return planes;
}

Digest digest_of(std::span<const RowPlane> planes) {
  Digest digest = Digest().then(kPageRows);
  for (const RowPlane& plane : planes) digest = digest.then(plane.offset, plane.lines, plane.width, plane.kind);
  return digest;
}

}  // namespace plimsoll
