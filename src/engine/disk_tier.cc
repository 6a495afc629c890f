#include "engine/disk_tier.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "engine/model_files.h"
#include "engine/model_parts.h"
#include "kernels/arithmetic.h"
#include "kernels/instruction_set.h"
#include "model/planes.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr std::chrono::milliseconds kPause(2);

DiskCache::Layout layout_of(const ModelSpec& spec, const Options& options, Digest model) {
  const PageLayout layout(spec, options.kv_types);
  Digest identity =
      model.then(options.kv_types, digest_of(planes_of(spec, layout)), layout.state_bytes(), kArithmeticVersion)
          .then(fuses_products());
  if (layout.window().tokens > 0) identity = identity.then(layout.window().tokens, layout.window().kv_bytes);
  return {identity, layout.page_bytes()};
}

// The draft layer's rows come last in a page, and change no result, so a page with them or without serves either way.
DiskCache::Setup setup_of(const ModelSpec& spec, const Plan& plan, Digest model) {
  const PageLayout layout(spec, plan.options.kv_types);
  const PageContents& trunk = layout.contents();
  DiskCache::Setup setup{.layouts = {layout_of(spec, plan.options, model)},
                         .common_bytes = Bytes(sizeof(PageHeader)) + trunk.kv + trunk.latent_kv + trunk.indexer_keys,
                         .limit = plan.options.cache_dir_size,
                         .has_state_block = layout.state_bytes() > Bytes(),
                         .window_tokens = layout.window().tokens};
  if (spec.draft) setup.layouts.push_back(layout_of(with_draft_layer(spec), plan.options, model));
  if (plan.drafts > 0) std::swap(setup.layouts.front(), setup.layouts.back());
  return setup;
}

}  // namespace

Result<std::unique_ptr<DiskTier>> DiskTier::open(const Model& model, const Plan& plan, Digest identity) {
  const Options& options = plan.options;
  if (!options.cache_dir) return std::unique_ptr<DiskTier>();
  TRY_ASSIGN(DiskCacheFolder folder, DiskCacheFolder::open(*options.cache_dir));
  TRY_ASSIGN(identity, model.parts().files->strengthen(identity));
  TRY_ASSIGN(std::unique_ptr<CacheThread> reader, CacheThread::start());
  TRY_ASSIGN(std::unique_ptr<CacheThread> writer, CacheThread::start());
  auto cache = std::make_shared<DiskCache>(std::move(folder), setup_of(model.parts().spec, plan, identity));
  const DiskCacheMemory limits{options.context.value_or(0), options.parallel,
                               Mapping::cost(Bytes(sizeof(float)) * model.vocabulary_size())};
  return std::unique_ptr<DiskTier>(new DiskTier(std::move(cache), std::move(reader), std::move(writer), limits));
}

std::unique_ptr<DiskFetch> DiskTier::fetch(std::span<const Token> tokens) {
  return std::make_unique<DiskFetch>(reader_, saves_, tokens);
}

// Later saves are still tried, since room may come back.
void DiskTier::collect(const Engine::WarningHandler& on_warning) {
  saves_.collect();
  const std::optional<std::string> failure = saves_.take_failure();
  if (!failure || !on_warning || std::exchange(warned_, true)) return;
  on_warning(fmt::format("{}; new prefixes may not survive a restart. Free some space, or change {} or {}", *failure,
                         name_of(Setting::kCacheDir), name_of(Setting::kCacheDirSize)));
}

void DiskTier::pause() const {
  if (reader_.thread->wait_until_idle({}) && saves_.will_finish_soon()) return saves_.wait(kPause);
  reader_.thread->wait_until_idle(kPause);
}

void DiskTier::wait_until_indexed() {
  for (saves_.collect(); saves_.will_finish_soon(); saves_.collect()) saves_.wait(kPause);
}

}  // namespace plimsoll
