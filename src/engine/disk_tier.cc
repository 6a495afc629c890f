#include "engine/disk_tier.h"

#include "base/rounding.h"
#include "kernels/arithmetic.h"
#include "kernels/instruction_set.h"
#include "model/planes.h"
#include "store/disk_cache.h"

namespace plimsoll {
namespace {

using Ending = DiskCache::Ending;

PageTable whole_pages_of(const PageTable& context) {
  return context.share(context.rows() / kPageRows * kPageRows, Holder::kRequest);
}

std::span<std::byte> state_of(const PageTable& context) { return header_of(context.state_block()).memory.bytes(); }

}  // namespace

DiskTier::DiskTier(std::unique_ptr<DiskCache> cache) : cache_(std::move(cache)) {}
DiskTier::DiskTier(DiskTier&&) noexcept = default;
DiskTier::~DiskTier() = default;

Result<DiskTier> DiskTier::open(const ModelSpec& spec, const Options& options, Digest model) {
  if (!options.cache_dir) return DiskTier(nullptr);
  const PageLayout layout(spec, options.kv_types);
  const std::string_view instructions = instruction_set();
  const Digest identity =
      model.then(options.kv_types, digest_of(planes_of(spec, layout)), layout.state_bytes(), kArithmeticVersion)
          .then_bytes(std::as_bytes(std::span(instructions)))
          .then(options.gpu_memory.has_value());
  TRY_ASSIGN(DiskCache cache, DiskCache::open(*options.cache_dir, options.cache_dir_size.value_or(GiB(16)), identity,
                                              layout.page_bytes()));
  return DiskTier(std::make_unique<DiskCache>(std::move(cache)));
}

SavedLogits DiskTier::restore(std::span<const Token> tokens, PageTable& known, MemoryPool& memory, Bytes logits_bytes) {
  if (!enabled()) return {};
  if (memory.pages().stateful()) return restore_snapshot(tokens, known, memory, logits_bytes);
  const DiskCache::Match match = cache_->find(tokens);
  if (match.rows <= known.rows()) return {};

  PageTable context = whole_pages_of(known);
  Need need{.pages = context.pages_to_append(match.rows - context.rows())};
  if (!memory.can_provide(need)) return {};
  if (match.rows == tokens.size() && memory.can_provide({0, need.pages, logits_bytes})) need.other = logits_bytes;
  if (!memory.provide(need).ok()) return {};
  cache_->restore(tokens, match, context);

  SavedLogits logits;
  if (context.rows() == tokens.size()) {
    if (need.other > Bytes()) logits = restore_logits(context, logits_bytes);
    if (!logits.present()) context.truncate(context.rows() - 1);
  }
  if (context.rows() > known.rows()) known = std::move(context);
  return logits;
}

// The longest state that has all its pages. Where one turns out to be damaged, an earlier one is tried.
SavedLogits DiskTier::restore_snapshot(std::span<const Token> tokens, PageTable& known, MemoryPool& memory,
                                       Bytes logits_bytes) {
  const auto all = static_cast<uint32_t>(tokens.size());
  const bool has_logits = cache_->find_ending(Ending::kLogits, tokens, all - 1) == all;
  for (uint32_t rows = has_logits ? all : all - 1;; --rows) {
    rows = cache_->find_ending(Ending::kState, tokens.first(cache_->find(tokens.first(rows)).rows), known.rows());
    if (rows == 0) return {};
    PageTable context = whole_pages_of(known);
    const Need need{.pages = context.pages_to_append(rows - context.rows()),
                    .other = rows == all ? logits_bytes : Bytes()};
    if (!memory.can_provide(need) || !memory.provide(need).ok()) continue;
    cache_->restore(tokens, cache_->find(tokens.first(rows)), context);
    if (context.rows() != rows || !cache_->restore_ending(Ending::kState, context, state_of(context))) continue;
    SavedLogits logits = rows == all ? restore_logits(context, logits_bytes) : SavedLogits();
    if (rows == all && !logits.present()) continue;
    known = std::move(context);
    return logits;
  }
}

SavedLogits DiskTier::restore_logits(const PageTable& context, Bytes logits_bytes) {
  Result<Mapping> mapping = Mapping::create(logits_bytes);
  if (!mapping.ok() || !cache_->restore_ending(Ending::kLogits, context, mapping->bytes())) return {};
  return {*std::move(mapping), context.rows()};
}

// The pages go last, so that they outlast the states that need them.
void DiskTier::save(const PageTable& context, std::span<const uint32_t> boundaries) {
  if (!enabled()) return;
  for (const uint32_t rows : boundaries) {
    if (rows <= context.rows()) cache_->mark_ending_used(Ending::kState, context.share(rows, Holder::kRequest));
  }
  save_ending(context, {});
  report(cache_->save(context));
}

void DiskTier::save_ending(const PageTable& context, const SavedLogits& logits) {
  if (!enabled()) return;
  if (context.state() != nullptr) report(cache_->save_ending(Ending::kState, context, state_of(context)));
  if (logits.present()) report(cache_->save_ending(Ending::kLogits, context, logits.memory.bytes()));
}

// Later saves are still tried, since room may come back.
void DiskTier::report(const Status& status) {
  if (status.ok() || !on_warning_ || std::exchange(warned_, true)) return;
  on_warning_(status.error().message +
              "; new prefixes may not survive a restart. Free some space, or change --cache-dir or --cache-dir-size");
}

Bytes DiskTier::bytes_read() const { return enabled() ? cache_->bytes_read() : Bytes(); }
Bytes DiskTier::bytes_written() const { return enabled() ? cache_->bytes_written() : Bytes(); }

}  // namespace plimsoll
