#include "store/disk_cache_index.h"

#include <algorithm>

namespace plimsoll {
namespace {

std::string link_after(const EntryKey& key, size_t tokens) { return hexadecimal(key.hash_of_first(tokens)); }

// The page that the link after the key's first tokens leads to.
std::optional<EntryKey> follow(const DiskCacheFolder& folder, const EntryKey& key, size_t tokens) {
  const std::optional<std::string> name = folder.follow_link(link_after(key, tokens));
  std::optional<EntryKey> found = name ? read_key(folder, *name) : std::nullopt;
  // Its header was valid when it was linked. Under its name, it would keep the page from being written again.
  if (name && !found && folder.has(*name) && folder.open_entry(*name).valid()) folder.remove(*name);
  if (found && (found->parent != key.parent || common_tokens(found->tokens, key.tokens) < tokens)) found.reset();
  return found;
}

}  // namespace

uint32_t common_tokens(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<uint32_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

void add_to_index(const DiskCacheFolder& folder, const EntryKey& page) {
  const std::string name = page.name();
  size_t parts_at = 1;  // the first of its tokens that no page so far has
  for (size_t tokens = 1; tokens <= page.tokens.size(); ++tokens) {
    const std::optional<EntryKey> other = follow(folder, page, tokens);
    if (other) {
      const size_t common = common_tokens(other->tokens, page.tokens);
      // A page that goes on from this one serves all that this one would.
      if (common == page.tokens.size()) return;
      if (common < other->tokens.size() && !follow(folder, *other, common + 1)) {
        folder.set_link(link_after(*other, common + 1), other->name());
      }
      parts_at = std::max(parts_at, common + 1);
    }
    if (other || tokens == parts_at) folder.set_link(link_after(page, tokens), name);
  }
}

std::optional<EntryKey> find_closest(const DiskCacheFolder& folder, const EntryKey& wanted) {
  for (size_t tokens = wanted.tokens.size(); tokens > 0; --tokens) {
    if (std::optional<EntryKey> found = follow(folder, wanted, tokens)) return found;
  }
  return std::nullopt;
}

}  // namespace plimsoll
