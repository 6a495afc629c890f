// What rank 0 asks of a worker, in the byte order that all our processors share: a RequestHead, an AskedExpert for each
// expert in ascending order, each route's row, padding, and the rows.
#pragma once

#include <span>

#include "base/rounding.h"
#include "store/expert_cache.h"

namespace plimsoll {

struct AskedExpert {
  ExpertDemand demand;
  uint32_t routes;
};

struct RequestHead {
  uint32_t sublayer, step_tokens;
  uint32_t experts, routes, rows;

  size_t bytes_before_rows() const {
    return round_up(sizeof(RequestHead) + experts * sizeof(AskedExpert) + routes * sizeof(uint32_t), 64);
  }
};

// It points into the message.
struct ExpertRequest {
  RequestHead head;
  std::span<const AskedExpert> experts;
  std::span<const uint32_t> picks;
  float* rows;
};

struct RequestLimits {
  std::span<const uint32_t> experts_by_sublayer;
  uint32_t width, most_routes;
};

// `message` is aligned for floats.
Result<ExpertRequest> parse_expert_request(std::span<std::byte> message, const RequestLimits& limits);

}  // namespace plimsoll
