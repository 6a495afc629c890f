#include "engine/speculator.h"

#include <algorithm>

namespace plimsoll {

DraftOffer Speculator::offer_of(Job& job) const {
  const Plan& plan = runner_.plan();
  const uint32_t rows = job.context.rows();
  const bool owes_snapshot = !job.snapshot_points().empty() && job.snapshot_points().back() > rows;
  if (!job.has_replied() || owes_snapshot || job.steps_alone()) return {};
  const uint32_t most = std::min(
      {plan.options.draft.value_or(kMostDrafts), job.most_rows() - rows - 1, job.context.rewindable_rows() - 1});
  job.lookup.follow(job.tokens());
  const bool can_look_up = job.lookup.has_match();
  if (plan.drafts > 0 && (plan.options.draft || !can_look_up || job.lookup.chance(0) < governor_.layer_chance())) {
    return {.chances = std::vector(std::min(most, plan.drafts), governor_.layer_chance()), .by_layer = true};
  }
  DraftOffer offer{.chances = std::vector<double>(can_look_up ? most : 0)};
  for (uint32_t i = 0; i < offer.chances.size(); ++i) offer.chances[i] = job.lookup.chance(i);
  return offer;
}

MemoryNeed Speculator::need_with(const ScheduledStep& scheduled, size_t kept_pages) const {
  MemoryNeed need{.pages = kept_pages};
  for (size_t i = 0; i < offers_.size(); ++i) {
    need.rows += 1 + offers_[i].taken;
    need.pages += scheduled.jobs[i]->context.pages_to_append(1 + offers_[i].taken);
    need.tentative += offers_[i].taken > 0 ? 1 : 0;
  }
  return need;
}

// The plan has room for the drafts that were asked for, and for the draft layer's. Others take what is to spare.
void Speculator::choose_counts(const ScheduledStep& scheduled, size_t kept_pages) {
  const Plan& plan = runner_.plan();
  const MemoryPool& memory = runner_.memory();
  const auto replies = static_cast<uint32_t>(offers_.size());
  for (uint32_t most = std::min(runner_.chunk() - replies, plan.options.draft ? UINT32_MAX : kMostDrafts);;) {
    if (plan.options.draft) {
      for (uint32_t left = most; DraftOffer& offer : offers_)
        left -= offer.taken = std::min(left, static_cast<uint32_t>(offer.chances.size()));
    } else {
      governor_.choose(offers_, most);
    }
    const MemoryNeed need = need_with(scheduled, kept_pages);
    const uint32_t drafts = need.rows - replies;
    const bool is_planned = drafts <= plan.options.draft.value_or(plan.drafts);
    if (drafts == 0 || (is_planned ? memory.can_provide(need) : memory.can_afford(need))) return;
    most = drafts * 3 / 4;
  }
}

// Each round guesses one more token for every job that wants it.
Status Speculator::run_layer(const ScheduledStep& scheduled, std::span<std::byte> sampling_scratch) {
  while (true) {
    std::vector<Work> work;
    std::vector<size_t> items;
    for (size_t i = 0; i < drafts_.size(); ++i) {
      Draft& draft = drafts_[i];
      PageTable& context = scheduled.jobs[i]->context;
      if (draft.tokens.size() > offers_[i].taken) continue;
      work.push_back({&context, std::span(draft.tokens).last(1), static_cast<int32_t>(context.rows()), 1, draft.state});
      items.push_back(i);
    }
    if (work.empty()) return {};
    const Stopwatch stopwatch;
    TRY(runner_.run_draft(work, [&](size_t item, uint32_t, std::span<const float> logits) {
      std::vector<Token>& tokens = drafts_[items[item]].tokens;
      tokens.push_back(scheduled.jobs[items[item]]->guess(logits, std::span(tokens).subspan(1), sampling_scratch));
    }));
    governor_.record_round(stopwatch.seconds());
  }
}

void Speculator::add_drafts(ScheduledStep& scheduled, size_t kept_pages, std::span<std::byte> sampling_scratch) {
  offers_.clear();
  if (runner_.plan().options.draft == 0U || scheduled.prefill_rows > 0 || runner_.memory().holds_scratch()) return;
  for (Job* job : scheduled.jobs) offers_.push_back(offer_of(*job));
  choose_counts(scheduled, kept_pages);
  drafts_.resize(offers_.size());
  for (size_t i = 0; i < drafts_.size(); ++i) {
    const Job& job = *scheduled.jobs[i];
    Draft& draft = drafts_[i];
    draft.kept = 0;
    draft.tokens.reserve(1 + offers_[i].taken);
    draft.tokens.assign(1, job.pending().front());
    if (offers_[i].by_layer) draft.state = job.draft_state;
    for (uint32_t n = 0; n < offers_[i].taken && !offers_[i].by_layer; ++n)
      draft.tokens.push_back(job.lookup.guess(job.tokens(), n));
  }
  static_cast<void>(run_layer(scheduled, sampling_scratch));
  for (size_t i = 0; i < drafts_.size(); ++i) {
    Work& work = scheduled.work[i];
    Draft& draft = drafts_[i];
    work.context->rewind(static_cast<uint32_t>(work.first_position));
    offers_[i].taken = static_cast<uint32_t>(draft.tokens.size()) - 1;
    if (offers_[i].taken == 0) continue;
    work.tokens = draft.tokens;
    work.logit_rows = 1 + offers_[i].taken;
    work.kept = &draft.kept;
  }
  stopwatch_ = {};
}

void Speculator::verify(size_t item, Job& job, uint32_t row, std::span<const float> logits,
                        std::span<std::byte> sampling_scratch) {
  Draft& draft = drafts_[item];
  if (row != draft.kept || (row > 0 && (job.ended() || job.tokens().back() != draft.tokens[row]))) return;
  job.choose(logits, sampling_scratch);
  job.take_token(runner_.tokenizer());
  ++draft.kept;
}

void Speculator::finish(bool succeeded) {
  if (!succeeded || offers_.empty()) return;
  uint32_t drafts = 0;
  for (size_t i = 0; i < offers_.size(); ++i) {
    const DraftOffer& offer = offers_[i];
    if (offer.taken == 0) continue;
    drafts += offer.taken;
    accepted_ += drafts_[i].kept - 1;
    if (offer.by_layer) governor_.record_layer(offer.taken, drafts_[i].kept - 1);
  }
  drafted_ += drafts;
  governor_.record_step(static_cast<uint32_t>(offers_.size()), drafts, stopwatch_.seconds());
}

}  // namespace plimsoll
