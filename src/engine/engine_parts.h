#pragma once

#include "engine/batcher.h"

namespace plimsoll {

struct Engine::Parts {
  std::unique_ptr<Runner> runner;
  Batcher batcher;
  Digest model_identity;
};

struct Sequence::Parts {
  std::shared_ptr<Engine::Parts> owner;  // first, so that it outlives the pages
  Engine::Parts& engine;
  PageTable context;
  int32_t next_position = 0;  // after the greatest

  void find_next_position();
};

// Work that was stored before a change to this model's arithmetic, or under its other rotation, is another model's.
inline Digest with_arithmetic(Digest model, const ModelSpec& spec, const Plan& plan) {
  if (uses_long_rope(spec, plan.options.context.value_or(0))) model = model.then(spec.long_rope->short_context);
  return spec.arithmetic_version == 0 ? model : model.then(spec.arithmetic_version);
}

// Engine::load() with a given disk, which tests make faulty.
Result<Engine> load_engine(const Model& model, const Plan& plan, std::unique_ptr<Disk> disk,
                           const Engine::LoadProgress& progress = {});

// Feeds sequences in as many steps as memory asks for; a bidirectional model's in one. An error leaves them unfinished.
Status run_chunks(Runner& runner, std::span<const Feed> feeds, StepProgress progress,
                  const Engine::LogitsHandler& on_logits);

// Refuses if the caller's sequences could not take this many more pages.
Status check_room_for_caller(Engine::Parts& engine, size_t pages);
// The same, and then frees their memory.
Status make_room_for_caller(Engine::Parts& engine, size_t pages);

}  // namespace plimsoll
