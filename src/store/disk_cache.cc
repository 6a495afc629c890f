#include "store/disk_cache.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "io/disk.h"

namespace plimsoll {
namespace {

using Ending = DiskCache::Ending;
using Link = DiskCache::Link;

constexpr std::array<char, 8> kMagic{'P', 'L', 'I', 'M', 'P', 'R', 'F', 'X'};
constexpr size_t kDigestDigits = 32;
// How long to wait for another writer before leaving the work to a later turn. Endings are saved during a reply.
constexpr std::chrono::milliseconds kPatienceForPages(5000), kPatienceForEndings(100);

struct alignas(kDiskAlignment) EntryHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = DiskCache::kVersion;
  uint32_t rows = 0;
  Digest checksum;  // of the key and the body
  std::array<Token, kPageRows> tokens{};
  std::array<std::byte, kDiskAlignment - 32 - sizeof(tokens)> zeros{};

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(this, 1)); }
  bool sound() const { return magic == kMagic && version == DiskCache::kVersion && rows <= kPageRows; }
  Link link(Digest parent) const { return {parent, {tokens.begin(), tokens.begin() + rows}}; }
};
static_assert(sizeof(EntryHeader) == kDiskAlignment && sizeof(PageHeader) <= kDiskAlignment);

// A body's first block passes through one of these, since a page's own header must be neither saved nor overwritten.
struct alignas(kDiskAlignment) Block : std::array<std::byte, kDiskAlignment> {};

Bytes entry_bytes(Bytes body) { return Bytes(sizeof(EntryHeader)) + body; }

DiskCacheFolder::Time now() { return std::chrono::system_clock::now(); }

// The parent, the key, and a digit of each token's hash, by which a listing shows how far a page can match.
std::string name_of(const Link& link) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string name;
  const Digest key = link.key();
  for (const uint64_t word : {link.parent.high, link.parent.low, key.high, key.low}) {
    for (int shift = 60; shift >= 0; shift -= 4) name += kDigits[(word >> shift) & 15];
  }
  for (const Token token : link.tokens) name += kDigits[(static_cast<uint32_t>(token) * 0x9E3779B1U) >> 28];
  return name;
}

template <class Range>
uint32_t common_length(const Range& a, const Range& b) {
  return static_cast<uint32_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

Link link_at(Digest parent, std::span<const Token> tokens, size_t row) {
  const std::span<const Token> own = tokens.subspan(row, std::min<size_t>(kPageRows, tokens.size() - row));
  return {parent, {own.begin(), own.end()}};
}

Link link_of_page(Digest parent, const PageTable& context, size_t page) {
  const size_t rows = std::min<size_t>(kPageRows, context.rows() - page * kPageRows);
  return link_at(parent, std::span(header_of(context.pages()[page]).tokens).first(rows), 0);
}

// An ending is a child without tokens.
Link link_after(Digest end, Ending ending) { return {ending == Ending::kLogits ? end : end.then(ending), {}}; }

size_t header_bytes(Ending ending) { return ending == Ending::kState ? sizeof(PageHeader) : 0; }

}  // namespace

Result<DiskCache> DiskCache::open(const std::string& folder, Bytes limit, Digest identity, Bytes page_bytes) {
  TRY_ASSIGN(DiskCacheFolder files, DiskCacheFolder::open(folder));
  // The limit may be lower than it was.
  if (const auto lock = files.lock({}); lock.ok() && *lock) files.shrink_to(limit);
  return DiskCache(std::move(files), limit, identity.then(kVersion, page_bytes), page_bytes);
}

DiskCache::Match DiskCache::find(std::span<const Token> tokens) const {
  uint32_t rows = 0;
  Link link = link_at(root_, tokens, 0);
  while (link.tokens.size() == kPageRows && folder_.has(name_of(link))) {
    rows += kPageRows;
    link = link_at(link.key(), tokens, rows);
  }
  Match match = best_child(link);
  match.rows += rows;
  return match;
}

// Among the pages with the same parent, the one that starts with the most of the wanted tokens.
DiskCache::Match DiskCache::best_child(const Link& wanted) const {
  Match best;
  if (wanted.tokens.empty()) return best;
  const std::string wanted_name = name_of(wanted);
  const std::string_view parent = std::string_view(wanted_name).substr(0, kDigestDigits);
  const std::string_view digits = std::string_view(wanted_name).substr(2 * kDigestDigits);
  folder_.for_each([&](std::string_view listed) {
    if (!listed.starts_with(parent) || common_length(listed.substr(2 * kDigestDigits), digits) <= best.rows) return;
    const std::string name(listed);
    EntryHeader header;
    if (!folder_.read(name, entry_bytes(page_bytes_), {header.bytes()}) || !header.sound() ||
        name_of(header.link(wanted.parent)) != name) {
      return folder_.remove(name);
    }
    const Link link = header.link(wanted.parent);
    if (const uint32_t rows = common_length(link.tokens, wanted.tokens); rows > best.rows) best = {rows, link};
  });
  return best;
}

void DiskCache::restore(std::span<const Token> tokens, const Match& match, PageTable& context) {
  CHECK(context.rows() % kPageRows == 0);
  Digest parent = root_;
  for (uint32_t row = 0; row < match.rows; row += kPageRows) {
    const Link link = link_at(parent, tokens.first(match.rows), row);
    parent = link.key();
    if (row < context.rows()) continue;
    if (!context.append(link.tokens, static_cast<int32_t>(row)).ok()) return;
    const Link& stored = link.tokens.size() == kPageRows ? link : match.last;
    if (!read(stored, {context.pages().back(), page_bytes_.count()}, sizeof(PageHeader))) return context.truncate(row);
  }
}

// Each page is dated a moment before its parent, so that eviction takes a chain from its end.
Status DiskCache::save(const PageTable& context) {
  const size_t pages = std::min(context.pages().size(), limit_.count() / entry_bytes(page_bytes_).count());
  if (pages == 0) return {};
  TRY_ASSIGN(const std::optional<Descriptor> lock, folder_.lock(kPatienceForPages));
  if (!lock) return {};
  const Time start = now();
  const auto time_of = [&](size_t page) { return start - std::chrono::nanoseconds(page); };

  std::vector<std::pair<size_t, Digest>> missing;  // with their parents
  Digest parent = root_;
  for (size_t page = 0; page < pages; ++page) {
    const Link link = link_of_page(parent, context, page);
    if (!mark_used(link, time_of(page))) missing.emplace_back(page, parent);
    parent = link.key();
  }
  if (!missing.empty()) folder_.shrink_to(limit_ - entry_bytes(page_bytes_) * missing.size());
  for (const auto& [page, its_parent] : missing) {
    const Link link = link_of_page(its_parent, context, page);
    TRY(write(link, {context.pages()[page], page_bytes_.count()}, sizeof(PageHeader), time_of(page)));
    remove_shorter(link);
  }
  return {};
}

// False if neither this page nor a longer one that starts with it is stored.
bool DiskCache::mark_used(const Link& link, Time time) const {
  if (folder_.mark_used(name_of(link), time)) return true;
  if (link.tokens.size() == kPageRows) return false;
  const Match longer = best_child(link);
  return longer.rows == link.tokens.size() && folder_.mark_used(name_of(longer.last), time);
}

void DiskCache::remove_shorter(Link link) const {
  for (link.tokens.pop_back(); !link.tokens.empty(); link.tokens.pop_back()) folder_.remove(name_of(link));
}

Link DiskCache::ending_link(Ending ending, const PageTable& context) const {
  Digest parent = root_;
  for (size_t page = 0; page < context.pages().size(); ++page) parent = link_of_page(parent, context, page).key();
  return link_after(parent, ending);
}

// A look at the folder for each token that it gives up is nothing beside computing that token.
uint32_t DiskCache::find_ending(Ending ending, std::span<const Token> tokens, uint32_t least) const {
  std::vector<Digest> parents = {root_};
  for (size_t row = 0; row + kPageRows < tokens.size(); row += kPageRows) {
    parents.push_back(link_at(parents.back(), tokens, row).key());
  }
  for (auto rows = static_cast<uint32_t>(tokens.size()); rows > least; --rows) {
    const size_t page = (rows - 1) / kPageRows;
    const Digest end = link_at(parents[page], tokens.first(rows), page * kPageRows).key();
    if (folder_.has(name_of(link_after(end, ending)))) return rows;
  }
  return 0;
}

bool DiskCache::restore_ending(Ending ending, const PageTable& context, std::span<std::byte> body) {
  const Link link = ending_link(ending, context);
  return folder_.mark_used(name_of(link), now()) && read(link, body, header_bytes(ending));
}

Status DiskCache::save_ending(Ending ending, const PageTable& context, std::span<std::byte> body) {
  const Link link = ending_link(ending, context);
  const Bytes size = entry_bytes(Bytes(body.size()));
  // It is of no use without every page, and must not push one out.
  if (entry_bytes(page_bytes_) * context.pages().size() + size > limit_) return {};
  if (folder_.mark_used(name_of(link), now())) return {};
  TRY_ASSIGN(const std::optional<Descriptor> lock, folder_.lock(kPatienceForEndings));
  if (!lock) return {};
  folder_.shrink_to(limit_ - size);
  return write(link, body, header_bytes(ending), now());
}

void DiskCache::mark_ending_used(Ending ending, const PageTable& context) const {
  folder_.mark_used(name_of(ending_link(ending, context)), now());
}

// Leaves the first `skipped` bytes of the body alone. A damaged entry is removed, so that it is written again.
bool DiskCache::read(const Link& link, std::span<std::byte> body, size_t skipped) {
  const std::string name = name_of(link);
  const std::span<std::byte> rest = body.subspan(sizeof(Block));
  const Bytes size = entry_bytes(Bytes(body.size()));
  EntryHeader header;
  Block first{};
  if (!folder_.read(name, size, {header.bytes(), first, rest}) || !header.sound() ||
      header.link(link.parent).tokens != link.tokens ||
      header.checksum != link.key().then_bytes(first).then_bytes(rest)) {
    folder_.remove(name);
    return false;
  }
  std::memcpy(body.data() + skipped, first.data() + skipped, first.size() - skipped);
  read_ += size;
  return true;
}

// Writes zeros for the first `skipped` bytes of the body.
Status DiskCache::write(const Link& link, std::span<std::byte> body, size_t skipped, Time time) {
  const std::span<std::byte> rest = body.subspan(sizeof(Block));
  Block first{};
  std::memcpy(first.data() + skipped, body.data() + skipped, first.size() - skipped);
  EntryHeader header{.rows = static_cast<uint32_t>(link.tokens.size()),
                     .checksum = link.key().then_bytes(first).then_bytes(rest)};
  std::ranges::copy(link.tokens, header.tokens.begin());
  TRY(folder_.write(name_of(link), {header.bytes(), first, rest}, time));
  written_ += entry_bytes(Bytes(body.size()));
  return {};
}

}  // namespace plimsoll
