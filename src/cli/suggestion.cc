#include "cli/suggestion.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace plimsoll::cli {
namespace {

// Two neighbours that are swapped are one slip.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<size_t> before_last(b.size() + 1), last(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  const size_t most = typed.size() > 5 ? 2 : 1;
  const auto distance = [&](const std::string& word) {
    return typed.size() > 3 && word.starts_with(typed) ? 1 : slips_between(typed, word);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  return nearest != known.end() && distance(*nearest) <= most ? "; did you mean " + *nearest + "?" : "";
}

}  // namespace plimsoll::cli
