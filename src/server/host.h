#pragma once

#include <functional>

#include "plimsoll/engine.h"
#include "server/server_plan.h"

namespace plimsoll::server {

// What the server needs from the program that runs it. The first two are called on a model's own thread.
struct Host {
  std::function<Result<Model>(const ServedModel&)> open;
  std::function<Result<Engine>(const Model&, const Plan&, const Engine::LoadProgress&)> load = Engine::load_planned;
  std::function<Sampling(const Model&)> sampling = &Model::default_sampling;  // for what a request leaves out
  bool seeded = false;  // if not, a request without a seed of its own gets a random one
  std::function<void(const ServedModel&)> on_ready = [](const ServedModel&) {};  // of a single model, once
  std::function<void(std::string_view)> warn;                                    // if not, warnings go to the log
  std::function<Bytes()> heap_in_use = [] { return Bytes(); };
  std::function<void(Bytes)> limit_heap = [](Bytes) {};
};

}  // namespace plimsoll::server
