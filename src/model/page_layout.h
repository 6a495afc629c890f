#pragma once

#include <vector>

#include "kernels/attention.h"
#include "kernels/key_rows.h"
#include "model/spec.h"

namespace plimsoll {

// What a page holds besides its header and padding. All kinds share the page, so they are reserved, copied and
// dropped together.
struct PageContents {
  Bytes kv;
  Bytes latent_kv;
  Bytes indexer_keys;
  Bytes draft_kv;
};

// Where each layer's rows lie in a context page.
class PageLayout {
 public:
  PageLayout(const ModelSpec& spec, KvTypes types);

  Bytes page_bytes() const { return page_bytes_; }
  const PageContents& contents() const { return contents_; }

  // For a layer with a GqaSpec.
  KvHead head(uint32_t layer, uint32_t kv_head) const {
    KvHead head = layers_[layer].first_head;
    head.offset += kv_head * head.bytes();
    return head;
  }
  // For a layer with an MlaSpec, and for one that also has an indexer.
  const KeyRows& latent(uint32_t layer) const { return layers_[layer].latent; }
  const KeyRows& indexer_keys(uint32_t layer) const { return layers_[layer].indexer_keys; }

 private:
  struct LayerRows {
    KvHead first_head;
    KeyRows latent, indexer_keys;
  };

  std::vector<LayerRows> layers_;
  PageContents contents_;
  Bytes page_bytes_;
};

}  // namespace plimsoll
