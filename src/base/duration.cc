#include "base/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace plimsoll {

std::optional<double> parse_duration(std::string_view text) {
  constexpr auto kUnits =
      std::to_array<std::pair<std::string_view, double>>({{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  const size_t size = text.size();
  double seconds = 0;
  do {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    if (error != std::errc() || std::signbit(number)) return {};
    const bool is_bare = text.size() == size && end == text.end();
    text = {end, text.end()};
    const auto unit = std::ranges::find_if(kUnits, [&](const auto& each) { return text.starts_with(each.first); });
    if (unit == kUnits.end() && !is_bare) return {};
    seconds += is_bare ? number : number * unit->second;
    text.remove_prefix(is_bare ? 0 : unit->first.size());
  } while (!text.empty());
  if (!std::isfinite(seconds)) return {};
  return is_negative ? -seconds : seconds;
}

}  // namespace plimsoll
