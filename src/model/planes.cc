#include "model/planes.h"

namespace plimsoll {
namespace {

Plane plane_of(const KeyRows& keys) { return {keys.offset, 1, static_cast<uint32_t>(keys.bytes_per_token())}; }

}  // namespace

std::vector<RowPlane> planes_of(const ModelSpec& spec, const PageLayout& layout) {
  std::vector<RowPlane> planes;
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const SublayerContext& context = layout.of(index);
    for (size_t i = 0; i < context.key_rows.size(); ++i) {
      if (context.key_rows[i].in_window_pages) continue;
      planes.push_back({plane_of(context.key_rows[i]), spec.sublayer(index).block.needs().key_rows[i].kind});
    }
    if (context.kv.window > 0) continue;
    for (uint32_t kv_head = 0; kv_head < context.kv.count; ++kv_head) {
      const KvHead head = context.kv[kv_head];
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
