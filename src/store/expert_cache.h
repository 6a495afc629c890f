#pragma once

#include <span>
#include <vector>

#include "base/mapping.h"
#include "base/thread_pool.h"
#include "store/expert_usage.h"
#include "store/resident_weights.h"

namespace plimsoll {

// A model's routed experts.
struct ExpertSet {
  std::vector<std::span<const StoredMlp>> layers;  // empty for a layer that has none
  uint32_t used_per_token = 0;
  uint32_t kept = 0;          // this many of the most used are never evicted, shared between the sizes by their numbers
  uint32_t trunk_layers = 0;  // those that every step visits in order
  // In a model with a loop: for each layer, the first with the same experts. Only that one lists them.
  std::vector<uint32_t> owners;

  uint32_t owner_of(uint32_t layer) const { return owners.empty() ? layer : owners[layer]; }
  std::span<const StoredMlp> used_by(uint32_t layer) const { return layers[owner_of(layer)]; }
};

struct ExpertDemand {
  uint32_t expert;
  float weight;  // the sum of ExpertUsage::weight_after() over the tokens that chose it
};

struct ReadyExpert {
  uint32_t expert;
  MlpView weights;
};

struct ExpertCounters {
  uint64_t demands = 0;
  uint64_t hits = 0;  // demands that took no read, not even one started ahead
  Bytes read;
};

// Holds as many experts as its budget allows, and reads the others while the caller computes.
//
// Slots come in one size per distinct expert size. Each slot is its own mapping, so the cache can give any of them
// back, and nothing fragments. Only resize() changes how much memory it holds.
class ExpertCache final : private DiskDispatcher::Reader {
 public:
  static constexpr size_t kWaveExperts = 8;

  // One token's experts for one layer in each size, with the kept ones; and every expert.
  static Bytes floor_bytes(const ExpertSet& set);
  static Bytes full_bytes(const ExpertSet& set);
  static Bytes heap_bytes(const ExpertSet& set);

  // The threads, if given, make new slots resident.
  ExpertCache(ExpertSet set, DiskDispatcher& disk, ThreadPool* threads = nullptr);
  ExpertCache(const ExpertCache&) = delete;
  ExpertCache& operator=(const ExpertCache&) = delete;
  ~ExpertCache();

  // Between steps. `budget` is at least floor_bytes().
  Status resize(Bytes budget);
  // Reads experts, from the first layer on, while there are free slots.
  Status fill(ReadProgress progress);
  // Has the threads make every free slot resident, which the first prompt would otherwise wait for.
  Status touch(ReadProgress progress);

  void begin_step(uint32_t tokens);
  // Starts on a layer's experts, each named once. The disk's next poll starts reading them, and next_wave() hands them
  // out as they become ready.
  void demand(uint32_t layer, std::span<const ExpertDemand> demands);
  // Experts that the next demand() will probably name, likeliest first. They are read when no demand is waiting.
  void foresee(uint32_t layer, std::span<const uint32_t> experts);
  // If the step is so long that it will use nearly every expert of the next routed layer, foresees them all.
  void foresee_all_after(uint32_t layer);
  // Releases the last wave and waits for another; an empty one ends the layer. `in_order` keeps that of the demands.
  Result<std::span<const ReadyExpert>> next_wave(bool in_order = false);
  // Waits for the disk and releases everything, also after an error or a cancellation.
  Status end_step();

  bool holds(uint32_t layer, uint32_t expert) const { return entries_[id_of(layer, expert)].slot.data() != nullptr; }
  bool holds_all() const;
  Bytes bytes() const;
  size_t pinned() const;
  const ExpertCounters& counters() const { return counters_; }

 private:
  struct Entry {
    Mapping slot;  // empty if the expert is not cached
    const StoredMlp* stored = nullptr;
    uint32_t expert = 0;
    uint32_t size_class = 0;
    uint8_t reads_left = 0;
    bool pinned = false;
    bool kept = false;
    bool read_failed = false;
    bool read_ahead = false;  // and not demanded since
  };

  struct SizeClass {
    Bytes slot_bytes;
    uint32_t experts = 0;
    uint32_t floor = 0;  // with the kept ones
    uint32_t kept = 0;
    std::vector<Mapping> free;
    std::vector<uint32_t> members;  // only if some are kept
    std::vector<uint32_t> holders;  // the entries that have a slot

    size_t slots() const { return free.size() + holders.size(); }
  };

  static std::vector<SizeClass> size_classes(const ExpertSet& set);
  uint32_t id_of(uint32_t layer, uint32_t expert) const { return first_of_layer_[set_.owner_of(layer)] + expert; }
  std::vector<size_t> share_out(Bytes budget) const;
  bool add_foreseen(uint32_t id);
  void free_slot_for_first();
  bool evict_one(SizeClass& size_class);
  void release_slot(uint32_t id);
  bool start_read(uint32_t id);
  void start_reads() override;
  void finish_read(uint32_t id, const Status& status) override;
  void unpin(std::vector<uint32_t>& ids);

  ExpertSet set_;
  DiskDispatcher& disk_;
  ThreadPool* threads_;
  std::vector<SizeClass> classes_;
  std::vector<uint32_t> first_of_layer_;
  std::vector<Entry> entries_;
  ExpertUsage usage_;
  ExpertCounters counters_;
  Bytes budget_;
  uint32_t step_tokens_ = 1;

  // All reserved at the start, so that a step never allocates. Entries in the first three are pinned.
  std::vector<uint32_t> demanded_, foreseen_, wave_ids_;
  std::vector<ReadyExpert> wave_;
  std::vector<Read> unsubmitted_;
  uint32_t reads_in_flight_ = 0;
  bool has_untouched_slots_ = false;
  bool took_new_slots_ = false;  // for the unsubmitted reads
  Status error_;
};

}  // namespace plimsoll
