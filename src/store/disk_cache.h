// Prefixes on disk: one file for each page, named by a hash that is chained over all tokens up to its end.
#pragma once

#include <vector>

#include "store/digest.h"
#include "store/disk_cache_folder.h"
#include "store/pages.h"

namespace plimsoll {

class DiskCache {
 public:
  static constexpr uint32_t kVersion = 1;

  // The tokens of one stored page, and the hash of all before them.
  struct Link {
    Digest parent;
    std::vector<Token> tokens;

    Digest key() const { return parent.then_bytes(std::as_bytes(std::span(tokens))); }
  };

  struct Match {
    uint32_t rows = 0;
    Link last;  // the page after the complete ones, which may go on with other tokens
  };

  // What holds only after an exact run of tokens.
  enum class Ending : uint8_t { kLogits, kState };

  // `identity` stands for everything but the tokens that decides a page's bits.
  static Result<DiskCache> open(const std::string& folder, Bytes limit, Digest identity, Bytes page_bytes);

  // The longest stored prefix, from names and headers alone.
  Match find(std::span<const Token> tokens) const;
  // Extends `context`, which holds whole pages of the same tokens, to the match, or as far as its entries are sound.
  // There is room for the pages.
  void restore(std::span<const Token> tokens, const Match& match, PageTable& context);
  // Writes the pages that are not there yet, as far as the limit allows. The rows are at positions 0, 1, 2 and so on.
  Status save(const PageTable& context);

  // The most of `tokens`, if more than `least`, after which this is stored; or else 0. Their pages may be missing.
  uint32_t find_ending(Ending ending, std::span<const Token> tokens, uint32_t least) const;
  // These two are for the ending after all rows of `context`. The body is a whole mapping.
  bool restore_ending(Ending ending, const PageTable& context, std::span<std::byte> body);
  Status save_ending(Ending ending, const PageTable& context, std::span<std::byte> body);
  void mark_ending_used(Ending ending, const PageTable& context) const;

  Bytes bytes_read() const { return read_; }
  Bytes bytes_written() const { return written_; }

 private:
  using Time = DiskCacheFolder::Time;

  DiskCache(DiskCacheFolder folder, Bytes limit, Digest root, Bytes page_bytes)
      : folder_(std::move(folder)), limit_(limit), root_(root), page_bytes_(page_bytes) {}

  Match best_child(const Link& wanted) const;
  Link ending_link(Ending ending, const PageTable& context) const;
  bool mark_used(const Link& link, Time time) const;
  bool read(const Link& link, std::span<std::byte> body, size_t skipped);
  Status write(const Link& link, std::span<std::byte> body, size_t skipped, Time time);
  void remove_shorter(Link link) const;

  DiskCacheFolder folder_;
  Bytes limit_;
  Digest root_;
  Bytes page_bytes_;
  Bytes read_, written_;
};

}  // namespace plimsoll
