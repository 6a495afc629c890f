#include "server/markdown.h"

#include <cmark-gfm-core-extensions.h>
#include <cmark-gfm.h>
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <vector>

#include "base/errors.h"
#include "server/json_input.h"

namespace plimsoll::server {
namespace {

// Tables can make a small text huge. This is less than preparing a chat may take.
constexpr size_t kMostHeap = size_t{6} << 20;

// cmark cannot be told that memory has run out. So it takes from a pool that throws, and that is freed as a whole.
class Pool {
 public:
  Pool() { current_ = this; }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { current_ = nullptr; }

  static cmark_mem* hooks() {
    static cmark_mem hooks{[](size_t count, size_t size) { return current_->resize(nullptr, Bytes(count) * size); },
                           [](void* block, size_t size) { return current_->resize(block, Bytes(size)); }, [](void*) {}};
    return &hooks;
  }

 private:
  static constexpr size_t kHeader = alignof(std::max_align_t);  // holds a block's size

  void* resize(void* old, Bytes wanted) {
    if ((used_ += wanted + Bytes(2 * kHeader)) > Bytes(kMostHeap)) throw std::bad_alloc();
    const size_t size = wanted.count();
    auto* block = static_cast<std::byte*>(memory_.allocate(kHeader + size)) + kHeader;
    std::memcpy(block - kHeader, &size, sizeof size);
    std::memset(block, 0, size);
    size_t old_size = 0;
    if (old != nullptr) std::memcpy(&old_size, static_cast<std::byte*>(old) - kHeader, sizeof old_size);
    std::copy_n(static_cast<std::byte*>(old), std::min(size, old_size), block);
    return block;
  }

  static inline thread_local Pool* current_ = nullptr;
  std::pmr::monotonic_buffer_resource memory_;
  Bytes used_;
};

cmark_node* new_node(cmark_node_type type, const char* literal = nullptr) {
  cmark_node* node = cmark_node_new_with_mem(type, Pool::hooks());
  if (literal != nullptr) cmark_node_set_literal(node, literal);
  return node;
}

bool is_safe_link(const char* url) {
  return std::ranges::any_of(std::array{"https://", "http://", "mailto:"},
                             [&](const char* start) { return strncasecmp(url, start, std::strlen(start)) == 0; });
}

// A link that is not kept leaves its text.
cmark_node* safe_link_for(cmark_node* node) {
  const char* url = cmark_node_get_url(node);
  cmark_node* link = new_node(is_safe_link(url) ? CMARK_NODE_LINK : CMARK_NODE_CUSTOM_INLINE);
  cmark_node_set_url(link, url);
  if (cmark_node_first_child(node) == nullptr) cmark_node_append_child(link, new_node(CMARK_NODE_TEXT, url));
  while (cmark_node* child = cmark_node_first_child(node)) cmark_node_append_child(link, child);
  return link;
}

void make_safe(cmark_node* document) {
  std::vector<cmark_node*> nodes;
  cmark_iter* walk = cmark_iter_new(document);
  for (cmark_event_type event; (event = cmark_iter_next(walk)) != CMARK_EVENT_DONE;) {
    if (event == CMARK_EVENT_ENTER) nodes.push_back(cmark_iter_get_node(walk));
  }
  for (cmark_node* node : nodes) {
    const cmark_node_type type = cmark_node_get_type(node);
    cmark_node* safe = nullptr;
    if (type == CMARK_NODE_HTML_INLINE) safe = new_node(CMARK_NODE_TEXT, cmark_node_get_literal(node));
    if (type == CMARK_NODE_HTML_BLOCK) safe = new_node(CMARK_NODE_CODE_BLOCK, cmark_node_get_literal(node));
    if (type == CMARK_NODE_IMAGE || type == CMARK_NODE_LINK) safe = safe_link_for(node);
    if (safe == nullptr) continue;
    // Where the replacement may not stand, as in a table's cell, its parts do.
    if (cmark_node_insert_before(node, safe) == 0) {
      while (cmark_node* child = cmark_node_first_child(safe)) {
        if (cmark_node_insert_before(node, child) == 0) cmark_node_unlink(child);
      }
    }
    cmark_node_unlink(node);
  }
}

}  // namespace

Result<std::string> markdown_to_html(std::string_view text) try {
  constexpr int kOptions = CMARK_OPT_HARDBREAKS | CMARK_OPT_VALIDATE_UTF8 | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;
  cmark_gfm_core_extensions_ensure_registered();
  Pool pool;
  cmark_parser* parser = cmark_parser_new_with_mem(kOptions, Pool::hooks());
  for (const char* name : {"table", "strikethrough", "autolink", "tasklist"})
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(name));
  cmark_parser_feed(parser, text.data(), text.size());
  cmark_node* document = cmark_parser_finish(parser);
  make_safe(document);
  return std::string(
      cmark_render_html_with_mem(document, kOptions, cmark_parser_get_syntax_extensions(parser), Pool::hooks()));
} catch (const std::bad_alloc&) {
  return bad_usage("the text has too much markup to be formatted; show it as it is");
}

Result<SmallAnswer> answer_markdown(std::string_view body) {
  std::string text;
  TRY(read_json(body, 0, [&](const Field& root) { text = root["text"].required().text(); }));
  TRY_ASSIGN(std::string html, markdown_to_html(text));
  const Bytes heap(html.capacity());
  return SmallAnswer{heap, [kept = std::move(html)](JsonWriter& json) { json.object().field("html", kept).end(); }};
}

}  // namespace plimsoll::server
