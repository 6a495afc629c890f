// Context memory: pages of kPageRows tokens, each holding every layer's rows, shared between sequences copy-on-write.
//
// A sequence of a stateful model also has a state block, which a step advances in place. It is held and shared as one
// large page, and counts as so many pages.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "kernels/attention.h"
#include "plimsoll/chat.h"

namespace plimsoll {

// Who refers to a page. One that only the prefix cache holds, or a save to the disk, can be taken back.
enum class Holder : uint8_t { kRequest, kCaller, kPrefixCache, kDisk };

// The start of a page. The layers' rows follow it.
struct alignas(64) PageHeader {
  std::array<int32_t, kPageRows> positions;
  std::array<Token, kPageRows> tokens;
  // The table that has exactly this many rows here may add more in place: the others never look past their own.
  uint32_t filled;
  std::array<uint32_t, 4> references;  // by Holder
  uint32_t size_in_pages;              // 1, but for a state block
  Mapping memory;                      // the page itself

  uint32_t all_references() const { return references[0] + references[1] + references[2] + references[3]; }
  uint32_t held_by(Holder holder) const { return references[static_cast<size_t>(holder)]; }
};

static_assert(sizeof(PageHeader) == 576, "stored pages have their rows at this offset");

inline PageHeader& header_of(std::byte* page) { return *reinterpret_cast<PageHeader*>(page); }

// Makes pages and counts them. Whoever asks for one has made room for it first.
class PagePool {
 public:
  explicit PagePool(Bytes page_bytes, Bytes state_bytes = {}) : page_bytes_(page_bytes), state_bytes_(state_bytes) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  // A page with one reference: empty, or a copy of `original`.
  Result<std::byte*> create(Holder holder, std::byte* original = nullptr);
  // The same for a state block, which starts as zeros.
  Result<std::byte*> create_state(Holder holder, std::byte* original = nullptr);
  void retain(std::byte* page, Holder holder);
  void release(std::byte* page, Holder holder);

  Bytes page_bytes() const { return page_bytes_; }
  bool stateful() const { return state_bytes_ > Bytes(); }
  Bytes state_bytes() const { return state_bytes_; }
  // What a state block counts as; 0 if there are none.
  size_t state_pages() const;
  // What a sequence of this many rows holds, its state block included.
  size_t pages_for(uint32_t rows) const;
  // Each count takes a shared page once.
  size_t pages() const { return pages_; }
  size_t held_by(Holder holder) const { return held_[static_cast<size_t>(holder)]; }
  size_t in_use() const { return in_use_; }                // by requests or callers
  size_t only_for_disk() const { return only_for_disk_; }  // being saved, and not in use

 private:
  Result<std::byte*> allocate(Bytes size, size_t size_in_pages, Holder holder, std::byte* original);
  void count(const PageHeader& header, Holder holder, int sign);

  Bytes page_bytes_, state_bytes_;
  size_t pages_ = 0;
  size_t in_use_ = 0, only_for_disk_ = 0;
  std::array<size_t, 4> held_{};
};

// The rows of one sequence, in the order they were added.
class PageTable {
 public:
  struct Checkpoint;

  PageTable(PagePool& pool, Holder holder) : pool_(&pool), holder_(holder) {}
  PageTable(PageTable&& other) noexcept;
  PageTable& operator=(PageTable other) noexcept;
  ~PageTable() { truncate(0); }

  // A table that shares the first `rows` rows, and the state if those are all.
  PageTable share(uint32_t rows, Holder holder) const;
  // One that shares the state, and has no rows.
  PageTable share_state(Holder holder) const;

  uint32_t rows() const { return rows_; }
  std::span<std::byte* const> pages() const { return pages_; }
  int32_t position(uint32_t row) const { return header_of(pages_[row / kPageRows]).positions[row % kPageRows]; }
  Token token(uint32_t row) const { return header_of(pages_[row / kPageRows]).tokens[row % kPageRows]; }
  // How many leading rows hold the same tokens.
  uint32_t common_rows(std::span<const Token> tokens) const;
  uint32_t common_rows(const PageTable& other) const;

  // The state after the last row, or null. Fewer rows have none, so cutting back drops it.
  std::byte* state() const { return state_block_ == nullptr ? nullptr : state_block_ + sizeof(PageHeader); }
  std::byte* state_block() const { return state_block_; }  // with its header
  // False for rows that have lost their state. A forward step cannot go on from those.
  bool can_go_on() const { return rows_ == 0 || state_block_ != nullptr || !pool_->stateful(); }

  // The most new pages that append() can take, copies of a shared last page and of a shared state included.
  size_t pages_to_append(uint32_t count) const;
  // Adds rows at consecutive positions, and makes the state this table's alone, for a forward step to fill and
  // advance. On failure the rows are as they were.
  Status append(std::span<const Token> tokens, int32_t first_position);
  void truncate(uint32_t rows);
  // Makes a page this table's alone, copying it if it is shared.
  Status own(size_t page);

  // While a checkpoint lives, the state is shared, and so the next append() copies it.
  Checkpoint checkpoint() const;
  void roll_back(Checkpoint checkpoint);

 private:
  void take_state_of(const PageTable& other);
  bool owns_state() const { return state_block_ != nullptr && header_of(state_block_).all_references() == 1; }
  Status own_state();
  void drop_state();

  PagePool* pool_;
  Holder holder_;
  std::vector<std::byte*> pages_;
  std::byte* state_block_ = nullptr;
  uint32_t rows_ = 0;
};

struct PageTable::Checkpoint {
  uint32_t rows;
  PageTable state;  // without rows
};

}  // namespace plimsoll
