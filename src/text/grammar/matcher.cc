#include "text/grammar/matcher.h"

#include <algorithm>
#include <span>

#include "text/tokenizer.h"

namespace plimsoll {
namespace {

using Op = State::Op;

// Whether a state that tests the register lets a thread pass.
bool apply(const State& state, uint32_t& value) {
  switch (state.op) {
    case Op::kCountBelow:
      return value++ < state.operand;
    case Op::kCountUpTo:
      value += value < state.operand ? 1 : 0;
      return true;
    case Op::kAtLeast:
      return value >= state.operand;
    case Op::kMarkOnce:
      value ^= state.operand;
      return (value & state.operand) != 0;
    case Op::kHasAll:
      return (value & state.operand) == state.operand;
    case Op::kLacksSome:
      return (value & state.operand) != state.operand;
    default:
      return false;
  }
}

}  // namespace

Matcher::Matcher(const Grammar& grammar) : grammar_(grammar) {
  keep({.state = grammar.start});
  current_ = store_found();
}

std::string_view Matcher::text_of(Token token) const {
  return grammar_.structure.text(token, grammar_.tokenizer->piece(token));
}

bool Matcher::allows(Token token) {
  if (grammar_.tokenizer->ends_reply(token)) return allows_end();
  const std::string_view text = text_of(token);
  return !text.empty() && allows(text);
}

void Matcher::advance(Token token) { advance(text_of(token)); }

bool Matcher::allows_end() {
  step(current_, kEndOfReply);
  if (out_of_frames_) {
    compact();
    step(current_, kEndOfReply);
  }
  return found_count_ > 0;
}

bool Matcher::advance(std::string_view text) {
  token_steps_left_ = kMostStepsForToken;
  const PositionId next = follow(text);
  if (next != kNowhere) current_ = next;
  return next != kNowhere;
}

Matcher::PositionId Matcher::follow(std::string_view text) {
  if (const PositionId found = try_to_follow(text); found != kUnknown) return found;
  compact();
  return std::max(try_to_follow(text), kNowhere);
}

Matcher::PositionId Matcher::try_to_follow(std::string_view text) {
  PositionId position = current_;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    PositionId& move = moves_[position][byte];
    if (move == kUnknown) {
      if (token_steps_left_ <= 0) return kNowhere;
      move = find_move(position, byte);
    }
    position = move;
    if (position <= kNowhere) break;
  }
  return position;
}

Matcher::PositionId Matcher::find_move(PositionId from, uint8_t byte) {
  step(from, byte);
  if (out_of_frames_) return kUnknown;
  return found_count_ == 0 ? kNowhere : store_found();
}

// Leaves in `found_` the threads that take `symbol`.
void Matcher::step(PositionId from, int symbol) {
  found_count_ = 0;
  out_of_frames_ = false;
  byte_steps_left_ = kMostStepsForByte;
  const Position position = positions_[from];
  for (const Thread thread : std::span(threads_).subspan(position.first, position.count)) run(thread, symbol, 0);
  token_steps_left_ -= kMostStepsForByte - byte_steps_left_;
}

void Matcher::run(Thread thread, int symbol, uint32_t fork_depth) {
  while (thread.state != kDeadState && fork_depth < kMostForkDepth && --byte_steps_left_ > 0) {
    const State& state = grammar_.states[thread.state];
    thread.state = state.next;
    switch (state.op) {
      case Op::kEnd:
        if (symbol == kEndOfReply) keep(thread);
        return;
      case Op::kByte:
        if (symbol >= static_cast<int>(state.operand / 256) && symbol <= static_cast<int>(state.operand % 256)) {
          keep(thread);
        }
        return;
      case Op::kEither:
        run(thread, symbol, fork_depth + 1);
        thread.state = static_cast<StateId>(state.operand);
        break;
      case Op::kCall:
        if (!enter(thread, state)) return;
        break;
      case Op::kReturn:
        thread = frames_[thread.caller].resume;
        break;
      default:
        if (!apply(state, thread.value)) return;
    }
  }
}

bool Matcher::enter(Thread& thread, const State& call) {
  const auto depth = static_cast<uint16_t>(frames_[thread.caller].depth + 1);
  if (depth > kMostCallDepth) return false;
  size_t id = thread.caller + 1U;
  while (id < frame_count_ && frames_[id].resume != thread) ++id;
  token_steps_left_ -= static_cast<int64_t>(id - thread.caller) / 8;
  if (id == kFrameRoom) {
    out_of_frames_ = true;
    return false;
  }
  if (id == frame_count_) frames_[frame_count_++] = {thread, depth};
  thread = {.state = static_cast<StateId>(call.operand), .caller = static_cast<FrameId>(id)};
  return true;
}

void Matcher::keep(Thread thread) {
  const auto found = std::span(found_).first(found_count_);
  token_steps_left_ -= static_cast<int64_t>(found_count_) / 8;
  if (found_count_ < kMostThreads && std::ranges::find(found, thread) == found.end()) found_[found_count_++] = thread;
}

Matcher::PositionId Matcher::store_found() {
  const auto found = std::span(found_).first(found_count_);
  for (size_t id = kNowhere + 1; id < position_count_; ++id) {
    const auto known = std::span(threads_).subspan(positions_[id].first, positions_[id].count);
    if (std::ranges::equal(found, known)) return static_cast<PositionId>(id);
  }
  if (position_count_ == kMostPositions || thread_count_ + found.size() > kThreadRoom) return kUnknown;
  positions_[position_count_] = {static_cast<uint16_t>(thread_count_), static_cast<uint16_t>(found.size())};
  std::ranges::copy(found, threads_.data() + thread_count_);
  thread_count_ += found.size();
  moves_[position_count_].fill(kUnknown);
  return static_cast<PositionId>(position_count_++);
}

void Matcher::compact() {
  const auto live = std::span(threads_).subspan(positions_[current_].first, positions_[current_].count);
  std::array<FrameId, kFrameRoom> new_ids{};  // at first, just whether each is in use
  for (const Thread thread : live) {
    for (FrameId id = thread.caller; id != 0 && new_ids[id] == 0; id = frames_[id].resume.caller) new_ids[id] = 1;
  }
  FrameId kept = 1;
  for (size_t id = 1; id < frame_count_; ++id) {
    if (new_ids[id] == 0) continue;
    frames_[kept] = frames_[id];
    frames_[kept].resume.caller = new_ids[frames_[id].resume.caller];
    new_ids[id] = kept++;
  }
  found_count_ = 0;
  for (const Thread thread : live) found_[found_count_++] = {thread.state, new_ids[thread.caller], thread.value};
  frame_count_ = kept;
  thread_count_ = 0;
  position_count_ = kNowhere + 1;
  current_ = store_found();
}

}  // namespace plimsoll
