#include "store/pages.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/errors.h"
#include "base/rounding.h"

namespace plimsoll {
namespace {

static_assert(offsetof(PageHeader, positions) == 0, "attention reads the positions at the start of a page");

}  // namespace

PagePool::~PagePool() { CHECK(pages_ == 0); }

size_t PagePool::state_pages() const {
  if (!stateful()) return 0;
  return divide_up(Mapping::cost(Bytes(sizeof(PageHeader)) + state_bytes_).count(), page_bytes_.count());
}

size_t PagePool::pages_for(uint32_t rows) const { return rows == 0 ? 0 : divide_up(rows, kPageRows) + state_pages(); }

Result<std::byte*> PagePool::create(Holder holder, std::byte* original) {
  return allocate(page_bytes_, 1, holder, original);
}

Result<std::byte*> PagePool::create_state(Holder holder, std::byte* original) {
  return allocate(Bytes(sizeof(PageHeader)) + state_bytes_, state_pages(), holder, original);
}

Result<std::byte*> PagePool::allocate(Bytes size, size_t size_in_pages, Holder holder, std::byte* original) {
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
}

void PagePool::release(std::byte* page, Holder holder) {
  PageHeader& header = header_of(page);
  count(header, holder, -1);
  --header.references[static_cast<size_t>(holder)];
  count(header, holder, 1);
  if (header.all_references() > 0) return;
  pages_ -= header.size_in_pages;
  const Mapping last_owner = std::move(header.memory);
}

PageTable::PageTable(PageTable&& other) noexcept
    : pool_(other.pool_),
      holder_(other.holder_),
      pages_(std::exchange(other.pages_, {})),
      state_block_(std::exchange(other.state_block_, nullptr)),
      rows_(std::exchange(other.rows_, 0)) {}

PageTable& PageTable::operator=(PageTable other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(holder_, other.holder_);
  std::swap(pages_, other.pages_);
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

size_t PageTable::pages_to_append(uint32_t count) const {
  const bool may_copy = count > 0 && rows_ % kPageRows != 0 && header_of(pages_.back()).all_references() > 1;
  const size_t state = count > 0 && !owns_state() ? pool_->state_pages() : 0;
  return divide_up(size_t{rows_} + count, kPageRows) - pages_.size() + (may_copy ? 1 : 0) + state;
}

Status PageTable::append(std::span<const Token> tokens, int32_t first_position) {
  if (tokens.empty()) return {};
  if (rows_ % kPageRows != 0) {
    // The thread that saves a page reads all of it.
    const PageHeader& last = header_of(pages_.back());
    if (last.filled != rows_ % kPageRows || last.held_by(Holder::kDisk) > 0) TRY(own(pages_.size() - 1));
  }
  TRY(own_state());
  const size_t pages = divide_up(rows_ + tokens.size(), kPageRows);
  if (pages > pages_.capacity()) pages_.reserve(pages + pages / 2);
  while (pages_.size() < pages) {
    const Result<std::byte*> page = pool_->create(holder_);
    if (!page.ok()) {
      truncate(rows_);
      return page.error();
    }
    pages_.push_back(*page);
  }
  for (const Token token : tokens) {
    PageHeader& header = header_of(pages_[rows_ / kPageRows]);
    const uint32_t row = rows_++ % kPageRows;
    header.positions[row] = first_position++;
    header.tokens[row] = token;
    header.filled = row + 1;
  }
  return {};
}

// The rest of the last page is left alone, since another table may be using it.
void PageTable::truncate(uint32_t rows) {
  if (rows < rows_ || rows == 0) drop_state();
  rows_ = std::min(rows_, rows);
  for (; pages_.size() > divide_up(rows_, kPageRows); pages_.pop_back()) pool_->release(pages_.back(), holder_);
}

Status PageTable::own(size_t page) {
  if (header_of(pages_[page]).all_references() == 1) return {};
  TRY_ASSIGN(std::byte* const copy, pool_->create(holder_, pages_[page]));
  pool_->release(std::exchange(pages_[page], copy), holder_);
  return {};
}

PageTable::Checkpoint PageTable::checkpoint() const { return {rows_, share_state(holder_)}; }

void PageTable::roll_back(Checkpoint checkpoint) {
  truncate(checkpoint.rows);
  std::swap(state_block_, checkpoint.state.state_block_);
}

void PageTable::take_state_of(const PageTable& other) {
  state_block_ = other.state_block_;
  if (state_block_ != nullptr) pool_->retain(state_block_, holder_);
}

Status PageTable::own_state() {
  if (!pool_->stateful() || owns_state()) return {};
  TRY_ASSIGN(std::byte* const block, pool_->create_state(holder_, state_block_));
  drop_state();
  state_block_ = block;
  return {};
}

void PageTable::drop_state() {
  if (state_block_ != nullptr) pool_->release(std::exchange(state_block_, nullptr), holder_);
}

}  // namespace plimsoll
