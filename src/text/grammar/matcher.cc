#include "text/grammar/matcher.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "text/tokenizer.h"

namespace plimsoll {
namespace {

using Op = State::Op;

// Whether a state that tests the register lets a thread pass.
bool apply(const State& state, uint32_t& value) {
  switch (state.op) {
    case Op::kBelow:
      return value < state.operand;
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

bool take_digit(std::string_view data, int symbol, uint32_t& remainder) {
  Digit digit{};
  std::memcpy(&digit, data.data(), sizeof(digit));
  if (symbol < digit.low || symbol > digit.high) return false;
  const uint64_t modulus = digit.modulus;
  remainder = (remainder + static_cast<uint64_t>(symbol - '0') * digit.place) % modulus;
  const uint64_t to_multiple = (2 * modulus - remainder - digit.rest_least) % modulus;
  return digit.is_multiple != 0 ? to_multiple <= digit.rest_spread : to_multiple != 0 || digit.rest_spread != 0;
}

}  // namespace

Matcher::Matcher(const Grammar& grammar, StateId start) : grammar_(grammar) {
  keep({.state = start});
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
  if (next == kNowhere) return false;
  for (const char byte : text) {
    current_ = moves_[current_][static_cast<uint8_t>(byte)];
    track(cursor_, byte, current_, true);
  }
  return true;
}

Matcher::PositionId Matcher::follow(std::string_view text) {
  if (const PositionId found = try_to_follow(text, false); found != kUnknown) return found;
  compact();
  return std::max(try_to_follow(text, true), kNowhere);
}

Matcher::PositionId Matcher::try_to_follow(std::string_view text, bool last_try) {
  PositionId position = current_;
  // Most text is in no set.
  for (; !text.empty() && !cursor_.open(); text.remove_prefix(1)) {
    const PositionId next = move(position, text[0]);
    if (next <= kNowhere) return next;
    if (positions_[next].within_set) break;
    position = next;
  }
  // Most tokens fail at once.
  if (text.empty()) return position;
  if (const PositionId next = move(position, text[0]); next <= kNowhere) return next;
  DistinctItems::Cursor cursor = cursor_;
  for (const char byte : text) {
    position = move(position, byte);
    if (position <= kNowhere) return position;
    if (!track(cursor, byte, position, false)) return kNowhere;
  }
  const std::optional<bool> differs = can_differ(position, cursor, 0);
  if (!differs && !last_try) return kUnknown;
  return differs.value_or(true) ? position : kNowhere;
}

inline Matcher::PositionId Matcher::move(PositionId from, uint8_t byte) {
  PositionId& known = moves_[from][byte];
  if (known != kUnknown) return known;
  return token_steps_left_ <= 0 ? kNowhere : known = find_move(from, byte);
}

bool Matcher::track(DistinctItems::Cursor& cursor, uint8_t byte, PositionId position, bool for_good) {
  if (positions_[position].within_set)
    return sets_.take(cursor, static_cast<char>(byte), positions_[position].is_set, for_good);
  if (cursor.open()) sets_.leave(cursor, for_good);
  return true;
}

// An item that is the same as an earlier one so far may have no other end, as when it names a constant.
std::optional<bool> Matcher::can_differ(PositionId position, const DistinctItems::Cursor& cursor, uint32_t depth) {
  if (!cursor.may_repeat() || depth == kMostLookahead || token_steps_left_ < kMostStepsForToken / 2) return true;
  token_steps_left_ -= 32;
  for (int byte = cursor.in_string() ? 0 : ' ' + 1; byte < 256; ++byte) {
    const PositionId next = move(position, byte);
    if (next == kUnknown) return std::nullopt;
    if (next == kNowhere) continue;
    DistinctItems::Cursor after = cursor;
    if (!track(after, byte, next, false)) continue;
    if (const std::optional<bool> differs = can_differ(next, after, depth + 1); differs != false) return differs;
  }
  return false;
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
  for (const MatchThread thread : std::span(threads_).subspan(position.first, position.count)) run(thread, symbol, 0);
  token_steps_left_ -= kMostStepsForByte - byte_steps_left_;
}

void Matcher::run(MatchThread thread, int symbol, uint32_t fork_depth) {
  while (thread.state != kDeadState && fork_depth < kMostForkDepth && --byte_steps_left_ > 0) {
    const StateId id = thread.state;
    const State& state = grammar_.states[id];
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
      case Op::kText:
      case Op::kTextOr:
        if (!take_text(thread, id, symbol)) return;
        break;
      case Op::kDigit:
        if (take_digit(state.data(grammar_.data), symbol, thread.value)) keep(thread);
        return;
      case Op::kEither:
        run(thread, symbol, fork_depth + 1);
        thread.state = static_cast<StateId>(state.operand);
        break;
      case Op::kCall:
      case Op::kCallSet:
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

bool Matcher::take_text(MatchThread& thread, StateId id, int symbol) {
  const State& state = grammar_.states[id];
  const char* const text = grammar_.data.data() + state.operand / 256;
  const size_t size = state.operand % 256 - (state.op == Op::kTextOr ? sizeof(StateId) : 0);
  if (symbol == static_cast<uint8_t>(text[thread.at])) {
    const bool is_last = thread.at + 1U == size;
    thread.state = is_last ? state.next : id;
    thread.at = is_last ? 0 : thread.at + 1;
    keep(thread);
    return false;
  }
  if (state.op == Op::kText) return false;
  std::memcpy(&thread.state, text + size, sizeof(StateId));
  thread.at = 0;
  return true;
}

bool Matcher::enter(MatchThread& thread, const State& call) {
  const Frame& caller = frames_[thread.caller];
  const auto depth = static_cast<uint8_t>(caller.depth + 1);
  if (depth > kMostCallDepth) return false;
  const bool is_set = call.op == Op::kCallSet;
  size_t id = thread.caller + 1U;
  while (id < frame_count_ && (frames_[id].resume != thread || frames_[id].is_set != is_set)) ++id;
  token_steps_left_ -= static_cast<int64_t>(id - thread.caller) / 8;
  if (id == kFrameRoom) {
    out_of_frames_ = true;
    return false;
  }
  if (id == frame_count_) frames_[frame_count_++] = {thread, depth, is_set, is_set || caller.within_set};
  thread = {.state = static_cast<StateId>(call.operand), .caller = static_cast<FrameId>(id)};
  return true;
}

void Matcher::keep(MatchThread thread) {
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
  Position& position = positions_[position_count_];
  position = {static_cast<uint16_t>(thread_count_), static_cast<uint16_t>(found.size())};
  for (const MatchThread thread : found) {
    position.is_set = position.is_set || frames_[thread.caller].is_set;
    position.within_set = position.within_set || frames_[thread.caller].within_set;
  }
  std::ranges::copy(found, threads_.data() + thread_count_);
  thread_count_ += found.size();
  moves_[position_count_].fill(kUnknown);
  return static_cast<PositionId>(position_count_++);
}

void Matcher::compact() {
  const auto live = std::span(threads_).subspan(positions_[current_].first, positions_[current_].count);
  std::array<FrameId, kFrameRoom> new_ids{};  // at first, just whether each is in use
  for (const MatchThread thread : live) {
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
  for (const MatchThread thread : live)
    found_[found_count_++] = {thread.state, new_ids[thread.caller], thread.at, thread.value};
  frame_count_ = kept;
  thread_count_ = 0;
  position_count_ = kNowhere + 1;
  current_ = store_found();
}

}  // namespace plimsoll
