// Loads the models that requests ask for, and unloads others to make room for them, or when they are idle.
#pragma once

#include <set>

#include "server/dispatcher.h"
#include "server/host.h"
#include "server/settings.h"

namespace plimsoll::server {

struct LoadedModel {
  const ServedModel& served;
  Model model;
  Limits limits;
  Sampling sampling;
  Dispatcher dispatcher;
};

struct ModelState {
  bool is_loading = false, is_loaded = false;
  Statistics engine;
  std::optional<double> seconds_left;  // until it is unloaded, if it stays idle
};

class LoadedModels {
 public:
  // The model stays loaded while this lives.
  using Lease = std::shared_ptr<LoadedModel>;

  LoadedModels(const ServerPlan& plan, const Host& host, const Settings& settings, Commons& commons, const Log& log);

  // Returns when the server has drained, or has failed.
  Status run();

  // The rest are for any thread. A model that must make room takes no new request, and finishes those that it has. All
  // that wait for a model are let in once it is loaded, so none waits for ever.
  Result<Lease> acquire(size_t model, FunctionRef<bool()> gives_up);
  // In place of the settings' time, until it is next unloaded. Below zero is for ever.
  void keep_for(size_t model, double seconds);
  // False while a single model loads at the start.
  bool is_ready() const { return ready_; }
  Status check_unchanged() const;
  std::vector<ModelState> states() const;
  // The counts of engines that have been unloaded.
  Statistics past() const;

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase : uint8_t { kUnloaded, kOpening, kLoading, kLoaded, kUnloading, kEnded };

  struct Slot {
    const ServedModel& served;
    Phase phase = Phase::kUnloaded;
    std::set<uint64_t> waiters;  // their tickets
    uint64_t admits_up_to = 0;   // even while it gives way
    uint32_t users = 0;
    bool gives_way = false;
    Clock::time_point last_used;
    std::optional<double> idle_seconds;
    uint64_t failures = 0;
    Error failure;
    std::unique_ptr<LoadedModel> loaded;
    Thread thread;

    bool is_wanted() const {
      return users > 0 || (!waiters.empty() && (!gives_way || *waiters.begin() <= admits_up_to));
    }
  };

  // These hold the lock.
  void reap();
  void load_for_waiters();
  Bytes choose_to_give_way(Bytes needed);
  void unload_unwanted();
  void start(Slot& slot);
  void fail(Slot& slot, const Error& error);
  void enter(Slot& slot, Phase phase);

  // On the model's own thread.
  Status load_and_serve(Slot& slot);

  const ServerPlan& plan_;
  const Host& host_;
  const Settings& settings_;
  Commons& commons_;
  const Log& log_;
  std::atomic<bool> ready_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t tickets_ = 0;
  Statistics past_;
  Status outcome_;
  std::vector<Slot> slots_;  // last, so that their threads end first
};

void add_counts(const Statistics& more, Statistics& total);

}  // namespace plimsoll::server
