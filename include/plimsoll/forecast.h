// How much a decoded token will read, and how fast that may go.
#pragma once

#include <span>

#include "plimsoll/model.h"
#include "plimsoll/plan.h"

namespace plimsoll {

struct Range {
  double low = 0;
  double high = 0;
  double likely = 0;
};

inline constexpr uint32_t kForecastPrompt = 4096;

// For one token of a short conversation.
struct Traffic {
  Bytes dense;            // weights that every token uses
  Bytes experts;          // routed experts, cached or not
  uint64_t products = 0;  // multiply-adds, without the head's
  Bytes expert_cache;     // while context and scratch are unused
  Range disk_bytes;
  Bytes dense_read;  // the part of those that is dense weights
  Bytes tables;      // n-gram tables, which stay on disk
  // What a prompt of kForecastPrompt tokens reads from a cold start; for a shorter context, as many prompts as make
  // that.
  Bytes prompt_read;
};

Traffic forecast_traffic(const Model& model, const Plan& plan);

// Each per second, on the plan's threads.
struct MachineSpeeds {
  double memory_bytes = 0;
  double disk_bytes = 0;  // 0 if the model's files are not on this machine
  double int8_products = 0;
  double weight_bytes = 0;  // what the kernel for the model's feed-forward weights gets through, for one token
};

// Takes about a second, and stays within the plan's pool.
Result<MachineSpeeds> probe_machine(const Model& model, const Plan& plan);

Range forecast_decode_speed(const Traffic& traffic, const MachineSpeeds& speeds);

// Of one of several machines. The link is that to rank 0.
struct RankFacts {
  MachineSpeeds machine;
  double link_bytes = 0;  // a second
  double round_trip_seconds = 0;
  Bytes expert_cache;
};

// Decoded tokens a second. `plan` is that of rank 0, which comes first.
Range forecast_cluster_speed(const Model& model, const Plan& plan, std::span<const RankFacts> ranks);

}  // namespace plimsoll
