// The CPU's arithmetic. Vulkan promises only sums and products exactly, so all else is built from those and integers.
// Subnormal numbers may count as zeros.
#extension GL_EXT_spirv_intrinsics : require

spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE

float plus(float a, float b) {
  precise float sum = a + b;
  return sum;
}
float minus(float a, float b) {
  precise float difference = a - b;
  return difference;
}
float times(float a, float b) {
  precise float product = a * b;
  return product;
}

#ifdef HAS_FMA
spirv_instruction(extensions = ["SPV_KHR_fma"], capabilities = [6030], id = 4427)
float fused(float a, float b, float c);
#else
float fused(float a, float b, float c) {
  precise float result = fma(a, b, c);
  return result;
}
#endif

const uint kSign = 0x80000000u, kInfinity = 0x7F800000u, kNan = 0x7FC00000u, kLeastNormal = 0x00800000u;

uint magnitude_bits(float value) { return floatBitsToUint(value) & ~kSign; }
uint significand(uint bits) { return bits & (kLeastNormal - 1) | kLeastNormal; }
float with_sign_of(float value, float other) {
  return uintBitsToFloat(magnitude_bits(value) | floatBitsToUint(other) & kSign);
}

// `digits` has 25 bits, of which the last is rounded away, to even.
uint rounded_bits(int exponent, uint digits, bool inexact) {
  if (exponent <= 0) return 0;
  if (exponent >= 255) return kInfinity;
  const uint up = digits & (inexact ? 1u : digits >> 1) & 1u;
  return (uint(exponent - 1) << 23) + (digits >> 1) + up;
}

float divided(float a, float b) {
  const uint top = magnitude_bits(a), bottom = magnitude_bits(b), divisor = significand(bottom);
  const bool is_smaller = significand(top) < divisor;
  uint rest = significand(top) << (is_smaller ? 1 : 0), digits = 0;
  for (int i = 0; i < 25; ++i) {
    const bool fits = rest >= divisor;
    digits = digits << 1 | (fits ? 1u : 0u);
    rest = (fits ? rest - divisor : rest) << 1;
  }
  uint bits = rounded_bits(int(top >> 23) - int(bottom >> 23) + (is_smaller ? 126 : 127), digits, rest != 0);
  const bool vanishes = top < kLeastNormal || bottom == kInfinity, grows = bottom < kLeastNormal || top == kInfinity;
  if (vanishes) bits = 0;
  if (grows) bits = kInfinity;
  if (vanishes && grows || max(top, bottom) > kInfinity) bits = kNan;
  return uintBitsToFloat(bits | (floatBitsToUint(a) ^ floatBitsToUint(b)) & kSign);
}

// `value` is not negative.
float root(float value) {
  const uint bits = magnitude_bits(value), exponent = bits >> 23;
  if (bits < kLeastNormal || bits >= kInfinity) return value;
  uint source = significand(bits) << ((exponent & 1u) != 0 ? 7 : 8), rest = 0, digits = 0;
  for (int i = 0; i < 25; ++i) {
    rest = rest << 2 | source >> 30;
    source <<= 2;
    const uint trial = digits << 2 | 1u;
    const bool fits = rest >= trial;
    digits = digits << 1 | (fits ? 1u : 0u);
    rest = fits ? rest - trial : rest;
  }
  return uintBitsToFloat(rounded_bits(int(exponent + 127) >> 1, digits, rest != 0));
}

float from_half(uint bits) {
  const uint size = bits & 0x7FFFu;
  const uint wide = size < 0x400u ? floatBitsToUint(times(float(size), uintBitsToFloat(103u << 23)))
                                  : (size << 13) + ((size < 0x7C00u ? 112u : 224u) << 23);
  return uintBitsToFloat(wide | (bits & 0x8000u) << 16);
}

// What is too large becomes the largest.
uint to_half(float value) {
  const uint size = min(magnitude_bits(value), floatBitsToUint(65504.0));
  const uint bits = size < 113u << 23 ? floatBitsToUint(plus(uintBitsToFloat(size), 0.5)) - floatBitsToUint(0.5)
                                      : (size - (112u << 23) + 0xFFFu + (size >> 13 & 1u)) >> 13;
  return bits | floatBitsToUint(value) >> 16 & 0x8000u;
}

// exp(x) is (1 + the result) * 2^power.
float reduced_exponential(float x, out int power) {
  power = int(fused(x, 1.44269502, with_sign_of(0.5, x)));
  const float rest = fused(float(power), -1.42860677e-6, fused(float(power), -0.693145752, x));
  const float square = times(rest, rest);
  const float low = fused(square, fused(0.00833336078, rest, 0.0416664854), fused(0.166666672, rest, 0.5));
  return fused(fused(times(square, square), fused(0.000198527618, rest, 0.00139304355), low), square, rest);
}

float doubled(float value, int power) { return intBitsToFloat(floatBitsToInt(value) + (power << 23)); }

float exponential(float x) {
  if (isnan(x)) return x;
  if (x < -87 || x > 88) return x < 0 ? 0.0 : uintBitsToFloat(kInfinity);
  int power;
  const float rest = reduced_exponential(x, power);
  return doubled(plus(rest, 1), power);
}

float at_most(float value, float most) { return value > most ? most : value; }
float at_least(float value, float least) { return value < least ? least : value; }
float within(float value, float least, float most) { return at_most(at_least(value, least), most); }

float times_sigmoid(float value, float gate) { return divided(value, plus(1, exponential(at_most(-gate, 80)))); }

float softplus(float value) {
  const float small = exponential(at_least(-abs(value), -80)), ratio = divided(small, plus(small, 2));
  const float inverses[] = {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0};
  float series = 0;
  [[unroll]] for (int i = 0; i < inverses.length(); ++i) series = fused(series, times(ratio, ratio), inverses[i]);
  return fused(plus(ratio, ratio), series, at_least(value, 0));
}

// cap * tanh(value / cap)
float capped(float value, float cap) {
  if (isnan(value)) return value;
  const float x = divided(value, cap), twice = times(abs(x), 2);
  if (abs(x) > 18.714973875) return with_sign_of(cap, x);
  int power;
  float grown = reduced_exponential(twice, power);
  if (twice >= 0.346573591) grown = minus(doubled(plus(grown, 1), power), 1);
  return times(with_sign_of(divided(grown, plus(grown, 2)), x), cap);
}

float swiglu(float gate, float up) { return times(times_sigmoid(gate, gate), up); }

float geglu(float gate, float up) {
  const float linear = 1.5957691216057308;
  return times(times_sigmoid(gate, times(gate, fused(times(gate, gate), times(linear, 0.044715), linear))), up);
}

// A score's weight in a softmax.
float weight_of(float score, float highest) {
  const float exponent = minus(score, highest);
  return exponent < -60 ? 0.0 : exponential(exponent);
}
