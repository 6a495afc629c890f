#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "text/grammar/distinct_items.h"
#include "text/grammar/grammar.h"

namespace plimsoll {

// Follows a reply through a grammar, in a fixed amount of memory and without the heap.
//
// A position is the set of threads that the text so far leaves alive. Positions and the moves between them are kept
// as they are found, so testing a whole vocabulary costs one table look-up for nearly every byte. Past any of the
// limits below threads are dropped, which can only narrow what is allowed.
class Matcher {
 public:
  explicit Matcher(const Grammar& grammar) : Matcher(grammar, grammar.start) {}
  Matcher(const Grammar& grammar, StateId start);

  // An end-of-turn token is allowed where the reply may end; other control tokens only as its structure.
  bool allows(Token token);
  void advance(Token token);

  bool allows(std::string_view text) { return follow(text) != kNowhere; }
  bool allows_end();
  // False, and nothing changes, if the text is not allowed.
  bool advance(std::string_view text);

 private:
  using PositionId = uint8_t;
  using FrameId = uint16_t;

  static constexpr PositionId kUnknown = 0;
  static constexpr PositionId kNowhere = 1;
  static constexpr size_t kMostPositions = 256;
  static constexpr size_t kMostThreads = 256;  // of one position
  static constexpr size_t kThreadRoom = 4096;
  static constexpr size_t kFrameRoom = 2048;
  static constexpr uint16_t kMostCallDepth = 100;
  static constexpr uint32_t kMostForkDepth = 400;
  static constexpr uint32_t kMostLookahead = 128;
  static constexpr int64_t kMostStepsForByte = 20'000;
  static constexpr int64_t kMostStepsForToken = 20'000'000;  // between one advance() and the next
  static constexpr int kEndOfReply = -1;

  struct MatchThread {
    StateId state = kDeadState;
    FrameId caller : 11 = 0;
    uint16_t at : 5 = 0;  // in the state's text
    uint32_t value = 0;   // of the register

    bool operator==(const MatchThread&) const = default;
  };
  // A caller comes before its callees, and no two frames are equal. Frame 0 is the bottom of every stack.
  struct Frame {
    MatchThread resume;
    uint8_t depth = 0;
    bool is_set = false;
    bool within_set = false;  // itself or a caller
  };
  struct Position {
    uint16_t first = 0;
    uint16_t count = 0;
    // For any thread.
    bool is_set = false;
    bool within_set = false;
  };
  static_assert(kFrameRoom <= 1 << 11 && kMostTextBytes <= 1 << 5);

  std::string_view text_of(Token token) const;
  PositionId follow(std::string_view text);
  // kUnknown if there is no room left.
  PositionId try_to_follow(std::string_view text, bool last_try);
  PositionId move(PositionId from, uint8_t byte);
  // Whether the sets that are open at `cursor` take the byte that led to `position`.
  bool track(DistinctItems::Cursor& cursor, uint8_t byte, PositionId position, bool for_good);
  // Whether the text can go on without repeating an item. Nothing if there is no room to find out.
  std::optional<bool> can_differ(PositionId position, const DistinctItems::Cursor& cursor, uint32_t depth);
  PositionId find_move(PositionId from, uint8_t byte);
  void step(PositionId from, int symbol);
  void run(MatchThread thread, int symbol, uint32_t fork_depth);
  // Whether the thread goes on, at another state and with the same symbol.
  bool take_text(MatchThread& thread, StateId id, int symbol);
  bool enter(MatchThread& thread, const State& call);
  void keep(MatchThread thread);
  PositionId store_found();
  // Forgets all but the current position.
  void compact();

  const Grammar& grammar_;
  std::array<std::array<PositionId, 256>, kMostPositions> moves_;
  std::array<Position, kMostPositions> positions_;
  std::array<MatchThread, kThreadRoom> threads_;
  std::array<Frame, kFrameRoom> frames_;
  std::array<MatchThread, kMostThreads> found_;
  DistinctItems sets_;
  DistinctItems::Cursor cursor_;
  size_t position_count_ = kNowhere + 1;
  size_t thread_count_ = 0;
  size_t frame_count_ = 1;
  size_t found_count_ = 0;
  bool out_of_frames_ = false;
  int64_t byte_steps_left_ = 0;
  int64_t token_steps_left_ = kMostStepsForToken;
  PositionId current_ = kNowhere;
};

}  // namespace plimsoll
