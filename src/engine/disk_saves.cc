#include "engine/disk_saves.h"

#include <algorithm>
#include <cstring>

#include "store/disk_cache_index.h"

namespace plimsoll {

class DiskSaves::Task final : public CacheTask {
 public:
  explicit Task(std::shared_ptr<DiskCache> cache) : cache_(std::move(cache)) {}

  std::vector<Token> tokens;
  DiskCache::Prefix prefix;
  Status status;  // once it has finished

 private:
  bool advance(std::span<std::byte> buffer) override {
    status = cache_->save(cache_->chain(tokens), prefix, {*this, buffer});
    return false;
  }

  std::shared_ptr<DiskCache> cache_;
};

DiskSaves::DiskSaves(std::shared_ptr<DiskCache> cache, std::unique_ptr<CacheThread> writer, DiskCacheMemory limits,
                     const Duration& timeout)
    : cache_(std::move(cache)), writer_(std::move(writer)), limits_(limits), timeout_(timeout) {
  writer_->add(saves_.emplace_back(std::make_shared<Task>(cache_)).task);
}

DiskSaves::~DiskSaves() {
  flush();
  drop_all();
}

void DiskSaves::add(const PageTable& context, LastPage last_page, const SavedLogits& logits,
                    std::span<const uint32_t> boundaries) {
  if (context.rows() == 0 || !context.fetch().ok()) return;
  collect();
  const auto is_full = [&] {
    uint64_t tokens = context.rows();
    for (const Save& save : saves_) tokens += save.task->tokens.size();
    return saves_.size() == DiskCacheMemory::kMostSaves || tokens > limits_.most_saved_tokens();
  };
  // The first is being written, and a later turn of the second may be in the queue too.
  while (saves_.size() > 1 && is_full()) drop(std::next(saves_.begin()));

  Save save{std::make_shared<Task>(cache_)};
  Task& task = *save.task;
  task.tokens.resize(context.rows());
  for (uint32_t row = 0; row < context.rows(); ++row) task.tokens[row] = context.token(row);
  const uint32_t rows = last_page == LastPage::kIncluded ? context.rows() : context.rows() / kPageRows * kPageRows;
  save.held.push_back(context.share(rows, Holder::kDisk));
  task.prefix.pages.assign(save.held[0].pages().begin(), save.held[0].pages().end());
  task.prefix.boundaries.assign(boundaries.begin(), boundaries.end());
  task.prefix.state = DiskCache::state_of(context);
  if (!task.prefix.state.empty()) save.held.push_back(context.share_state(Holder::kDisk));
  const auto copies = std::ranges::count_if(saves_, [](const Save& other) { return other.logits.data() != nullptr; });
  if (logits.present() && copies < limits_.most_logits()) {
    if (Result<Mapping> copy = Mapping::create(logits.memory.size()); copy.ok()) save.logits = *std::move(copy);
    task.prefix.logits = save.logits.bytes();
    std::ranges::copy(logits.memory.bytes().first(task.prefix.logits.size()), task.prefix.logits.begin());
  }
  if (rows == 0 && task.prefix.state.empty() && task.prefix.logits.empty()) return;
  writer_->add(saves_.emplace_back(std::move(save)).task);
}

void DiskSaves::collect() {
  for (; !saves_.empty() && saves_.front().task->finished(); saves_.pop_front()) {
    const Status& status = saves_.front().task->status;
    if (!status.ok() && !failure_) failure_ = status.error().message;
  }
}

void DiskSaves::drop(std::list<Save>::iterator save) {
  writer_->remove(*save->task);
  saves_.erase(save);
  note_too_slow();
}

bool DiskSaves::drop_one() {
  const size_t before = saves_.size();
  collect();
  if (saves_.size() < before) return true;
  const auto save = std::ranges::find_if(saves_, [](const Save& one) { return !one.held.empty(); });
  if (save == saves_.end()) return false;
  drop(save);
  return true;
}

void DiskSaves::drop_all() {
  for (; !saves_.empty(); saves_.pop_back()) writer_->remove(*saves_.back().task);
}

void DiskSaves::note_too_slow() {
  if (failure_) return;
  failure_ = cache_->path() + (cache_->locked_out() ? " is locked by another process" : " is written too slowly");
}

bool DiskSaves::will_finish_soon() const {
  return !empty() && CacheTask::Clock::now() - saves_.front().added < timeout_ &&
         writer_->since_heartbeat() < timeout_ && !cache_->locked_out();
}

bool DiskSaves::has_more_than(uint32_t rows, std::span<const Token> tokens) const {
  return std::ranges::any_of(saves_, [&](const Save& save) { return common_tokens(save.task->tokens, tokens) > rows; });
}

void DiskSaves::flush() {
  constexpr std::chrono::milliseconds kPause(10);
  const auto has_prefixes = [&] {
    return std::ranges::any_of(saves_, [](const Save& save) { return !save.held.empty(); });
  };
  // Bringing the folder up to date can be left to the process that has its lock.
  while (!empty() && writer_->since_heartbeat() < timeout_ && (has_prefixes() || !cache_->locked_out())) {
    wait(kPause);
    collect();
  }
  if (has_prefixes()) note_too_slow();
}

}  // namespace plimsoll
