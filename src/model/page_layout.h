#pragma once

#include <vector>

#include "kernels/attention.h"
#include "model/spec.h"

namespace plimsoll {

// Where each layer's rows lie in a context page.
class PageLayout {
 public:
  PageLayout(const ModelSpec& spec, KvTypes types);

  Bytes page_bytes() const { return page_bytes_; }
  KvHead head(uint32_t layer, uint32_t kv_head) const {
    KvHead head = first_heads_[layer];
    head.offset += kv_head * head.bytes();
    return head;
  }

 private:
  std::vector<KvHead> first_heads_;
  Bytes page_bytes_;
};

}  // namespace plimsoll
