// Prefixes on disk: one file for each page, named by a hash that is chained over all tokens up to its end. Everything
// here waits for the disk. One thread may read while another saves.
#pragma once

#include <atomic>
#include <vector>

#include "store/disk_cache_entry.h"

namespace plimsoll {

class DiskCacheLedger;

class DiskCache {
 public:
  // `identity` stands for everything but the tokens that decides a page's bits.
  struct Layout {
    Digest identity;
    Bytes page_bytes;
  };

  // Pages are written in the first layout, and read in any. All have the same first `common_bytes`.
  struct Setup {
    std::vector<Layout> layouts;
    Bytes common_bytes;
    std::optional<Bytes> limit;  // for the folder to remember
    bool has_state_block = false;
    uint32_t window_tokens = 0;
  };

  // Tokens from position 0, with the hash before each of their pages in each layout.
  struct Chain {
    std::span<const Token> tokens;
    std::vector<std::vector<Digest>> parents;
  };

  struct Match {
    uint32_t rows = 0;
    size_t whole_pages = 0;  // that are stored with exactly the chain's tokens
    // The page after those, which may go on with other tokens.
    size_t layout = 0;
    EntryKey last;
  };

  // An entry that belongs to an exact run of tokens, and is of no use for fewer.
  enum class Attachment : uint8_t { kLogits, kStateBlock, kWindowPage };
  // The mappings of PageTable::visible_state_pages().
  using State = std::vector<std::span<std::byte>>;
  static State state_of(const PageTable& context);

  // Lent memory. The attachments are whole mappings, or empty, and are those after all of the tokens.
  struct Prefix {
    std::vector<std::byte*> pages;  // perhaps without the last
    State state;
    std::span<std::byte> logits;
    std::vector<uint32_t> boundaries;  // the states that were saved there count as used
  };

  // A task, and its thread's buffer.
  struct Worker {
    CacheTask& task;
    std::span<std::byte> buffer;
  };

  DiskCache(DiskCacheFolder folder, Setup setup);

  Chain chain(std::span<const Token> tokens) const;
  // The longest stored prefix, from names and headers alone.
  Match find(const Chain& chain, CacheTask& task) const;
  bool has_attachment(Attachment attachment, const Chain& chain, uint32_t rows) const;
  bool has_state(const Chain& chain, uint32_t rows) const;
  // False if an entry is gone or damaged.
  bool read_page(const Chain& chain, const Match& match, size_t page, std::byte* memory, Worker worker);
  bool read_attachment(Attachment attachment, const Chain& chain, uint32_t rows, std::span<std::byte> memory,
                       Worker worker);
  bool read_state(const Chain& chain, uint32_t rows, const State& state, Worker worker);

  // Writes what is not there yet, as far as the limit allows. With nothing to write, it only brings the folder up to
  // date and within its limit. It waits for other writers until the task is abandoned.
  Status save(const Chain& chain, const Prefix& prefix, Worker worker);
  // Whether save() has been waiting for another writer for more than a moment.
  bool locked_out() const { return locked_out_; }

  const std::string& path() const { return folder_.path(); }
  Bytes bytes_read() const { return Bytes(read_); }
  Bytes bytes_written() const { return Bytes(written_); }

 private:
  using Time = DiskCacheFolder::Time;

  struct StateEntry {
    Attachment attachment;
    uint32_t rows;
  };

  std::vector<StateEntry> state_entries(uint32_t rows) const;
  Result<Descriptor> lock(CacheTask& task);
  bool read(const EntryKey& key, EntryBody body, Worker worker);
  Status write(const EntryKey& key, EntryBody body, Time time, DiskCacheLedger& ledger, Worker worker);
  bool mark_page_used(const Chain& chain, size_t page, Time time) const;
  bool mark_attachment_used(Attachment attachment, const Chain& chain, uint32_t rows, Time time) const;
  Status save_locked(const Chain& chain, const Prefix& prefix, DiskCacheLedger& ledger, Worker worker);

  const DiskCacheFolder folder_;
  const std::vector<Layout> layouts_;
  const Bytes common_bytes_;
  const bool has_state_block_;
  const uint32_t window_tokens_;
  std::optional<Bytes> new_limit_;  // until the folder has it
  std::atomic<bool> locked_out_ = false;
  std::atomic<uint64_t> read_ = 0, written_ = 0;
};

}  // namespace plimsoll
