// A float sum has 16 lanes. This adds their upper half to the lower, again and again.
float total_of(float lanes[16]) {
  [[unroll]] for (uint count = 8; count > 0; count /= 2) {
    [[unroll]] for (uint i = 0; i < count; ++i) lanes[i] = plus(lanes[i], lanes[i + count]);
  }
  return lanes[0];
}
