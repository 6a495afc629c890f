#include "engine/speculator.h"

#include <algorithm>

#include "base/search.h"
#include "base/stopwatch.h"

namespace plimsoll {

Speculator::Speculator(Runner& runner) : runner_(runner) {
  if (runner.plan().drafts == 0) return;
  tokens_.reserve(runner.plan().drafts + 1);
  states_.resize(tokens_.capacity() * runner.spec().width);
}

void Speculator::follow(Job& job, Work& work) const {
  if (runner_.plan().drafts == 0) return;
  job.draft_state.resize(runner_.spec().width);
  work.previous_state = work.states = job.draft_state;
}

uint32_t Speculator::choose_drafts(const Job& job) const {
  const uint32_t wanted =
      std::min({runner_.plan().drafts, runner_.chunk() - 1, job.most_rows() - job.context.rows() - 1});
  const uint32_t most = largest_that(wanted, [&](uint32_t drafts) {
    return runner_.memory().can_provide({drafts + 1, job.context.pages_to_append(drafts + 1)});
  });
  return runner_.plan().options.draft ? most : governor_.choose(most);
}

void Speculator::decode(Job& job, std::span<std::byte> sampling_scratch) {
  const Stopwatch stopwatch;
  const uint32_t drafts = choose_drafts(job);
  job.draft_state.resize(runner_.spec().width);
  const Status drafted = draft(job, drafts, sampling_scratch);
  const Result<uint32_t> accepted = drafted.ok() ? verify(job, sampling_scratch) : drafted.error();
  if (!accepted.ok()) {
    if (accepted.error().kind != ErrorKind::kCancelled) job.fail(accepted.error());
    return;
  }
  drafted_ += drafts;
  accepted_ += *accepted;
  if (!runner_.plan().options.draft) governor_.record(drafts, *accepted, stopwatch.seconds());
}

Status Speculator::draft(Job& job, uint32_t count, std::span<std::byte> sampling_scratch) {
  const uint32_t rows = job.context.rows();
  const std::span<float> state = std::span(states_).first(runner_.spec().width);
  std::ranges::copy(job.draft_state, state.begin());
  tokens_.assign(1, job.pending().front());
  Status status;
  for (uint32_t i = 0; i < count && status.ok(); ++i) {
    const Work work{&job.context, {&tokens_.back(), 1}, static_cast<int32_t>(rows + i), 1, state, state};
    Token guess = 0;
    status = runner_.run_draft(work, [&](size_t, uint32_t, std::span<const float> logits) {
      guess = job.guess(logits, std::span(tokens_).subspan(1), sampling_scratch);
    });
    tokens_.push_back(guess);
  }
  job.context.truncate(rows);
  return status;
}

// Returns the number of drafts that were right.
Result<uint32_t> Speculator::verify(Job& job, std::span<std::byte> sampling_scratch) {
  const uint32_t rows = job.context.rows(), count = static_cast<uint32_t>(tokens_.size());
  const size_t width = runner_.spec().width;
  const Work work{&job.context, tokens_,         static_cast<int32_t>(rows),
                  count,        job.draft_state, std::span(states_).first(count * width)};
  uint32_t kept = 0;
  const auto sink = [&](size_t, uint32_t row, std::span<const float> logits) {
    if (row != kept || (row > 0 && (job.ended() || job.tokens().back() != tokens_[row]))) return;
    job.choose(logits, sampling_scratch);
    job.take_token(runner_.tokenizer());
    ++kept;
  };
  TRY(runner_.run({&work, 1}, Bytes(), [&](float) { return job.poll(rows); }, sink));
  job.context.truncate(rows + kept);
  std::copy_n(&states_[(kept - 1) * width], width, job.draft_state.begin());
  return kept - 1;
}

}  // namespace plimsoll
