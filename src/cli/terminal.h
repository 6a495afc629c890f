// Warnings and progress on standard error. None of it throws if that is closed.
#pragma once

#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace plimsoll::cli {

void tell(const std::string& text);
void warn(std::string_view message);
// From now on no ProgressLine appears.
void hide_progress();

// "██████░░░░", `width` characters wide.
std::string bar(double share, int width);

// Appears only when the work is slow: redrawn in place on a terminal, and a line every few seconds elsewhere.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void show(std::string_view activity, uint64_t done, uint64_t total);
  void clear();

 private:
  Stopwatch stopwatch_;
  double shown_at_ = 0;
  bool on_screen_ = false;
};

}  // namespace plimsoll::cli
