#include "engine/disk_fetch.h"

#include <algorithm>

namespace plimsoll {

using Attachment = DiskCache::Attachment;

// Finds the most rows, above `least` and up to `most`, from which a request can go on.
class DiskFetch::Lookup final : public CacheTask {
 public:
  std::shared_ptr<DiskCache> cache;
  std::shared_ptr<const std::vector<Token>> tokens;
  bool stateful = false;
  uint32_t least = 0, most = 0;

  DiskCache::Chain chain;
  DiskCache::Match match;
  uint32_t rows = 0;

 private:
  bool advance(std::span<std::byte>) override {
    chain = cache->chain(*tokens);
    match = cache->find(chain, *this);
    uint32_t found = std::min(match.rows, most);
    if (found == tokens->size() && !cache->has_attachment(Attachment::kLogits, chain, found)) --found;
    // A look at the folder for each token that it gives up is nothing beside computing that token.
    while (stateful && found > least && heartbeat() && !cache->has_state(chain, found)) --found;
    rows = found;
    return false;
  }
};

// One entry at a time, so that no other request's lookup waits behind a long prefix.
class DiskFetch::Reading final : public CacheTask {
 public:
  std::shared_ptr<const Lookup> lookup;
  std::vector<std::byte*> pages;
  DiskCache::State state;
  std::span<std::byte> logits;

  std::atomic<size_t> valid_pages = 0;
  std::atomic<bool> complete = false;

 private:
  bool advance(std::span<std::byte> buffer) override {
    DiskCache& cache = *lookup->cache;
    if (const size_t page = valid_pages; page < pages.size()) {
      if (!cache.read_page(lookup->chain, lookup->match, page, pages[page], {*this, buffer})) return false;
      ++valid_pages;
      return true;
    }
    complete = cache.read_state(lookup->chain, lookup->rows, state, {*this, buffer}) &&
               (logits.empty() ||
                cache.read_attachment(Attachment::kLogits, lookup->chain, lookup->rows, logits, {*this, buffer}));
    return false;
  }
};

DiskFetch::DiskFetch(DiskReader& reader, const DiskSaves& saves, std::span<const Token> tokens)
    : reader_(reader), saves_(saves), tokens_(std::make_shared<std::vector<Token>>(tokens.begin(), tokens.end())) {}

DiskFetch::~DiskFetch() {
  if (lookup_) reader_.thread->remove(*lookup_);
  if (reading_) reader_.thread->remove(*reading_);
  let_go_of_logits();
}

bool DiskFetch::is_fresh() const { return CacheTask::Clock::now() - began_ < std::chrono::milliseconds(20); }

bool DiskFetch::advance(PageTable& known, MemoryPool& memory) {
  if (reading_) return (reading_->finished() || reader_.hangs()) && finish_reading(known);
  if (lookup_ && lookup_->finished()) return lookup_->rows <= known.rows() || !start_reading(known, memory);
  if (reader_.hangs()) return true;
  // What memory lacks may be on its way to the disk. One token is quicker to compute.
  if (!lookup_ && !(saves_.will_finish_soon() && saves_.has_more_than(known.rows() + 1, *tokens_))) {
    stateful_ = memory.pages().stateful();
    look_up(known.rows(), static_cast<uint32_t>(tokens_->size()));
  }
  return false;
}

void DiskFetch::look_up(uint32_t least, uint32_t most) {
  lookup_ = std::make_shared<Lookup>();
  lookup_->cache = reader_.cache;
  lookup_->tokens = tokens_;
  lookup_->stateful = stateful_;
  lookup_->least = least;
  lookup_->most = most;
  reader_.thread->add(lookup_);
}

// False if it gives up. It may also leave things as they are, to be called again.
bool DiskFetch::start_reading(PageTable& known, MemoryPool& memory) {
  const uint32_t rows = lookup_->rows, whole = known.rows() / kPageRows * kPageRows;
  const bool wants_logits = rows == tokens_->size();
  if (wants_logits && reader_.logits_held == reader_.limits.most_logits()) return true;
  PageTable context = known.share(whole, Holder::kRequest);
  context.drop_state();  // all of it is read, and what is shared must not be written
  const MemoryNeed need{.pages = context.pages_to_append(rows - whole)};
  // The page that it is about to read again may be the one that is lacking.
  if (!stateful_ && !memory.can_provide(need)) known.truncate(whole);
  if (!memory.can_provide(need)) {
    if (stateful_) look_up(known.rows(), rows - 1);
    return stateful_;
  }
  if (saves_.will_finish_soon() && !memory.can_provide({.pages = need.pages + memory.pages().only_for_disk()}))
    return true;
  const std::span<const Token> missing = std::span(*tokens_).first(rows).subspan(whole);
  if (!memory.provide(need).ok() || !context.append(missing, static_cast<int32_t>(whole)).ok()) return false;
  if (wants_logits) {
    Result<Mapping> mapping = Mapping::create(reader_.limits.logits);
    if (!mapping.ok()) return false;
    logits_.memory = *std::move(mapping);
    holds_logits_ = true;
    ++reader_.logits_held;
  }

  reading_ = std::make_shared<Reading>();
  reading_->lookup = lookup_;
  reading_->pages.assign(context.pages().begin(), context.pages().end());
  reading_->valid_pages = whole / kPageRows;
  reading_->state = DiskCache::state_of(context);
  reading_->logits = logits_.memory.bytes();
  context_ = std::move(context);
  reader_.thread->add(reading_);
  return true;
}

// Where a stateful model's snapshot turns out to be damaged, an earlier one is tried.
bool DiskFetch::finish_reading(PageTable& known) {
  const std::shared_ptr<Reading> reading = std::exchange(reading_, nullptr);
  reader_.thread->remove(*reading);
  PageTable context = *std::exchange(context_, std::nullopt);
  if (reading->complete) {
    if (holds_logits_) logits_.rows = context.rows();
  } else {
    let_go_of_logits();
    if (stateful_) {
      look_up(known.rows(), context.rows() - 1);
      return false;
    }
    context.truncate(static_cast<uint32_t>(std::min(reading->valid_pages * kPageRows, tokens_->size() - 1)));
  }
  if (context.rows() > known.rows()) known = std::move(context);
  return true;
}

void DiskFetch::let_go_of_logits() {
  logits_ = {};
  if (std::exchange(holds_logits_, false)) --reader_.logits_held;
}

}  // namespace plimsoll
