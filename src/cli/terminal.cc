#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "server/wording.h"

namespace plimsoll::cli {
namespace {

bool progress_is_hidden = false;

}  // namespace

void hide_progress() { progress_is_hidden = true; }

void tell(const std::string& text) { std::fputs(text.c_str(), stderr); }

void warn(std::string_view message) { tell(fmt::format("plimsoll: warning: {}\n", server::in_flags(message))); }

std::string bar(double share, int width) {
  const auto filled = std::lround(std::clamp(share, 0.0, 1.0) * width);
  std::string text;
  for (int i = 0; i < width; ++i) text += i < filled ? "█" : "░";
  return text;
}

void ProgressLine::show(std::string_view activity, uint64_t done, uint64_t total) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const double now = stopwatch_.seconds(), pause = !on_terminal ? 5 : on_screen_ ? 0.1 : 0.5;
  if (progress_is_hidden || total == 0 || now - shown_at_ < pause) return;
  shown_at_ = now;
  on_screen_ = on_terminal;
  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  if (on_terminal) {
    tell(fmt::format("\r\033[K{:.50} {} {:.0f}%", activity, bar(share, 20), 100 * share));
  } else {
    tell(fmt::format("{}: {:.0f}%\n", activity, 100 * share));
  }
}

void ProgressLine::clear() {
  if (on_screen_) std::fputs("\r\033[K", stderr);
  on_screen_ = false;
}

}  // namespace plimsoll::cli
