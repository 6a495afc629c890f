#include "store/pages.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/errors.h"
#include "base/rounding.h"

namespace plimsoll {
namespace {

static_assert(offsetof(PageHeader, positions) == 0, "attention reads the positions at the start of a page");

constexpr Bytes kHeaderBytes(sizeof(PageHeader));

}  // namespace

PagePool::~PagePool() { CHECK(pages_ == 0); }

size_t PagePool::cost_of(Bytes body) const {
  return body == Bytes() ? 0 : divide_up(Mapping::cost(kHeaderBytes + body).count(), page_bytes_.count());
}

size_t PagePool::window_pages_for(size_t rows) const {
  return window_.tokens == 0 ? 0 : std::min<size_t>(divide_up(rows, kPageRows), pages_in_window(window_.tokens));
}

size_t PagePool::pages_for(uint32_t rows) const {
  return rows == 0 ? 0 : divide_up(rows, kPageRows) + state_cost(rows);
}

Result<std::byte*> PagePool::create(Holder holder, std::byte* original) {
  return allocate(page_bytes_, 1, holder, original);
}

Result<std::byte*> PagePool::create_state_block(Holder holder, std::byte* original) {
  return allocate(kHeaderBytes + state_bytes_, state_block_cost(), holder, original);
}

Result<std::byte*> PagePool::create_window_page(Holder holder, std::byte* original) {
  return allocate(kHeaderBytes + window_.kv_bytes, window_page_cost(), holder, original);
}

Result<std::byte*> PagePool::allocate(Bytes size, size_t size_in_pages, Holder holder, std::byte* original) {
  CHECK(Mapping::cost(size) <= Mapping::cost(page_bytes_) * size_in_pages);  // nothing takes more than it counts as
  CHECK(original == nullptr || header_of(original).memory.size() == Mapping::cost(size));
  if (original != nullptr && copies_ != nullptr) TRY(copies_->fetch(original));
  TRY_ASSIGN(Mapping memory, Mapping::create(size));
  std::byte* page = memory.data();
  auto* header =
      new (page) PageHeader{.size_in_pages = static_cast<uint32_t>(size_in_pages), .memory = std::move(memory)};
  header->positions.fill(kNoPosition);
  if (original != nullptr) {
    header->positions = header_of(original).positions;
    header->tokens = header_of(original).tokens;
    header->filled = header_of(original).filled;
    std::memcpy(page + sizeof(PageHeader), original + sizeof(PageHeader), size.count() - sizeof(PageHeader));
  }
  pages_ += size_in_pages;
  retain(page, holder);
  return page;
}

// Adds a page to the counts that a reference of this holder bears on, or takes it off them.
void PagePool::count(const PageHeader& header, Holder holder, int sign) {
  const auto change = [&](size_t& counter) {
    CHECK(sign > 0 || counter >= header.size_in_pages);
    counter = sign > 0 ? counter + header.size_in_pages : counter - header.size_in_pages;
  };
  if (header.held_by(holder) > 0) change(held_[static_cast<size_t>(holder)]);
  if (header.held_by(Holder::kRequest) + header.held_by(Holder::kCaller) > 0) {
    change(in_use_);
  } else if (header.held_by(Holder::kDisk) > 0) {
    change(only_for_disk_);
  }
}

void PagePool::retain(std::byte* page, Holder holder) {
  PageHeader& header = header_of(page);
  count(header, holder, -1);
  ++header.references[static_cast<size_t>(holder)];
  count(header, holder, 1);
  CHECK(in_use_ + only_for_disk_ <= pages_ && held_by(holder) <= pages_);
}

void PagePool::release(std::byte* page, Holder holder) {
  PageHeader& header = header_of(page);
  CHECK(header.held_by(holder) > 0);
  count(header, holder, -1);
  --header.references[static_cast<size_t>(holder)];
  count(header, holder, 1);
  if (header.all_references() > 0) return;
  pages_ -= header.size_in_pages;
  if (copies_ != nullptr) copies_->forget(page);
  const Mapping last_owner = std::move(header.memory);
}

PageTable::PageTable(PageTable&& other) noexcept
    : pool_(other.pool_),
      holder_(other.holder_),
      pages_(std::exchange(other.pages_, {})),
      window_pages_(std::exchange(other.window_pages_, {})),
      state_block_(std::exchange(other.state_block_, nullptr)),
      rows_(std::exchange(other.rows_, 0)) {}

PageTable& PageTable::operator=(PageTable other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(holder_, other.holder_);
  std::swap(pages_, other.pages_);
  std::swap(window_pages_, other.window_pages_);
  std::swap(state_block_, other.state_block_);
  std::swap(rows_, other.rows_);
  return *this;
}

PageTable PageTable::share(uint32_t rows, Holder holder) const {
  CHECK(rows <= rows_);
  PageTable table(*pool_, holder);
  table.pages_.assign(pages_.begin(), pages_.begin() + divide_up(rows, kPageRows));
  table.rows_ = rows;
  for (std::byte* page : table.pages_) pool_->retain(page, holder);
  if (rows == rows_) table.take_state_of(*this);
  return table;
}

PageTable PageTable::share_state(Holder holder) const {
  PageTable table(*pool_, holder);
  table.take_state_of(*this);
  return table;
}

uint32_t PageTable::common_rows(std::span<const Token> tokens) const {
  uint32_t row = 0;
  while (row < rows_ && row < tokens.size() && token(row) == tokens[row]) ++row;
  return row;
}

uint32_t PageTable::common_rows(const PageTable& other) const {
  uint32_t row = 0;
  while (row < rows_ && row < other.rows_ && token(row) == other.token(row)) ++row;
  return row;
}

std::vector<std::byte*> PageTable::state_pages() const {
  std::vector<std::byte*> all(window_pages_);
  if (state_block_ != nullptr) all.insert(all.begin(), state_block_);
  return all;
}

std::vector<std::byte*> PageTable::visible_state_pages() const {
  std::vector<std::byte*> visible;
  if (state_block_ != nullptr) visible.push_back(state_block_);
  if (window_pages_.empty()) return visible;
  for (size_t end = pages_.size(); end > first_visible_page(rows_, pool_->window().tokens); --end) {
    visible.push_back(window_page(end - 1));
  }
  return visible;
}

size_t PageTable::pages_to_append(uint32_t count) const {
  if (count == 0) return 0;
  const bool may_copy = rows_ % kPageRows != 0 && is_shared(pages_.back());
  const size_t state =
      (owns_state_block() ? 0 : pool_->state_block_cost()) + pool_->window_page_cost() * window_pages_to_append(count);
  return divide_up(size_t{rows_} + count, kPageRows) - pages_.size() + (may_copy ? 1 : 0) + state;
}

size_t PageTable::window_pages_to_append(uint32_t count) const {
  const size_t slots = pool_->window_pages_for(size_t{rows_} + count), first = rows_ / kPageRows;
  const size_t end = std::min(divide_up(size_t{rows_} + count, kPageRows), first + slots);
  size_t taken = slots - window_pages_.size();
  for (size_t page = first; page < end; ++page) {
    if (page % slots < window_pages_.size() && is_shared(window_pages_[page % slots])) ++taken;
  }
  return taken;
}

// Everything of append() that can fail.
Status PageTable::add_pages(uint32_t count) {
  if (rows_ % kPageRows != 0) {
    // The thread that saves a page reads all of it.
    const PageHeader& last = header_of(pages_.back());
    CHECK(last.filled >= rows_ % kPageRows);
    const bool is_taken = last.filled != rows_ % kPageRows || last.held_by(Holder::kDisk) > 0;
    if (is_taken && is_shared(pages_.back())) TRY(own(pages_.size() - 1));
  }
  TRY(own_state_block());
  TRY(own_window_pages(count));
  const size_t pages = divide_up(size_t{rows_} + count, kPageRows);
  if (pages > pages_.capacity()) pages_.reserve(pages + pages / 2);
  while (pages_.size() < pages) {
    TRY_ASSIGN(std::byte* const page, pool_->create(holder_));
    pages_.push_back(page);
  }
  return {};
}

Status PageTable::append(std::span<const Token> tokens, int32_t first_position) {
  if (tokens.empty()) return {};
  const auto count = static_cast<uint32_t>(tokens.size());
  const size_t promised = pool_->pages() + pages_to_append(count), window_pages = window_pages_.size();
  const bool had_state = has_state();
  if (Status added = add_pages(count); !added.ok()) {
    shrink_window(window_pages);
    if (!had_state) drop_state();
    truncate(rows_);
    return added;
  }
  CHECK(pool_->pages() <= promised);  // the caller made room for no more
  for (const Token token : tokens) {
    PageHeader& header = header_of(pages_[rows_ / kPageRows]);
    const uint32_t row = rows_++ % kPageRows;
    header.positions[row] = first_position++;
    header.tokens[row] = token;
    header.filled = row + 1;
  }
  CHECK(pages_.size() == divide_up(rows_, kPageRows) && window_pages_.size() == pool_->window_pages_for(rows_));
  return {};
}

// The rest of the last page is left alone, since another table may be using it.
void PageTable::truncate(uint32_t rows) {
  if (rows < rows_ || rows == 0) drop_state();
  rewind(std::min(rows_, rows));
}

void PageTable::rewind(uint32_t rows) {
  CHECK(rows <= rows_);
  rows_ = rows;
  shrink_window(pool_->window_pages_for(rows_));
  for (; pages_.size() > divide_up(rows_, kPageRows); pages_.pop_back()) pool_->release(pages_.back(), holder_);
}

Status PageTable::own(size_t page) {
  CHECK(page < pages_.size());
  if (is_shared(pages_[page])) {
    TRY_ASSIGN(std::byte* const copy, pool_->create(holder_, pages_[page]));
    pool_->release(std::exchange(pages_[page], copy), holder_);
  } else if (PageCopies* copies = pool_->copies()) {
    TRY(copies->fetch(pages_[page]));
    copies->forget(pages_[page]);
  }
  return {};
}

Status PageTable::fetch() const {
  if (pool_->copies() == nullptr) return {};
  for (const std::span<std::byte* const> kind : {pages(), window_pages(), state_blocks()}) {
    for (std::byte* page : kind) TRY(pool_->copies()->fetch(page));
  }
  return {};
}

PageTable::Checkpoint PageTable::checkpoint() const { return {rows_, share_state(holder_)}; }

void PageTable::roll_back(Checkpoint checkpoint) {
  CHECK(checkpoint.rows <= rows_ && checkpoint.state.holder_ == holder_);
  truncate(checkpoint.rows);
  std::swap(state_block_, checkpoint.state.state_block_);
  std::swap(window_pages_, checkpoint.state.window_pages_);
}

void PageTable::take_state_of(const PageTable& other) {
  CHECK(!has_state());
  window_pages_ = other.window_pages_;
  for (std::byte* page : window_pages_) pool_->retain(page, holder_);
  state_block_ = other.state_block_;
  if (state_block_ != nullptr) pool_->retain(state_block_, holder_);
}

Status PageTable::own_state_block() {
  if (!pool_->has_state_blocks() || owns_state_block()) return {};
  TRY_ASSIGN(std::byte* const block, pool_->create_state_block(holder_, state_block_));
  if (std::byte* old = std::exchange(state_block_, block)) pool_->release(old, holder_);
  return {};
}

// A step runs layer by layer, so it may read the old page of a slot and then write the new one. A shared page is
// therefore copied if the step's first token sees it, and only dropped if not.
Status PageTable::own_window_pages(uint32_t count) {
  const size_t slots = pool_->window_pages_for(size_t{rows_} + count), first = rows_ / kPageRows;
  const size_t end = std::min(divide_up(size_t{rows_} + count, kPageRows), first + slots);
  const size_t first_visible = first_visible_page(rows_, pool_->window().tokens);
  window_pages_.reserve(slots);
  while (window_pages_.size() < slots) {
    TRY_ASSIGN(std::byte* const page, pool_->create_window_page(holder_));
    window_pages_.push_back(page);
  }
  for (size_t page = first; page < end; ++page) {
    std::byte*& slot = window_pages_[page % slots];
    if (!is_shared(slot)) continue;
    const bool is_visible = page < pages_.size() || page >= first_visible + slots;
    TRY_ASSIGN(std::byte* const own, pool_->create_window_page(holder_, is_visible ? slot : nullptr));
    pool_->release(std::exchange(slot, own), holder_);
  }
  return {};
}

void PageTable::shrink_window(size_t pages) {
  for (; window_pages_.size() > pages; window_pages_.pop_back()) pool_->release(window_pages_.back(), holder_);
}

void PageTable::drop_state() {
  shrink_window(0);
  if (state_block_ != nullptr) pool_->release(std::exchange(state_block_, nullptr), holder_);
}

}  // namespace plimsoll
