// Signals ask the work to stop, so that what it has computed is saved.
#pragma once

#include <array>
#include <csignal>

namespace plimsoll::cli {

// While one lives, Ctrl-C, SIGTERM, SIGHUP and a closed pipe only make it fire. A second Ctrl-C or SIGTERM ends the
// program. Guards may be nested, and the innermost uses up a Ctrl-C.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  bool fired() const;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

  std::array<struct sigaction, kSignals.size()> earlier_{};
};

// Whether a guard has caught a signal that is meant to end the program, which Ctrl-C is not.
bool asked_to_end();
// Ends the program by that signal, as its parent expects. Returns if there was none.
void end_if_asked();

}  // namespace plimsoll::cli
