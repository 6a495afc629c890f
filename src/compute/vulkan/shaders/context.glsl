// A step's rows follow every stored position, so a row sees all those before it, and no kernel reads positions.
const uint kPageRows = 64;
const uint kHalves = 0, kFloats = 1, kCodes = 2;
const float kLowestScore = -1e30;

uint element_bytes(uint type) { return type == kFloats ? 4 : type == kHalves ? 2 : 1; }

// `scale` is read only for codes.
float stored_value(uint type, uint64_t elements, uint index, uint64_t scale) {
  if (type == kHalves) return from_half(half_at(elements + 2 * index));
  if (type == kFloats) return Floats(elements).at[index];
  return times(float(signed_byte_at(elements + index)), from_half(half_at(scale)));
}
