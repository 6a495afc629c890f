// What the two kinds of attention share. The grid is queries of one sequence by KV heads. The includer says in kRun how
// many loads a thread has under way at once.
#include "context.glsl"
#include "ordered_sum.glsl"

layout(push_constant) uniform Arguments {
  Rows queries, results, sinks;
  Addresses pages;
  uint page_count, first_row, rows, seen_by_all, window, group, size, block, head_step;
  uint key_type, keys, key_scales, value_type, values, value_scales;
  float score_scale;
};

Floats own(Rows all_rows, uint query) {
  return floats(all_rows, query / group, gl_WorkGroupID.y * group + query % group);
}
uint end_of(uint query) { return seen_by_all > 0 ? seen_by_all : first_row + query / group + 1; }
uint start_of(uint query) { return window == 0 ? 0 : end_of(query) - min(window, end_of(query)); }
uint64_t page_at(uint row) { return pages.at[row / kPageRows % page_count] + gl_WorkGroupID.y * head_step; }

// What a softmax starts from.
float first_highest(uint query) {
  const float sink = Floats(readable(sinks.address, uint64_t(own(sinks, query)) - sinks.address, queries)).at[0];
  return sinks.address != 0 ? at_least(sink, kLowestScore) : kLowestScore;
}

// Elements and scales that lie at even steps. Those past the last repeat it.
struct Line {
  uint type;
  uint64_t elements, scales;
  uint step, scale_shift, scale_step, count;
};

Line key_line(uint64_t page, uint row) {
  return Line(key_type, page + keys + row * element_bytes(key_type), page + key_scales + 2 * row, kPageRows,
              findLSB(block), 2 * kPageRows, size);
}

Line value_line(uint64_t page, uint column, uint count) {
  return Line(value_type, page + values + column * element_bytes(value_type),
              page + value_scales + 2 * kPageRows * (column / block), size, 0, 2, count);
}

void load_as(uint type, Line line, uint first, out float run[kRun]) {
  [[unroll]] for (uint i = 0; i < kRun; ++i) {
    const uint index = min(first + i, line.count - 1);
    run[i] = stored_value(type, line.elements, index * line.step,
                          line.scales + (index >> line.scale_shift) * line.scale_step);
  }
}

// With a branch for each element, each load would wait for the one before.
void load(Line line, uint first, out float run[kRun]) {
  if (line.type == kHalves) {
    load_as(kHalves, line, first, run);
  } else if (line.type == kFloats) {
    load_as(kFloats, line, first, run);
  } else {
    load_as(kCodes, line, first, run);
  }
}
