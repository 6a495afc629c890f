// Value by value.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows a, b, results;
  uint operation, heads, size, b_step;
  float x, y;
};

const uint kClear = 0, kCopy = 1, kScale = 2, kMultiply = 3, kDivide = 4, kAddScaled = 5, kAddProducts = 6, kClamp = 7,
           kSigmoid = 8, kSignedRoot = 9, kSwiglu = 10, kGeglu = 11, kSoftCap = 12, kGate = 13, kGateAll = 14,
           kGateBySoftplus = 15;

float result_of(float first, float second, float old) {
  switch (operation) {
    case kCopy: return first;
    case kScale: return times(first, x);
    case kMultiply: return times(first, second);
    case kDivide: return divided(first, x);
    case kAddScaled: return fused(first, x, old);
    case kAddProducts: return fused(first, second, old);
    case kClamp: return within(first, x, y);
    case kSigmoid: return times_sigmoid(1, first);
    case kSignedRoot: return first == 0 ? first : with_sign_of(root(at_least(abs(first), x)), first);
    case kSwiglu: return swiglu(first, second);
    case kGeglu: return geglu(first, second);
    case kSoftCap: return capped(first, x);
    case kGate: return times_sigmoid(first, second);
    case kGateAll: return times(first, times_sigmoid(1, second));
    case kGateBySoftplus: return times(first, softplus(second));
  }
  return 0;
}

void main() {
  const uint row = gl_WorkGroupID.y, head = gl_GlobalInvocationID.x / size, i = gl_GlobalInvocationID.x % size;
  if (head >= heads) return;
  Floats result = floats(results, row, head);
  float second = 0, old = 0;
  if (b.address != 0) second = floats(b, row, head).at[i * b_step];
  if (operation == kAddScaled || operation == kAddProducts) old = result.at[i];
  result.at[i] = result_of(floats(a, row, head).at[i], second, old);
}
