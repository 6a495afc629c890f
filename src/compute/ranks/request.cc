#include "compute/ranks/request.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {

Result<ExpertRequest> parse_expert_request(std::span<std::byte> message, const RequestLimits& limits) {
  const auto damaged = [] { return failed("a request from rank 0 is damaged; run the same build on every rank"); };
  if (message.size() < sizeof(RequestHead)) return damaged();
  const RequestHead head = *reinterpret_cast<const RequestHead*>(message.data());
  const uint32_t count =
      head.sublayer < limits.experts_by_sublayer.size() ? limits.experts_by_sublayer[head.sublayer] : 0;
  if (head.experts == 0 || head.experts > count || head.step_tokens == 0 || head.routes > limits.most_routes ||
      head.rows > head.routes ||
      message.size() != head.bytes_before_rows() + sizeof(float) * head.rows * limits.width) {
    return damaged();
  }
  const auto* experts = reinterpret_cast<const AskedExpert*>(message.data() + sizeof head);
  const ExpertRequest request{head,
                              {experts, head.experts},
                              {reinterpret_cast<const uint32_t*>(experts + head.experts), head.routes},
                              reinterpret_cast<float*>(message.data() + head.bytes_before_rows())};
  uint64_t routes = 0, least = 0;
  for (const auto& [demand, own_routes] : request.experts) {
    if (demand.expert < least || demand.expert >= count || !(demand.weight >= 0 && demand.weight < 1e6F))
      return damaged();
    least = demand.expert + 1;
    routes += own_routes;
  }
  if (routes != head.routes || std::ranges::any_of(request.picks, [&](uint32_t row) { return row >= head.rows; }))
    return damaged();
  return request;
}

}  // namespace plimsoll
