#include "engine/disk_tier.h"

#include "base/rounding.h"
#include "kernels/arithmetic.h"
#include "kernels/instruction_set.h"
#include "model/planes.h"
#include "store/disk_cache.h"

namespace plimsoll {

DiskTier::DiskTier(std::unique_ptr<DiskCache> cache) : cache_(std::move(cache)) {}
DiskTier::DiskTier(DiskTier&&) noexcept = default;
DiskTier::~DiskTier() = default;

Result<DiskTier> DiskTier::open(const ModelSpec& spec, const Options& options, Digest model) {
  if (!options.cache_dir) return DiskTier(nullptr);
  const PageLayout layout(spec, options.kv_types);
  const std::string_view instructions = instruction_set();
  const Digest identity = model.then(options.kv_types, digest_of(planes_of(spec, layout)), kArithmeticVersion)
                              .then_bytes(std::as_bytes(std::span(instructions)))
                              .then(options.gpu_memory.has_value());
  TRY_ASSIGN(DiskCache cache,
             DiskCache::open(*options.cache_dir, options.cache_dir_size, identity, layout.page_bytes()));
  return DiskTier(std::make_unique<DiskCache>(std::move(cache)));
}

SavedLogits DiskTier::restore(std::span<const Token> tokens, PageTable& known, MemoryPool& memory, Bytes logits_bytes) {
  if (!enabled()) return {};
  const DiskCache::Match match = cache_->find(tokens);
  if (match.rows <= known.rows()) return {};

  PageTable context = known.share(known.rows() / kPageRows * kPageRows, Holder::kRequest);
  Need need{.pages = context.pages_to_append(match.rows - context.rows())};
  if (!memory.can_provide(need)) return {};
  if (match.rows == tokens.size() && memory.can_provide({0, need.pages, logits_bytes})) need.other = logits_bytes;
  if (!memory.provide(need).ok()) return {};
  cache_->restore(tokens, match, context);

  SavedLogits logits;
  if (context.rows() == tokens.size()) {
    Result<Mapping> mapping = Mapping::create(need.other);
    if (mapping.ok() && need.other > Bytes() && cache_->restore_logits(context, mapping->bytes())) {
      logits = {*std::move(mapping), context.rows()};
    } else {
      context.truncate(context.rows() - 1);
    }
  }
  if (context.rows() > known.rows()) known = std::move(context);
  return logits;
}

void DiskTier::save(const PageTable& context) {
  if (enabled()) report(cache_->save(context));
}

void DiskTier::save_logits(const PageTable& context, const SavedLogits& logits) {
  if (enabled() && logits.present()) report(cache_->save_logits(context, logits.memory.bytes()));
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
