// Reads the input as rank 0's request to a worker, and touches all that an accepted one names.
#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"
#include "compute/ranks/request.h"
#include "fuzz/fuzz_target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint32_t kWidth = 2;
  constexpr std::array<uint32_t, 3> kExperts{0, 8, 4};
  const auto* first = reinterpret_cast<const std::byte*>(data);
  std::vector<std::byte> message(first, first + size);
  const auto request = plimsoll::parse_expert_request(message, {kExperts, kWidth, 16});
  if (!request.ok()) return 0;
  size_t routes = 0;
  for (const plimsoll::AskedExpert& asked : request->experts) {
    CHECK(asked.demand.expert < kExperts.at(request->head.sublayer));
    routes += asked.routes;
  }
  CHECK(routes == request->picks.size());
  for (const uint32_t row : request->picks) std::fill_n(request->rows + size_t{row} * kWidth, kWidth, 0.0F);
  return 0;
}
