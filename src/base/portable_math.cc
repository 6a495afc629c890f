#include "base/portable_math.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace plimsoll::portable {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A constant in parts that are short enough for their products with a whole number to be exact.
struct Split {
  double high, middle, low;

  // `rest` is what the double lacks.
  constexpr Split(double value, double rest)
      : high(static_cast<float>(value)), middle(static_cast<float>(value - high)), low(value - high - middle + rest) {}
};

constexpr Split kLn2(std::numbers::ln2, 2.3190468138462996e-17);
constexpr Split kQuarterTurn(std::numbers::pi / 2, 6.123233995736766e-17);

struct Reduced {
  double rest;
  uint64_t times;  // in its low bits
};

Reduced reduce(double x, const Split& step) {
  constexpr double kRounder = 0x1.8p52;
  const double shifted = x * (1 / (step.high + step.middle + step.low)) + kRounder, times = shifted - kRounder;
  return {x - times * step.high - times * step.middle - times * step.low, std::bit_cast<uint64_t>(shifted)};
}

constexpr auto kInverseFactorials = [] {
  std::array<double, 18> inverses{};
  double factorial = 1;
  for (size_t n = 0; n < inverses.size(); factorial *= static_cast<double>(++n)) inverses[n] = 1 / factorial;
  return inverses;
}();

// The sum of x^i / (first + 2i)!, up to `last`.
double every_other_term(double x, int first, int last) {
  double sum = kInverseFactorials[last];
  for (int n = last - 2; n >= first; n -= 2) sum = sum * x + kInverseFactorials[n];
  return sum;
}

}  // namespace

double exp(double x) {
  if (!(std::abs(x) < 708)) return x > 0 ? kInfinity : x < 0 ? 0 : x;
  const auto [rest, times] = reduce(x, kLn2);
  const double square = rest * rest;
  return (every_other_term(square, 0, 12) + rest * every_other_term(square, 1, 13)) *
         std::bit_cast<double>((times + 1023) << 52);
}

double log(double x) {
  if (!(x > 0 && x < kInfinity)) return x == 0 ? -kInfinity : x > 0 ? x : std::numeric_limits<double>::quiet_NaN();
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int n = 21; n > 0; n -= 2) series = series * (ratio * ratio) + 1.0 / n;
  return 2 * ratio * series + exponent * std::numbers::ln2;
}

// The quotient makes up for the rounding of the sum.
double log1p(double x) {
  const double sum = 1 + x;
  return sum == 1 ? x : log(sum) * (x / (sum - 1));
}

double erf(double x) {
  if (std::abs(x) > 5) return x > 0 ? 1 : -1;
  double term = x, sum = x;
  for (int n = 3; std::abs(term) > 1e-11 * std::abs(sum); n += 2) sum += term *= 2 * x * x / n;
  return 2 * std::numbers::inv_sqrtpi * exp(-x * x) * sum;
}

Turn turn(double angle) {
  const auto [rest, quarters] = reduce(angle, kQuarterTurn);
  const double cosine = every_other_term(-rest * rest, 0, 16), sine = rest * every_other_term(-rest * rest, 1, 17);
  const Turn within_half = (quarters & 1) != 0 ? Turn{-sine, cosine} : Turn{cosine, sine};
  return (quarters & 2) != 0 ? Turn{-within_half.cosine, -within_half.sine} : within_half;
}

}  // namespace plimsoll::portable
