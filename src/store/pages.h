// Context memory: pages of kPageRows tokens, each holding every layer's rows, shared between sequences copy-on-write.
//
// A sequence of a stateful model also has a state, which cannot be rewound. It has up to two parts, both shared
// copy-on-write too, and each counted as a whole number of context pages:
// - The state block holds recurrent state, which a step advances in place.
// - Window pages hold the rows of the sliding-window layers. A sequence has only the latest, in a ring. When a page
//   leaves the window its memory serves the next one, or stays with whoever shares it, so no chunk needs more of them.
#pragma once

#include <algorithm>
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
  uint32_t size_in_pages;              // 1, but for a state block or a window page
  Mapping memory;                      // the page itself

  uint32_t all_references() const { return references[0] + references[1] + references[2] + references[3]; }
  uint32_t held_by(Holder holder) const { return references[static_cast<size_t>(holder)]; }
};

static_assert(sizeof(PageHeader) == 576, "stored pages have their rows at this offset");

inline PageHeader& header_of(std::byte* page) { return *reinterpret_cast<PageHeader*>(page); }
inline bool is_shared(std::byte* page) { return header_of(page).all_references() > 1; }

// The sliding-window layers of a model, taken together.
struct WindowLayout {
  uint32_t tokens = 0;  // of the longest window; 0 if there is none
  Bytes kv_bytes;       // in each window page, after its header
};

// The oldest page that the token after `rows` rows sees through a window of `tokens`.
inline uint32_t first_visible_page(uint32_t rows, uint32_t tokens) {
  return (rows + 1 - std::min(tokens, rows + 1)) / kPageRows;
}

// A device's copies of pages, which may be newer than the pages themselves.
class PageCopies {
 public:
  // Brings the page up to date.
  virtual Status fetch(std::byte* page) = 0;
  // The page is about to be changed by the host, or freed.
  virtual void forget(std::byte* page) = 0;

 protected:
  ~PageCopies() = default;
};

// Makes pages and counts them. Whoever asks for one has made room for it first.
class PagePool {
 public:
  explicit PagePool(Bytes page_bytes, Bytes state_bytes = {}, WindowLayout window = {})
      : page_bytes_(page_bytes), state_bytes_(state_bytes), window_(window) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  // A page with one reference: empty, or a copy of `original`.
  Result<std::byte*> create(Holder holder, std::byte* original = nullptr);
  // The same for a state block and a window page, which start as zeros.
  Result<std::byte*> create_state_block(Holder holder, std::byte* original = nullptr);
  Result<std::byte*> create_window_page(Holder holder, std::byte* original = nullptr);
  void retain(std::byte* page, Holder holder);
  void release(std::byte* page, Holder holder);

  // They outlive the pool.
  void set_copies(PageCopies& copies) { copies_ = &copies; }
  PageCopies* copies() const { return copies_; }

  Bytes page_bytes() const { return page_bytes_; }
  bool stateful() const { return has_state_blocks() || window_.tokens > 0; }
  bool has_state_blocks() const { return state_bytes_ > Bytes(); }
  const WindowLayout& window() const { return window_; }
  // How many context pages each of these counts as; 0 if the model has none.
  size_t state_block_cost() const { return cost_of(state_bytes_); }
  size_t window_page_cost() const { return cost_of(window_.kv_bytes); }
  // How many window pages a sequence of this many rows holds.
  size_t window_pages_for(size_t rows) const;
  // What its state counts as, and what all of it does.
  size_t state_cost(uint32_t rows) const { return state_block_cost() + window_page_cost() * window_pages_for(rows); }
  size_t pages_for(uint32_t rows) const;
  // Each count takes a shared page once.
  size_t pages() const { return pages_; }
  size_t held_by(Holder holder) const { return held_[static_cast<size_t>(holder)]; }
  size_t in_use() const { return in_use_; }                // by requests or callers
  size_t only_for_disk() const { return only_for_disk_; }  // being saved, and not in use

 private:
  size_t cost_of(Bytes body) const;
  Result<std::byte*> allocate(Bytes size, size_t size_in_pages, Holder holder, std::byte* original);
  void count(const PageHeader& header, Holder holder, int sign);

  Bytes page_bytes_, state_bytes_;
  WindowLayout window_;
  PageCopies* copies_ = nullptr;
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

  // The state is that after the last row. Fewer rows have none, so cutting back drops it.
  std::byte* state_block() const { return state_block_; }  // with its header; or null
  std::span<std::byte* const> state_blocks() const { return {&state_block_, state_block_ != nullptr ? 1U : 0U}; }
  std::byte* recurrent_state() const { return state_block_ == nullptr ? nullptr : state_block_ + sizeof(PageHeader); }
  std::span<std::byte* const> window_pages() const { return window_pages_; }  // the ring
  // The window page with the same rows as pages()[page], which is one of the latest.
  std::byte* window_page(size_t page) const { return window_pages_[page % window_pages_.size()]; }
  // The state block, if any, and then the window pages.
  std::vector<std::byte*> state_pages() const;
  // The same, with only the window pages that the next token sees, the latest first.
  std::vector<std::byte*> visible_state_pages() const;
  void drop_state();
  // False for rows that have lost their state. A forward step cannot follow those.
  bool can_resume() const { return rows_ == 0 || !pool_->stateful() || has_state(); }

  // The most new pages that append() can take, copies of what is shared included.
  size_t pages_to_append(uint32_t count) const;
  // Adds rows at consecutive positions, for a forward step to fill. The parts of the state that the step writes become
  // this table's alone. On failure the rows and the state are as they were.
  Status append(std::span<const Token> tokens, int32_t first_position);
  void truncate(uint32_t rows);
  // How many rows can be added and then taken back. More would overwrite a window page that is still seen.
  uint32_t rewindable_rows() const { return pool_->window().tokens > 0 ? kPageRows - rows_ % kPageRows : UINT32_MAX; }
  // Takes back such rows, which the state block was not advanced over, and so keeps the state.
  void rewind(uint32_t rows);
  // Makes a page this table's alone, copying it if it is shared. The host may then change it.
  Status own(size_t page);
  // Before the host reads the pages' rows or the state.
  Status fetch() const;

  // While a checkpoint lives, the state is shared, and so append() copies what a step will write.
  Checkpoint checkpoint() const;
  void roll_back(Checkpoint checkpoint);

 private:
  void take_state_of(const PageTable& other);
  bool has_state() const { return state_block_ != nullptr || !window_pages_.empty(); }
  bool owns_state_block() const { return state_block_ != nullptr && !is_shared(state_block_); }
  size_t window_pages_to_append(uint32_t count) const;
  Status add_pages(uint32_t count);
  Status own_state_block();
  Status own_window_pages(uint32_t count);
  void shrink_window(size_t pages);

  PagePool* pool_;
  Holder holder_;
  std::vector<std::byte*> pages_, window_pages_;
  std::byte* state_block_ = nullptr;
  uint32_t rows_ = 0;
};

struct PageTable::Checkpoint {
  uint32_t rows;
  PageTable state;  // without rows
};

}  // namespace plimsoll
