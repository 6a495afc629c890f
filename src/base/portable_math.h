// Functions that give the same bits on every machine, as the system's do not. They use only the basic operations on
// doubles, and are right to about 15 digits, so a float is nearly always the nearest one.
#pragma once

namespace plimsoll::portable {

double exp(double x);
double log(double x);
double log1p(double x);
double erf(double x);  // to about 10 digits
inline double pow(double base, double exponent) { return exp(exponent * log(base)); }

struct Turn {
  double cosine, sine;
};
Turn turn(double angle);

inline float exp(float x) { return static_cast<float>(exp(double{x})); }
inline float log(float x) { return static_cast<float>(log(double{x})); }

}  // namespace plimsoll::portable
