#include "cli/verdict.h"

#include "base/errors.h"
#include "cli/loading.h"

namespace plimsoll::cli {

Result<Verdict> Verdict::of(const Model& model, const Options& options) {
  TRY_ASSIGN(const Plan plan, plan_process(model, options));
  return Verdict{plan, Bytes(plan.fits() ? static_cast<uint64_t>(forecast_traffic(model, plan).disk_bytes.likely) : 0)};
}

std::string_view Verdict::word() const {
  if (!plan.fits()) return "does not fit";
  if (plan.dense_memory > plan.limit) return "streams dense weights";
  return read_per_token > Bytes() && plan.experts > Bytes() && !plan.all_resident ? "streams experts" : "resident";
}

void Verdict::write(JsonWriter& json) const {
  json.field("fits", plan.fits()).field("runs", word()).field("min_memory_bytes", plan.min_memory);
  json.field("dense_memory_bytes", plan.dense_memory).field("resident_memory_bytes", plan.resident_memory);
  json.field("likely_read_bytes_per_token", read_per_token);
}

}  // namespace plimsoll::cli
