#include "server/loaded_models.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "server/failure.h"
#include "server/wording.h"

namespace plimsoll::server {
namespace {

constexpr std::chrono::milliseconds kTick(100);
constexpr Bytes kModelStack = MiB(1);  // what a plan counts for its caller

double seconds_since(std::chrono::steady_clock::time_point time) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - time).count();
}

}  // namespace

void add_counts(const Statistics& more, Statistics& total) {
  for (const auto count : {&Statistics::expert_demands, &Statistics::expert_hits, &Statistics::computed_tokens,
                           &Statistics::pauses, &Statistics::drafted, &Statistics::accepted}) {
    total.*count += more.*count;
  }
  total.read += more.read;
}

LoadedModels::LoadedModels(const ServerPlan& plan, const Host& host, const Settings& settings, Commons& commons,
                           const Log& log)
    : plan_(plan), host_(host), settings_(settings), commons_(commons), log_(log), ready_(!plan.is_single) {
  for (const ServedModel& served : plan.models)
    slots_.push_back({.served = served, .idle_seconds = settings.unload_seconds});
}

Status LoadedModels::run() {
  const auto has_stopped = [](const Slot& slot) {
    return slot.phase == Phase::kUnloaded || slot.phase == Phase::kEnded;
  };
  std::unique_lock lock(mutex_);
  if (plan_.is_single) start(slots_.front());
  while (!commons_.drain.begun() || !std::ranges::all_of(slots_, has_stopped)) {
    try {
      reap();
      if (!commons_.drain.begun()) load_for_waiters();
      unload_unwanted();
    } catch (const std::bad_alloc&) {
      log_.write("plimsoll: warning: the heap is full, so models wait to be loaded");
    }
    changed_.wait_for(lock, kTick);
  }
  return outcome_;
}

void LoadedModels::reap() {
  for (Slot& slot : slots_) {
    if (slot.phase != Phase::kEnded || slot.users > 0) continue;
    slot.thread.join();
    if (slot.loaded) add_counts(slot.loaded->dispatcher.statistics(), past_);
    slot.loaded.reset();
    slot.idle_seconds = settings_.unload_seconds;
    enter(slot, Phase::kUnloaded);
  }
}

// The oldest waiter has others give way. Younger ones pass it only into room that it does not need.
void LoadedModels::load_for_waiters() {
  std::vector<Slot*> awaited;
  Bytes free = plan_.room();
  for (Slot& slot : slots_) {
    if (slot.phase != Phase::kUnloaded) free -= slot.served.share;
    if (slot.phase == Phase::kUnloaded && !slot.waiters.empty()) awaited.push_back(&slot);
  }
  std::ranges::sort(awaited, {}, [](const Slot* slot) { return *slot->waiters.begin(); });
  bool is_blocked = false;
  for (Slot* slot : awaited) {
    const Bytes share = slot->served.share;
    if (share <= free) {
      free -= share;
      start(*slot);
    } else if (!std::exchange(is_blocked, true)) {
      free = std::min(free, free + choose_to_give_way(share - free) - share);
    }
  }
  if (!is_blocked) choose_to_give_way(Bytes());
}

// It spares what it can: first the busy, the latest used first, and last those that have begun to give way. Gives what
// the others will free.
Bytes LoadedModels::choose_to_give_way(Bytes needed) {
  std::vector<Slot*> order;
  Bytes freed;
  for (Slot& slot : slots_) {
    if (slot.phase == Phase::kUnloaded) continue;
    order.push_back(&slot);
    freed += slot.served.share;
  }
  std::ranges::sort(order, std::greater(), [](const Slot* slot) {
    return std::tuple(slot->phase < Phase::kUnloading, !slot->gives_way, slot->is_wanted(), slot->last_used);
  });
  for (Slot* slot : order) {
    slot->gives_way = freed - slot->served.share < needed;
    if (!slot->gives_way) freed -= slot->served.share;
  }
  return freed;
}

void LoadedModels::unload_unwanted() {
  for (Slot& slot : slots_) {
    if (slot.phase != Phase::kLoaded) continue;
    // Only clients that are slow to read may be left.
    if (slot.gives_way && slot.users > 0 && slot.loaded->dispatcher.is_idle()) commons_.replies.reclaim();
    const bool has_expired = slot.idle_seconds && seconds_since(slot.last_used) >= *slot.idle_seconds;
    if (slot.is_wanted() || !(slot.gives_way || has_expired)) continue;
    log_.write(
        fmt::format("unloading {}, {}", slot.served.file.name, slot.gives_way ? "to make room" : "which is idle"));
    slot.phase = Phase::kUnloading;
    slot.loaded->dispatcher.close();
  }
}

void LoadedModels::start(Slot& slot) {
  const auto work = [this, &slot] {
    const Status status = load_and_serve(slot);
    const std::lock_guard lock(mutex_);
    if (!status.ok()) fail(slot, status.error());
    enter(slot, Phase::kEnded);
  };
  Result<Thread> thread = Thread::start({"to run a model", kModelStack}, work);
  if (!thread.ok()) return fail(slot, thread.error());
  slot.thread = *std::move(thread);
  slot.gives_way = false;
  enter(slot, Phase::kOpening);
}

// The server outlives a model that cannot be loaded, unless it has just started with that one.
void LoadedModels::fail(Slot& slot, const Error& error) {
  if (!ready_ || slot.loaded) {
    if (outcome_.ok()) outcome_ = error;
    commons_.drain.end_now();
  }
  ++slot.failures;
  slot.failure = error.kind == ErrorKind::kCancelled
                     ? shutting_down()
                     : failed("{} cannot be loaded: {}", slot.served.file.name, error.message);
  slot.waiters.clear();
}

// Reading headers may take all of a share from the heap, since no weight is there yet.
void LoadedModels::enter(Slot& slot, Phase phase) {
  slot.phase = phase;
  Bytes heap = plan_.own_heap;
  for (const Slot& each : slots_) {
    if (each.phase != Phase::kUnloaded) heap += each.phase == Phase::kOpening ? each.served.share : each.served.heap;
  }
  host_.limit_heap(heap);
  changed_.notify_all();
}

Status LoadedModels::load_and_serve(Slot& slot) try {
  const ServedModel& served = slot.served;
  const Stopwatch stopwatch;
  std::unique_lock lock(mutex_);  // start() has finished
  lock.unlock();
  TRY_ASSIGN(const Model model, host_.open(served));
  lock.lock();
  enter(slot, Phase::kLoading);
  lock.unlock();
  Result<Engine> engine = host_.load(model, served.plan, [&](Bytes, Bytes) { return !commons_.drain.begun(); });
  if (ready_ && !engine.ok() && engine.error().kind == ErrorKind::kBadUsage)
    return failed("it has changed since the server started; start the server again");
  TRY(engine);
  engine->on_warning([this](std::string_view message) {
    host_.warn ? host_.warn(message) : log_.write("plimsoll: warning: " + in_flags(message));
  });
  std::unique_ptr<LoadedModel> loaded(new LoadedModel{served, model,
                                                      Limits(served.context(), plan_.parallel, served.details.embeds),
                                                      host_.sampling(model), Dispatcher(commons_)});
  Dispatcher& dispatcher = loaded->dispatcher;
  ready_ ? log_.write(fmt::format("loaded {} in {:.1f} s", served.file.name, stopwatch.seconds()))
         : host_.on_ready(served);
  lock.lock();
  slot.loaded = std::move(loaded);
  slot.admits_up_to = tickets_;
  slot.last_used = Clock::now();
  enter(slot, Phase::kLoaded);
  ready_ = true;
  lock.unlock();
  return dispatcher.run(*engine);
} catch (const std::bad_alloc&) {
  return does_not_fit("it needed more heap than the plan has");
}

Result<LoadedModels::Lease> LoadedModels::acquire(size_t model, FunctionRef<bool()> gives_up) {
  Slot& slot = slots_[model];
  std::unique_lock lock(mutex_);
  const uint64_t ticket = ++tickets_, failures = slot.failures;
  slot.waiters.insert(ticket);
  const auto may_enter = [&] {
    return slot.phase == Phase::kLoaded && (!slot.gives_way || ticket <= slot.admits_up_to);
  };
  if (!may_enter()) changed_.notify_all();
  while (!may_enter() && slot.failures == failures && !commons_.drain.begun() && !gives_up())
    changed_.wait_for(lock, kTick);
  slot.waiters.erase(ticket);
  if (!may_enter()) return slot.failures == failures ? shutting_down() : slot.failure;
  ++slot.users;
  LoadedModel* loaded = slot.loaded.get();
  lock.unlock();
  return Lease(loaded, [this, &slot](LoadedModel*) {
    const std::lock_guard leaving(mutex_);
    slot.last_used = Clock::now();
    if (--slot.users == 0) changed_.notify_all();
  });
}

void LoadedModels::keep_for(size_t model, double seconds) {
  const std::lock_guard lock(mutex_);
  if (slots_[model].phase == Phase::kLoaded)
    slots_[model].idle_seconds = seconds < 0 ? std::nullopt : std::optional(seconds);
  changed_.notify_all();
}

Status LoadedModels::check_unchanged() const {
  const std::lock_guard lock(mutex_);
  for (const Slot& slot : slots_) {
    if (slot.loaded) TRY(slot.loaded->model.check_unchanged());
  }
  return {};
}

std::vector<ModelState> LoadedModels::states() const {
  const std::lock_guard lock(mutex_);
  std::vector<ModelState> states;
  for (const Slot& slot : slots_) {
    ModelState& state =
        states.emplace_back(slot.phase == Phase::kOpening || slot.phase == Phase::kLoading, slot.loaded != nullptr);
    if (slot.loaded) state.engine = slot.loaded->dispatcher.statistics();
    if (slot.idle_seconds)
      state.seconds_left = *slot.idle_seconds - (slot.users > 0 ? 0 : seconds_since(slot.last_used));
  }
  return states;
}

Statistics LoadedModels::past() const {
  const std::lock_guard lock(mutex_);
  return past_;
}

}  // namespace plimsoll::server
