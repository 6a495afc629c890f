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

// Where each layer's rows lie in a context page, and what it keeps in a sequence's state block.
class PageLayout {
 public:
  PageLayout(const ModelSpec& spec, KvTypes types);

  Bytes page_bytes() const { return page_bytes_; }
  const PageContents& contents() const { return contents_; }
  // Recurrent and convolution state, and the rows of sliding-window layers. 0 unless has_state(spec).
  Bytes state_bytes() const { return state_bytes_; }

  // For a layer with a GqaSpec. With a window, the place is one in each tile of the layer's ring.
  KvHead head(uint32_t layer, uint32_t kv_head) const {
    KvHead head = layers_[layer].first_head;
    head.offset += kv_head * head.bytes();
    return head;
  }
  // For a layer with an MlaSpec, and for one that also has an indexer.
  const KeyRows& latent(uint32_t layer) const { return layers_[layer].latent; }
  const KeyRows& indexer_keys(uint32_t layer) const { return layers_[layer].indexer_keys; }

  // For a layer with a window.
  const Ring& ring(uint32_t layer) const { return layers_[layer].ring; }
  std::byte* ring_in(std::byte* state_block, uint32_t layer) const { return state_block + layers_[layer].ring_offset; }
  // For a delta net or CCA: the floats that its block carries from token to token.
  float* floats_in(std::byte* state_block, uint32_t layer) const {
    return reinterpret_cast<float*>(state_block + layers_[layer].floats_offset);
  }

 private:
  struct LayerRows {
    KvHead first_head;
    KeyRows latent, indexer_keys;
    Ring ring;
    size_t ring_offset = 0, floats_offset = 0;
  };

  std::vector<LayerRows> layers_;
  PageContents contents_;
  Bytes page_bytes_;
  Bytes state_bytes_;
};

}  // namespace plimsoll
