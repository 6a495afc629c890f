#include "model/page_layout.h"

#include "store/pages.h"

namespace plimsoll {

PageLayout::PageLayout(const ModelSpec& spec, KvTypes types) {
  Bytes used(sizeof(PageHeader));
  for (const LayerSpec& layer : spec.layers) {
    const auto& gqa = std::get<GqaSpec>(layer.attention);
    first_heads_.push_back({used.count(), gqa.head_size, types});
    used += Bytes(first_heads_.back().bytes()) * gqa.kv_heads;
  }
  page_bytes_ = Mapping::cost(used);
}

}  // namespace plimsoll
