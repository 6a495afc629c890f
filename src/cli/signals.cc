#include "cli/signals.h"

#include <atomic>

namespace plimsoll::cli {
namespace {

std::atomic<bool> interrupted{false};
std::atomic<int> ending_signal{0};

void note(int signal) {
  int none = 0;
  if (signal == SIGINT) {
    interrupted = true;
  } else {
    ending_signal.compare_exchange_strong(none, signal);
  }
}

}  // namespace

InterruptGuard::InterruptGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    const int signal = kSignals[i];
    sigaction(signal, nullptr, &earlier_[i]);
    if (signal != SIGINT && earlier_[i].sa_handler == SIG_IGN) continue;  // as under nohup
    struct sigaction action = {};
    action.sa_handler = note;
    // A closing terminal sends SIGHUP twice, and each write to a closed pipe raises SIGPIPE.
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT || signal == SIGTERM ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

InterruptGuard::~InterruptGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_[i], nullptr);
  interrupted = false;
}

bool InterruptGuard::fired() const { return interrupted || asked_to_end(); }

bool asked_to_end() { return ending_signal != 0; }

void end_if_asked() {
  if (asked_to_end()) std::raise(ending_signal);
}

}  // namespace plimsoll::cli
