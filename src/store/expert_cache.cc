#include "store/expert_cache.h"

#include <algorithm>
#include <utility>

#include "store/expert_slot.h"
#include "store/fault_in.h"

namespace plimsoll {
namespace {

size_t expert_count(const ExpertSet& set) {
  size_t count = 0;
  for (const auto& layer : set.layers) count += layer.size();
  return count;
}

std::vector<uint32_t> experts_by_layer(const ExpertSet& set) {
  std::vector<uint32_t> counts;
  counts.reserve(set.layers.size());
  for (const auto& layer : set.layers) counts.push_back(static_cast<uint32_t>(layer.size()));
  return counts;
}

}  // namespace

std::vector<ExpertCache::SizeClass> ExpertCache::size_classes(const ExpertSet& set) {
  std::vector<SizeClass> classes;
  for (const auto& layer : set.layers) {
    if (layer.empty()) continue;
    const Bytes slot_bytes = slot_bytes_of(layer.front());
    auto found = std::ranges::find(classes, slot_bytes, &SizeClass::slot_bytes);
    if (found == classes.end()) found = classes.insert(found, {.slot_bytes = slot_bytes});
    found->experts += static_cast<uint32_t>(layer.size());
  }
  uint64_t experts_left = expert_count(set), kept_left = std::min<uint64_t>(set.kept, experts_left);
  for (SizeClass& size_class : classes) {
    size_class.kept = static_cast<uint32_t>(kept_left * size_class.experts / experts_left);
    size_class.floor = std::min(size_class.experts, size_class.kept + set.used_per_token);
    kept_left -= size_class.kept;
    experts_left -= size_class.experts;
  }
  return classes;
}

Bytes ExpertCache::floor_bytes(const ExpertSet& set) {
  Bytes total;
  for (const SizeClass& size_class : size_classes(set)) total += size_class.slot_bytes * size_class.floor;
  return total;
}

Bytes ExpertCache::full_bytes(const ExpertSet& set) {
  Bytes total;
  for (const SizeClass& size_class : size_classes(set)) total += size_class.slot_bytes * size_class.experts;
  return total;
}

Bytes ExpertCache::heap_bytes(const ExpertSet& set) {
  return Bytes(sizeof(Entry) + sizeof(Mapping) + 4 * sizeof(uint32_t) + ExpertUsage::kBytesPerExpert) *
         expert_count(set);
}

ExpertCache::ExpertCache(ExpertSet set, DiskDispatcher& disk, ThreadPool* threads)
    : set_(std::move(set)),
      disk_(disk),
      threads_(threads),
      classes_(size_classes(set_)),
      usage_(experts_by_layer(set_)) {
  entries_.reserve(expert_count(set_));
  size_t widest_layer = 0;
  for (const auto& layer : set_.layers) {
    first_of_layer_.push_back(static_cast<uint32_t>(entries_.size()));
    widest_layer = std::max(widest_layer, layer.size());
    for (uint32_t expert = 0; expert < layer.size(); ++expert) {
      const auto size_class = std::ranges::find(classes_, slot_bytes_of(layer[expert]), &SizeClass::slot_bytes);
      CHECK(size_class != classes_.end());
      if (size_class->kept > 0) size_class->members.push_back(static_cast<uint32_t>(entries_.size()));
      entries_.push_back({.stored = &layer[expert],
                          .expert = expert,
                          .size_class = static_cast<uint32_t>(size_class - classes_.begin())});
    }
  }
  for (SizeClass& size_class : classes_) {
    size_class.free.reserve(size_class.experts);
    size_class.holders.reserve(size_class.experts);
  }
  demanded_.reserve(widest_layer);
  foreseen_.reserve(widest_layer);
  wave_ids_.reserve(kWaveExperts);
  wave_.reserve(kWaveExperts);
  unsubmitted_.reserve(Disk::kDepth);
  disk_.add(*this);
}

ExpertCache::~ExpertCache() {
  CHECK(reads_in_flight_ == 0);
  disk_.remove(*this);
}

// Every layer is visited once a token, so each size gets the same fraction of its experts cached.
std::vector<size_t> ExpertCache::share_out(Bytes budget) const {
  const Bytes floor = floor_bytes(set_), beyond_floor = full_bytes(set_) - floor;
  CHECK(budget >= floor);
  Bytes spare = std::min(budget - floor, beyond_floor);
  const Bytes offered = spare;
  std::vector<size_t> slots;
  for (const SizeClass& size_class : classes_) {
    const __uint128_t wanted = size_class.experts - size_class.floor;
    const auto extra = static_cast<size_t>(wanted == 0 ? 0 : wanted * offered.count() / beyond_floor.count());
    slots.push_back(size_class.floor + extra);
    spare -= size_class.slot_bytes * extra;
  }
  for (size_t i = 0; i < classes_.size(); ++i) {
    if (slots[i] == classes_[i].experts || spare < classes_[i].slot_bytes) continue;
    ++slots[i];
    spare -= classes_[i].slot_bytes;
  }
  return slots;
}

Status ExpertCache::resize(Bytes budget) {
  if (budget == budget_) return {};
  budget_ = Bytes();
  const std::vector<size_t> slots = share_out(budget);
  for (size_t i = 0; i < classes_.size(); ++i) {
    while (classes_[i].slots() > slots[i]) {
      if (classes_[i].free.empty()) evict_one(classes_[i]);
      CHECK(!classes_[i].free.empty());  // between steps only kept experts are pinned, and the floor holds those
      classes_[i].free.pop_back();
    }
  }
  for (size_t i = 0; i < classes_.size(); ++i) {
    SizeClass& size_class = classes_[i];
    // Mapped as one run, so that huge pages can span slots.
    TRY_ASSIGN(Mapping run, Mapping::create(size_class.slot_bytes * (slots[i] - size_class.slots())));
    has_untouched_slots_ |= size_class.slots() < slots[i];
    while (size_class.slots() < slots[i]) size_class.free.push_back(run.split_off(size_class.slot_bytes));
  }
  budget_ = budget;
  return {};
}

Status ExpertCache::fill(ReadProgress progress) {
  const auto fill_layer = [&](uint32_t layer) -> Status {
    std::vector<ExpertDemand> demands;
    for (uint32_t expert = 0; expert < set_.layers[layer].size(); ++expert) {
      if (demands.size() == classes_[entries_[id_of(layer, expert)].size_class].free.size()) break;
      demands.push_back({expert, 0});
    }
    demand(layer, demands);
    while (true) {
      TRY_ASSIGN(const auto wave, next_wave());
      if (wave.empty()) return {};
      if (!progress(slot_bytes_of(set_.layers[layer].front()) * wave.size())) return cancelled();
    }
  };
  Status status;
  for (uint32_t layer = 0; layer < set_.layers.size() && status.ok(); ++layer) status = fill_layer(layer);
  const Status ended = end_step();
  counters_.demands = counters_.hits = 0;
  return status.ok() ? ended : status;
}

Status ExpertCache::touch(ReadProgress progress) {
  constexpr size_t kSlotsAtOnce = Disk::kDepth;
  for (const SizeClass& size_class : classes_) {
    for (size_t first = 0; first < size_class.free.size(); first += kSlotsAtOnce) {
      for (const Mapping& slot :
           std::span(size_class.free).subspan(first).first(std::min(kSlotsAtOnce, size_class.free.size() - first)))
        unsubmitted_.push_back({.size = slot.size().count(), .destination = slot.data()});
      fault_in(*threads_, unsubmitted_);
      const Bytes touched = size_class.slot_bytes * unsubmitted_.size();
      unsubmitted_.clear();
      if (!progress(touched)) return cancelled();
    }
  }
  has_untouched_slots_ = false;
  return {};
}

void ExpertCache::begin_step(uint32_t tokens) {
  step_tokens_ = tokens;
  for (SizeClass& size_class : classes_) {
    std::vector<uint32_t>& members = size_class.members;
    std::ranges::nth_element(members, members.begin() + size_class.kept, std::greater(),
                             [&](uint32_t id) { return usage_.lifetime_uses(id); });
    for (size_t rank = 0; rank < members.size(); ++rank) entries_[members[rank]].kept = rank < size_class.kept;
  }
}

void ExpertCache::demand(uint32_t layer, std::span<const ExpertDemand> demands) {
  CHECK(demanded_.empty());
  unpin(foreseen_);
  usage_.begin_layer(set_.owner_of(layer), step_tokens_);
  for (const ExpertDemand& demand : demands) {
    const uint32_t id = id_of(layer, demand.expert);
    Entry& entry = entries_[id];
    usage_.add(id, demand.weight);
    ++counters_.demands;
    counters_.hits += entry.slot.data() != nullptr && !entry.read_ahead;
    entry.read_ahead = false;
    entry.pinned = true;
    demanded_.push_back(id);
  }
}

// A quarter of a size's slots stay unpinned, so that demands can always get one.
bool ExpertCache::add_foreseen(uint32_t id) {
  const SizeClass& size_class = classes_[entries_[id].size_class];
  if (4 * (foreseen_.size() + 1) > 3 * (size_class.slots() - size_class.kept)) return false;
  entries_[id].pinned = true;
  foreseen_.push_back(id);
  return true;
}

void ExpertCache::foresee(uint32_t layer, std::span<const uint32_t> experts) {
  for (const uint32_t expert : experts) {
    if (!entries_[id_of(layer, expert)].pinned && !add_foreseen(id_of(layer, expert))) break;
  }
}

void ExpertCache::foresee_all_after(uint32_t layer) {
  constexpr uint64_t kRoutesPerExpert = 16;
  CHECK(foreseen_.empty());
  do {
    ++layer;
  } while (layer < set_.trunk_layers && set_.used_by(layer).empty());
  if (layer >= set_.trunk_layers || holds_all()) return;
  const auto count = static_cast<uint32_t>(set_.used_by(layer).size());
  if (uint64_t{step_tokens_} * set_.used_per_token < kRoutesPerExpert * count) return;
  for (uint32_t expert = 0; expert < count; ++expert) {
    if (!add_foreseen(id_of(layer, expert))) break;
  }
  start_reads();
}

Result<std::span<const ReadyExpert>> ExpertCache::next_wave(bool in_order) {
  unpin(wave_ids_);
  wave_.clear();
  disk_.collect();
  // In order, a wave takes long, and the disk needs slots to read into meanwhile.
  const size_t slots = demanded_.empty() ? 0 : classes_[entries_[demanded_.front()].size_class].slots();
  const size_t most = in_order ? std::clamp<size_t>(slots / 4, 1, kWaveExperts) : kWaveExperts;
  while (true) {
    TRY(std::exchange(error_, {}));
    bool passed_over = false;
    std::erase_if(demanded_, [&](uint32_t id) {
      const Entry& entry = entries_[id];
      const bool waits = wave_.size() == most || entry.slot.data() == nullptr || entry.reads_left > 0;
      passed_over = passed_over || waits;
      if (in_order ? passed_over : waits) return false;
      wave_.push_back({entry.expert, view_in_slot(*entry.stored, entry.slot)});
      wave_ids_.push_back(id);
      return true;
    });
    if (!wave_.empty() || demanded_.empty()) return std::span<const ReadyExpert>(wave_);
    if (in_order && reads_in_flight_ == 0) free_slot_for_first();
    disk_.wait();
  }
}

// Experts whose turn comes later may hold every slot.
void ExpertCache::free_slot_for_first() {
  const SizeClass& size_class = classes_[entries_[demanded_.front()].size_class];
  const auto evictable = [&](uint32_t id) { return !entries_[id].pinned && !entries_[id].kept; };
  if (size_class.free.empty() && std::ranges::none_of(size_class.holders, evictable)) {
    const auto last = std::find_if(demanded_.rbegin(), demanded_.rend(), [&](uint32_t id) {
      return entries_[id].slot.data() != nullptr && !entries_[id].kept;
    });
    CHECK(last != demanded_.rend());
    release_slot(*last);
  }
  start_reads();
}

Status ExpertCache::end_step() {
  unpin(demanded_);
  unpin(foreseen_);
  unpin(wave_ids_);
  while (reads_in_flight_ > 0) disk_.wait();
  return std::exchange(error_, {});
}

bool ExpertCache::holds_all() const {
  return std::ranges::all_of(classes_, [](const SizeClass& each) { return each.holders.size() == each.experts; });
}

Bytes ExpertCache::bytes() const {
  Bytes total;
  for (const SizeClass& size_class : classes_) total += size_class.slot_bytes * size_class.slots();
  return total;
}

size_t ExpertCache::pinned() const { return static_cast<size_t>(std::ranges::count(entries_, true, &Entry::pinned)); }

bool ExpertCache::evict_one(SizeClass& size_class) {
  const uint32_t* victim = nullptr;
  for (const uint32_t& id : size_class.holders) {
    if (victim != nullptr && usage_.worth(id) >= usage_.worth(*victim)) continue;
    if (!entries_[id].pinned && !entries_[id].kept && entries_[id].reads_left == 0) victim = &id;
  }
  if (victim != nullptr) release_slot(*victim);
  return victim != nullptr;
}

void ExpertCache::release_slot(uint32_t id) {
  Entry& entry = entries_[id];
  SizeClass& size_class = classes_[entry.size_class];
  size_class.free.push_back(std::move(entry.slot));
  *std::ranges::find(size_class.holders, id) = size_class.holders.back();
  size_class.holders.pop_back();
  entry.read_ahead = entry.read_failed = false;
}

bool ExpertCache::start_read(uint32_t id) {
  Entry& entry = entries_[id];
  SizeClass& size_class = classes_[entry.size_class];
  if (unsubmitted_.size() + read_count(*entry.stored) > disk_.room()) return false;
  took_new_slots_ |= has_untouched_slots_ && !size_class.free.empty();
  if (size_class.free.empty() && !evict_one(size_class)) return false;
  entry.slot = std::move(size_class.free.back());
  size_class.free.pop_back();
  size_class.holders.push_back(id);

  counters_.read += add_slot_reads(*entry.stored, entry.slot, id, unsubmitted_);
  entry.reads_left = read_count(*entry.stored);
  reads_in_flight_ += entry.reads_left;
  return true;
}

void ExpertCache::start_reads() {
  const auto start_missing = [&](const std::vector<uint32_t>& ids, bool ahead) {
    return std::ranges::all_of(ids, [&](uint32_t id) {
      if (entries_[id].slot.data() != nullptr) return true;
      if (!start_read(id)) return false;
      entries_[id].read_ahead = ahead;
      return true;
    });
  };
  if (error_.ok() && start_missing(demanded_, false)) start_missing(foreseen_, true);
  if (std::exchange(took_new_slots_, false) && threads_ != nullptr) fault_in(*threads_, unsubmitted_);
  disk_.submit(*this, unsubmitted_);
  unsubmitted_.clear();
}

void ExpertCache::finish_read(uint32_t id, const Status& status) {
  Entry& entry = entries_[id];
  --reads_in_flight_;
  if (!status.ok()) {
    entry.read_failed = true;
    // A guess that fails costs nobody their answer. If it is demanded after all, it is read again.
    if (error_.ok() && !entry.read_ahead) error_ = status;
  }
  if (--entry.reads_left == 0 && entry.read_failed) release_slot(id);
}

void ExpertCache::unpin(std::vector<uint32_t>& ids) {
  for (const uint32_t id : ids) entries_[id].pinned = false;
  ids.clear();
}

}  // namespace plimsoll
