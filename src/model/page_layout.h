#pragma once

#include <vector>

#include "model/spec.h"
#include "store/pages.h"

namespace plimsoll {

// What a page holds besides its header and padding. All kinds share the page, so they are reserved, copied and
// dropped together.
struct PageContents {
  Bytes kv;
  Bytes latent_kv;
  Bytes indexer_keys;
  Bytes draft_kv;
};

// Where each sublayer's rows lie in a context page or a window page, and what it keeps in a sequence's state block.
class PageLayout {
 public:
  PageLayout(const ModelSpec& spec, KvTypes types);

  Bytes page_bytes() const { return page_bytes_; }
  const PageContents& contents() const { return contents_; }
  Bytes state_bytes() const { return state_bytes_; }  // recurrent and convolution state
  const WindowLayout& window() const { return window_; }
  PagePool make_pool() const { return PagePool(page_bytes_, state_bytes_, window_); }

  const SublayerContext& of(uint32_t sublayer) const { return sublayers_[sublayer]; }

 private:
  std::vector<SublayerContext> sublayers_;
  PageContents contents_;
  Bytes page_bytes_;
  Bytes state_bytes_;
  WindowLayout window_;
};

}  // namespace plimsoll
