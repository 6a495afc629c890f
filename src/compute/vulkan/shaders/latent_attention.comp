// Eight heads of one token for each workgroup, 16 stored rows at a time. A thread takes a row's score for one head, and
// then columns of the rows for all.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "context.glsl"

// As KeyRows.
struct Plane {
  uint offset, row_bytes, rotated, plain, type;
};

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows queries, results;
  uint64_t sinks, chosen;
  Addresses pages;
  Plane keys, values;
  uint chosen_stride, chosen_run, first_row, heads, size, result_size;
  float score_scale;
};

const uint kHeads = 8, kTileRows = 16, kMostWidth = 640, kThreads = 128, kColumns = kMostWidth / kThreads;
const uint kKeys = 0, kValues = 1;

shared float asked[kHeads][kMostWidth + 1], weights[kHeads][kTileRows], keeps[kHeads], shares[kHeads];
shared float slice[kTileRows][kThreads + 1];
shared uint64_t tile[2][kTileRows];

uint64_t row_in(Plane plane, uint row) {
  return pages.at[row / kPageRows] + plane.offset + row % kPageRows * plane.row_bytes;
}

// A column of the tile's rows. With a branch for each row, each load would wait for the one before.
void load(Plane plane, uint which, uint column, out float run[kTileRows]) {
  if (plane.type == kFloats) {
    [[unroll]] for (uint i = 0; i < kTileRows; ++i) run[i] = stored_value(kFloats, tile[which][i], column, 0);
  } else if (plane.type == kHalves || column < plane.rotated) {
    [[unroll]] for (uint i = 0; i < kTileRows; ++i) run[i] = stored_value(kHalves, tile[which][i], column, 0);
  } else {
    const uint index = column - plane.rotated;
    [[unroll]] for (uint i = 0; i < kTileRows; ++i) {
      const uint64_t codes = tile[which][i] + 2 * plane.rotated;
      run[i] = stored_value(kCodes, codes, index, codes + plane.plain + 2 * (index / 32));
    }
  }
}

void main() {
  const uint thread = gl_LocalInvocationIndex, place = thread % kTileRows, head = thread / kTileRows;
  const uint token = gl_WorkGroupID.y, first_head = gl_WorkGroupID.x * kHeads, own = min(first_head + head, heads - 1);
  for (uint i = place; i < size; i += kTileRows) asked[head][i] = floats(queries, token, own).at[i];
  float means[kColumns][kHeads];
  [[unroll]] for (uint i = 0; i < kColumns * kHeads; ++i) means[i / kHeads][i % kHeads] = 0;
  const float sink = Floats(readable(sinks, 4 * own, queries)).at[0];
  float highest = sinks != 0 ? sink : kLowestScore, sum = sinks != 0 ? 1.0 : 0.0;

  // The chosen runs come first, and then the unfinished one. With none chosen, every row is seen.
  Words picks = Words(readable(chosen, 4 * uint64_t(token) * chosen_stride, queries));
  const uint runs = picks.at[0], in_runs = chosen != 0 ? runs * chosen_run : 0;
  const uint stored = first_row + token + 1, end = in_runs == 0 ? stored : in_runs + stored % chosen_run;
  const uint first_column = values.rotated + values.plain - result_size;
  for (uint start = 0; start < end; start += kTileRows) {
    const uint count = min(kTileRows, end - start), cursor = start + min(place, count - 1);
    uint row = stored - (end - cursor);
    if (cursor < in_runs) row = picks.at[1 + cursor / chosen_run] * chosen_run + cursor % chosen_run;
    const uint64_t key = row_in(keys, row), value = row_in(values, row);
    barrier();
    if (head <= kValues) tile[head][place] = head == kKeys ? key : value;
    float score = 0, run[kTileRows];
    for (uint first = 0; first < size; first += kThreads) {
      barrier();
      load(keys, kKeys, min(first + thread, size - 1), run);
      [[unroll]] for (uint i = 0; i < kTileRows; ++i) slice[i][thread] = run[i];
      barrier();
      const uint width = min(kThreads, size - first);
      for (uint i = 0; i < width; ++i) score = fused(slice[place][i], asked[head][first + i], score);
    }
    weights[head][place] = score = times(score, score_scale);
    barrier();
    const float before = highest;
    for (uint i = 0; i < count; ++i) highest = max(highest, weights[head][i]);
    barrier();
    weights[head][place] = place < count ? weight_of(score, highest) : 0;
    if (place == 0) keeps[head] = weight_of(before, highest);
    barrier();
    sum = times(sum, keeps[head]);
    for (uint i = 0; i < count; ++i) sum = plus(sum, weights[head][i]);
    [[unroll]] for (uint j = 0; j < kColumns; ++j) {
      const uint column = thread + j * kThreads;
      if (column >= result_size) continue;
      [[unroll]] for (uint h = 0; h < kHeads; ++h) means[j][h] = times(means[j][h], keeps[h]);
      load(values, kValues, first_column + column, run);
      [[unroll]] for (uint i = 0; i < kTileRows; ++i) {
        [[unroll]] for (uint h = 0; h < kHeads; ++h) means[j][h] = fused(run[i], weights[h][i], means[j][h]);
      }
    }
  }

  if (place == 0) shares[head] = divided(1, sum);
  barrier();
  [[unroll]] for (uint i = 0; i < kColumns * kHeads; ++i) {
    const uint column = thread + i / kHeads * kThreads, h = i % kHeads;
    if (column >= result_size || first_head + h >= heads) continue;
    floats(results, token, first_head + h).at[column] = times(means[i / kHeads][h], shares[h]);
  }
}
