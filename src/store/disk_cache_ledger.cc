#include "store/disk_cache_ledger.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/system.h"
#include "io/disk.h"

namespace plimsoll {
namespace {

constexpr const char *kLedgerFile = "ledger", *kOldestFile = "oldest";

int64_t count_of(DiskCacheFolder::Time time) { return time.time_since_epoch().count(); }

}  // namespace

struct DiskCacheLedger::Use {
  int64_t time;
  std::array<char, DiskCacheFolder::kLongestName> name;  // padded with zeros

  bool operator<(const Use& other) const { return time < other.time; }
};

DiskCacheLedger::DiskCacheLedger(const DiskCacheFolder& folder, CacheTask& task, std::span<std::byte> buffer)
    : folder_(folder), task_(task), buffer_(buffer), file_(folder.open_in_index(kLedgerFile)) {
  Record stored;
  if (pread(file_.number(), &stored, sizeof(stored), 0) == sizeof(stored) && stored.version == kVersion &&
      stored.checksum == stored.expected_checksum()) {
    record_ = stored;
  }
  knows_total_ = record_.settled != 0 && record_.folder_modified == count_of(folder.modified());
  store(false);
}

DiskCacheLedger::~DiskCacheLedger() {
  if (!knows_total_) return;
  record_.folder_modified = count_of(folder_.modified());
  store(true);
}

bool DiskCacheLedger::store(bool settled) {
  record_.settled = settled ? 1 : 0;
  record_.checksum = record_.expected_checksum();
  return pwrite(file_.number(), &record_, sizeof(record_), 0) == sizeof(record_);
}

bool DiskCacheLedger::set_limit(Bytes limit) {
  record_.limit = std::min(limit.count(), kNoLimitYet - 1);
  return store(false);
}

bool DiskCacheLedger::catch_up(FunctionRef<void(const std::string&)> on_new) {
  const auto visit = [&](const std::string& name, const DiskCacheFolder::Facts& facts) {
    if (count_of(facts.changed) >= record_.folder_modified && facts.size > Bytes(kDiskAlignment)) on_new(name);
  };
  if (!knows_total_ && !list(visit)) return false;
  knows_total_ = true;
  // A folder that was never told its limit may have been filled under a larger one than the default.
  if (record_.limit == kNoLimitYet) record_.limit = std::max(kDefaultLimit.count(), record_.total);
  return true;
}

// Counts the entries, and gives as many of the oldest as the buffer holds, in order.
std::optional<std::span<DiskCacheLedger::Use>> DiskCacheLedger::list(
    FunctionRef<void(const std::string&, const DiskCacheFolder::Facts&)> visit) {
  const std::span<Use> room(reinterpret_cast<Use*>(buffer_.data()), buffer_.size() / sizeof(Use));
  auto end = room.begin();  // of a heap, with the latest on top
  Bytes total;
  const bool whole = folder_.for_each([&](const std::string& name) {
    const std::optional<DiskCacheFolder::Facts> facts = folder_.facts(name);
    if (!facts) return true;
    visit(name, *facts);
    total += facts->size;
    Use use{count_of(facts->used), {}};
    name.copy(use.name.data(), use.name.size());
    if (end == room.end() && use < room.front()) std::pop_heap(room.begin(), end--);
    if (end != room.end()) {
      *end++ = use;
      std::push_heap(room.begin(), end);
    }
    return task_.heartbeat();
  });
  if (!whole) return std::nullopt;
  folder_.remove_dead_links([&] { return task_.heartbeat(); });
  record_.total = total.count();
  record_.next = record_.end = 0;
  std::sort_heap(room.begin(), end);
  return std::span(room.begin(), end);
}

void DiskCacheLedger::remove(const std::string& name) {
  record_.total -= std::min(record_.total, folder_.remove(name).value_or(Bytes()).count());
}

// One that has been used since it was listed is newer than all others on the list, and stays.
bool DiskCacheLedger::evict(const Use& use) {
  const std::string name(use.name.data(), strnlen(use.name.data(), use.name.size()));
  if (name.find_first_not_of("0123456789abcdef") != std::string::npos) return false;
  const std::optional<DiskCacheFolder::Facts> facts = folder_.facts(name);
  if (!facts || count_of(facts->used) != use.time) return false;
  const uint64_t before = record_.total;
  remove(name);
  return record_.total < before || !folder_.has(name);
}

void DiskCacheLedger::evict_listed(uint64_t most) {
  const Descriptor file = folder_.open_in_index(kOldestFile);
  expect_random_reads(file.number());
  Use use{};
  while (record_.total > most && record_.next < record_.end && task_.heartbeat()) {
    const auto offset = static_cast<off_t>(sizeof(use) * record_.next++);
    if (pread(file.number(), &use, sizeof(use), offset) != sizeof(use)) break;
    evict(use);
  }
  drop_cached_pages(file.number());
}

void DiskCacheLedger::keep_list(std::span<Use> oldest) {
  const size_t size = Bytes(oldest.size_bytes()).rounded_up(kDiskAlignment).count();
  std::ranges::fill(buffer_.first(size).subspan(oldest.size_bytes()), std::byte());
  if (UncachedFile(folder_.open_in_index(kOldestFile)).write(0, buffer_.first(size))) record_.end = oldest.size();
}

// A new list is used before it is written, which a full disk may prevent.
void DiskCacheLedger::make_room(Bytes size) {
  const uint64_t most = (limit() - size).count();
  if (record_.total > most) evict_listed(most);
  for (bool evicted = true; std::exchange(evicted, false) && record_.total > most;) {
    const std::optional<std::span<Use>> oldest = list([](const std::string&, const DiskCacheFolder::Facts&) {});
    if (!oldest) return;
    for (; record_.total > most && record_.next < oldest->size() && task_.heartbeat(); ++record_.next) {
      evicted |= evict((*oldest)[record_.next]);
    }
    if (record_.next < oldest->size()) keep_list(*oldest);
  }
}

}  // namespace plimsoll
