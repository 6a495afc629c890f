#include "store/disk_cache.h"

#include <algorithm>
#include <thread>

#include "base/errors.h"
#include "base/rounding.h"
#include "store/disk_cache_index.h"
#include "store/disk_cache_ledger.h"

namespace plimsoll {
namespace {

using Chain = DiskCache::Chain;
using Attachment = DiskCache::Attachment;

// With those of its tokens that are among the chain's first `rows`.
EntryKey page_key(const Chain& chain, size_t layout, size_t page, size_t rows = SIZE_MAX) {
  const auto at = [&](size_t row) { return chain.tokens.data() + std::min({row, rows, chain.tokens.size()}); };
  return {chain.parents[layout][page], {at(page * kPageRows), at((page + 1) * kPageRows)}};
}

// An attachment is a child without tokens.
EntryKey attachment_key(Attachment attachment, const Chain& chain, size_t layout, uint32_t rows) {
  const Digest end = page_key(chain, layout, (rows - 1) / kPageRows, rows).hash();
  return {attachment == Attachment::kLogits ? end : end.then(attachment), {}};
}

// The header of a page or a state block must be neither saved nor overwritten.
EntryBody attachment_body(Attachment attachment, std::span<std::byte> memory) {
  return {memory.data(), Bytes(memory.size()), attachment == Attachment::kLogits ? 0 : sizeof(PageHeader),
          memory.size()};
}

// The first layout for which `found` is true.
std::optional<size_t> first_layout(const Chain& chain, FunctionRef<bool(size_t)> found) {
  for (size_t layout = 0; layout < chain.parents.size(); ++layout) {
    if (found(layout)) return layout;
  }
  return std::nullopt;
}

}  // namespace

DiskCache::DiskCache(DiskCacheFolder folder, Setup setup)
    : folder_(std::move(folder)),
      layouts_(std::move(setup.layouts)),
      common_bytes_(setup.common_bytes),
      has_state_block_(setup.has_state_block),
      window_tokens_(setup.window_tokens),
      new_limit_(setup.limit) {}

DiskCache::State DiskCache::state_of(const PageTable& context) {
  State state;
  for (std::byte* page : context.visible_state_pages()) state.push_back(header_of(page).memory.bytes());
  return state;
}

// In the order of a State. A window page is named by the rows up to its own end, so snapshots share the full ones.
std::vector<DiskCache::StateEntry> DiskCache::state_entries(uint32_t rows) const {
  std::vector<StateEntry> entries;
  if (has_state_block_) entries.push_back({Attachment::kStateBlock, rows});
  if (window_tokens_ == 0) return entries;
  for (uint32_t end = divide_up(rows, kPageRows); end > first_visible_page(rows, window_tokens_); --end) {
    entries.push_back({Attachment::kWindowPage, std::min(rows, end * kPageRows)});
  }
  return entries;
}

Chain DiskCache::chain(std::span<const Token> tokens) const {
  Chain chain{tokens, std::vector<std::vector<Digest>>(layouts_.size())};
  for (size_t layout = 0; layout < layouts_.size(); ++layout) {
    std::vector<Digest>& parents = chain.parents[layout];
    parents.reserve(chain.tokens.size() / kPageRows + 1);
    parents.push_back(layouts_[layout].identity.then(kCacheEntryVersion, layouts_[layout].page_bytes));
    for (size_t page = 0; page < chain.tokens.size() / kPageRows; ++page) {
      parents.push_back(page_key(chain, layout, page).hash());
    }
  }
  return chain;
}

DiskCache::Match DiskCache::find(const Chain& chain, CacheTask& task) const {
  Match match;
  const auto has_next = [&](size_t layout) { return folder_.has(page_key(chain, layout, match.whole_pages).name()); };
  while (match.whole_pages < chain.tokens.size() / kPageRows && task.heartbeat() && first_layout(chain, has_next)) {
    ++match.whole_pages;
  }
  uint32_t more = 0;
  for (size_t layout = 0; layout < layouts_.size(); ++layout) {
    const EntryKey wanted = page_key(chain, layout, match.whole_pages);
    std::optional<EntryKey> closest = find_closest(folder_, wanted);
    // The pages that the tokens go on from need no index, which a file system without links cannot have.
    const size_t indexed = closest ? common_tokens(closest->tokens, wanted.tokens) : 0;
    for (EntryKey start = wanted; start.tokens.size() > indexed; start.tokens.pop_back()) {
      if (!folder_.has(start.name())) continue;
      closest = std::move(start);
      break;
    }
    if (!closest || common_tokens(closest->tokens, wanted.tokens) <= more) continue;
    more = common_tokens(closest->tokens, wanted.tokens);
    match.layout = layout;
    match.last = *std::move(closest);
  }
  match.rows = static_cast<uint32_t>(match.whole_pages) * kPageRows + more;
  return match;
}

bool DiskCache::has_attachment(Attachment attachment, const Chain& chain, uint32_t rows) const {
  const auto has = [&](size_t layout) { return folder_.has(attachment_key(attachment, chain, layout, rows).name()); };
  return first_layout(chain, has).has_value();
}

bool DiskCache::has_state(const Chain& chain, uint32_t rows) const {
  return std::ranges::all_of(state_entries(rows),
                             [&](StateEntry entry) { return has_attachment(entry.attachment, chain, entry.rows); });
}

bool DiskCache::read(const EntryKey& key, EntryBody body, Worker worker) {
  if (!read_entry(folder_, key, body, worker.task, worker.buffer)) return false;
  read_ += entry_bytes(body.size).count();
  return true;
}

bool DiskCache::read_page(const Chain& chain, const Match& match, size_t page, std::byte* memory, Worker worker) {
  const auto read_as = [&](size_t layout, const EntryKey& key) {
    const Bytes size = layouts_[layout].page_bytes;
    return read(key, {memory, size, sizeof(PageHeader), (layout == 0 ? size : common_bytes_).count()}, worker);
  };
  if (page == match.whole_pages) return read_as(match.layout, match.last);
  // A damaged entry may have left bytes that one of another layout would not overwrite, so only one is tried.
  const std::optional<size_t> layout =
      first_layout(chain, [&](size_t candidate) { return folder_.has(page_key(chain, candidate, page).name()); });
  return layout && read_as(*layout, page_key(chain, *layout, page));
}

bool DiskCache::read_attachment(Attachment attachment, const Chain& chain, uint32_t rows, std::span<std::byte> memory,
                                Worker worker) {
  const auto read_as = [&](size_t layout) {
    return read(attachment_key(attachment, chain, layout, rows), attachment_body(attachment, memory), worker);
  };
  return mark_attachment_used(attachment, chain, rows, std::chrono::system_clock::now()) &&
         first_layout(chain, read_as);
}

bool DiskCache::read_state(const Chain& chain, uint32_t rows, const State& state, Worker worker) {
  const std::vector<StateEntry> entries = state_entries(rows);
  CHECK(entries.size() == state.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!read_attachment(entries[i].attachment, chain, entries[i].rows, state[i], worker)) return false;
  }
  return true;
}

// Waiting is no heartbeat.
Result<Descriptor> DiskCache::lock(CacheTask& task) {
  constexpr std::chrono::milliseconds kPause(2), kMoment(100);
  const CacheTask::Clock::time_point start = CacheTask::Clock::now();
  while (!task.abandoned()) {
    TRY_ASSIGN(std::optional<Descriptor> held, folder_.try_lock());
    if (held) {
      locked_out_ = false;
      return *std::move(held);
    }
    if (CacheTask::Clock::now() - start > kMoment) locked_out_ = true;
    std::this_thread::sleep_for(kPause);
  }
  return cancelled();
}

Status DiskCache::save(const Chain& chain, const Prefix& prefix, Worker worker) {
  TRY_ASSIGN(const Descriptor held, lock(worker.task));
  DiskCacheLedger ledger(folder_, worker.task, worker.buffer);
  if (new_limit_ && ledger.set_limit(*new_limit_)) new_limit_.reset();
  const auto index = [&](const std::string& name) {
    if (const std::optional<EntryKey> key = read_key(folder_, name)) add_to_index(folder_, *key);
  };
  if (!ledger.catch_up(index)) return failed("cannot list {}", path());
  return save_locked(chain, prefix, ledger, worker);
}

// Each page is dated a moment before its parent, and the attachments before them all, so that eviction takes a chain
// from its end. What is there is dated first, so that it is not evicted for the rest.
Status DiskCache::save_locked(const Chain& chain, const Prefix& prefix, DiskCacheLedger& ledger, Worker worker) {
  const Bytes page_bytes = layouts_[0].page_bytes;
  const size_t pages = std::min(prefix.pages.size(), ledger.limit().count() / entry_bytes(page_bytes).count());
  const auto rows = static_cast<uint32_t>(chain.tokens.size());
  const Time start = std::chrono::system_clock::now();
  const auto time_of = [&](size_t page) { return start - std::chrono::nanoseconds(page); };

  std::vector<size_t> missing;
  for (size_t page = 0; page < pages && worker.task.heartbeat(); ++page) {
    if (!mark_page_used(chain, page, time_of(page))) missing.push_back(page);
  }
  for (const uint32_t boundary : prefix.boundaries) {
    if (boundary > rows) continue;
    for (const StateEntry entry : state_entries(boundary)) {
      mark_attachment_used(entry.attachment, chain, entry.rows, time_of(pages + 1));
    }
  }
  Bytes room = entry_bytes(page_bytes) * missing.size();
  Bytes whole = entry_bytes(page_bytes) * ((rows + kPageRows - 1) / kPageRows);
  std::vector<std::pair<StateEntry, std::span<std::byte>>> attachments;
  // An attachment is of no use without every page, and must not push one out. Nor is a part of a state without the
  // rest.
  const auto add_attachments = [&](const std::vector<StateEntry>& entries, const State& memory) {
    CHECK(entries.size() == memory.size());
    for (const std::span<std::byte> part : memory) whole += entry_bytes(Bytes(part.size()));
    for (size_t i = 0; i < entries.size() && whole <= ledger.limit(); ++i) {
      if (mark_attachment_used(entries[i].attachment, chain, entries[i].rows, time_of(pages))) continue;
      attachments.emplace_back(entries[i], memory[i]);
      room += entry_bytes(Bytes(memory[i].size()));
    }
  };
  if (!prefix.state.empty()) add_attachments(state_entries(rows), prefix.state);
  if (!prefix.logits.empty()) add_attachments({{Attachment::kLogits, rows}}, {prefix.logits});

  ledger.make_room(room);
  Status status;
  for (const size_t page : missing) {
    EntryKey key = page_key(chain, 0, page);
    const EntryBody body{prefix.pages[page], page_bytes, sizeof(PageHeader), page_bytes.count()};
    status = write(key, body, time_of(page), ledger, worker);
    if (!status.ok()) break;
    add_to_index(folder_, key);
    for (key.tokens.pop_back(); !key.tokens.empty(); key.tokens.pop_back()) ledger.remove(key.name());
  }
  // A later turn brings the pages again, but not these.
  for (const auto& [entry, memory] : attachments) {
    TRY(write(attachment_key(entry.attachment, chain, 0, entry.rows), attachment_body(entry.attachment, memory),
              time_of(pages), ledger, worker));
  }
  return status;
}

Status DiskCache::write(const EntryKey& key, EntryBody body, Time time, DiskCacheLedger& ledger, Worker worker) {
  TRY(write_entry(folder_, key, body, time, worker.task, worker.buffer));
  ledger.add(entry_bytes(body.size));
  written_ += entry_bytes(body.size).count();
  return {};
}

// False if neither this page nor a longer one that starts with it is stored.
bool DiskCache::mark_page_used(const Chain& chain, size_t page, Time time) const {
  const auto mark = [&](size_t layout) {
    const EntryKey key = page_key(chain, layout, page);
    if (folder_.mark_used(key.name(), time)) return true;
    if (key.tokens.size() == kPageRows) return false;
    const std::optional<EntryKey> longer = find_closest(folder_, key);
    return longer && common_tokens(longer->tokens, key.tokens) == key.tokens.size() &&
           folder_.mark_used(longer->name(), time);
  };
  return first_layout(chain, mark).has_value();
}

bool DiskCache::mark_attachment_used(Attachment attachment, const Chain& chain, uint32_t rows, Time time) const {
  const auto mark = [&](size_t layout) {
    return folder_.mark_used(attachment_key(attachment, chain, layout, rows).name(), time);
  };
  return first_layout(chain, mark).has_value();
}

}  // namespace plimsoll
