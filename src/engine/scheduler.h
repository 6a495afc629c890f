// Who runs, and with how many rows. These functions only decide; they run nothing.
#pragma once

#include <list>
#include <vector>

#include "engine/job.h"
#include "engine/runner.h"

namespace plimsoll {

// A decode step takes about as long as this many rows of a prompt.
inline constexpr uint32_t kPrefillRowsPerDecodeStep = 8;

using Jobs = std::list<Job>;  // oldest first

enum class Admission : uint8_t {
  kStart,
  kSkip,  // an older request is about to compute its prefix; later ones may go first
  kWait,  // no room, and later ones must not overtake it for ever
};

// `known` holds the rows that the job would start from. It starts once there is room for its tokens, beside those
// that the running jobs have. Replies take their pages as they grow.
Admission admit(const Jobs& jobs, const Job& job, const PageTable& known, const MemoryPool& memory, uint32_t parallel);

// For a stateful model: the earlier job that should leave a snapshot for the newest, and where. Null if none is needed.
std::pair<Job*, uint32_t> find_branch_point(Jobs& jobs);

struct ScheduledStep {
  std::vector<Job*> jobs;
  std::vector<Work> work;  // one for each job
  uint32_t prefill_rows = 0;
};

struct StepLimits {
  uint32_t rows, prefill_rows;
  size_t kept_pages = 0;                 // that are not in use, and yet must stay
  uint32_t longest_prompt = UINT32_MAX;  // longer ones wait
};

// The largest step that memory allows: a row for each job that is decoding, then rows of prompts, the shortest first
// unless the oldest is owed some. Empty if not even one row has room. A job that must step alone goes before all that.
ScheduledStep schedule_step(Jobs& jobs, const MemoryPool& memory, StepLimits limits);

// Keeps the account by which the oldest prompt gets about half of all prompts' rows, whatever comes after it.
void record_step(Jobs& jobs, const ScheduledStep& scheduled, StepLimits limits);

// The pages that must stay free of the caller's own sequences, for every request to be able to finish.
size_t pages_owed(const Jobs& jobs, const PagePool& pool);

}  // namespace plimsoll
