// Four queries of one sequence and KV head for each workgroup, a page at a time. A thread takes a row of the keys for
// two queries, and then columns of the values for all.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "context.glsl"
#include "ordered_sum.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows queries, results, sinks;
  Addresses pages;
  uint page_count, first_row, rows, seen_by_all, window, group, size, block, head_step;
  uint key_type, keys, key_scales, value_type, values, value_scales;
  float score_scale;
};

const uint kQueries = 4, kLargestHead = 512, kColumns = kLargestHead / gl_WorkGroupSize.x;

shared float asked[kQueries][kLargestHead], weights[kQueries][kPageRows], keeps[kQueries], lanes[kQueries][16];

// Queries past the last repeat it.
uint index_of(uint query) { return min(gl_WorkGroupID.x * kQueries + query, rows * group - 1); }
Floats own(Rows all_rows, uint query) {
  return floats(all_rows, index_of(query) / group, gl_WorkGroupID.y * group + index_of(query) % group);
}
uint end_of(uint query) { return seen_by_all > 0 ? seen_by_all : first_row + index_of(query) / group + 1; }
uint start_of(uint query) { return window == 0 ? 0 : end_of(query) - min(window, end_of(query)); }

void main() {
  const uint thread = gl_LocalInvocationIndex, row = thread % kPageRows, pair = thread / kPageRows * 2;
  const uint block_bits = findLSB(block);
  float means[kColumns][kQueries];
  [[unroll]] for (uint query = 0; query < kQueries; ++query) {
    for (uint i = thread; i < size; i += gl_WorkGroupSize.x) asked[query][i] = own(queries, query).at[i];
    [[unroll]] for (uint j = 0; j < kColumns; ++j) means[j][query] = 0;
  }
  vec2 highest = vec2(kLowestScore), lane = vec2(0);
  [[unroll]] for (uint q = 0; q < 2; ++q) {
    if (sinks.address != 0) highest[q] = at_least(own(sinks, pair + q).at[0], kLowestScore);
    if (row == 0 && highest[q] > kLowestScore) lane[q] = 1;
  }
  barrier();

  const uint end = end_of(kQueries - 1);
  for (uint start = start_of(0) / kPageRows * kPageRows; start < end; start += kPageRows) {
    const uint64_t page = pages.at[start / kPageRows % page_count] + gl_WorkGroupID.y * head_step;
    vec2 scores = vec2(0);
    for (uint i = 0; i < size; ++i) {
      const uint64_t scale = page + key_scales + 2 * ((i >> block_bits) * kPageRows + row);
      const float key = stored_value(key_type, page + keys, i * kPageRows + row, scale);
      [[unroll]] for (uint q = 0; q < 2; ++q) scores[q] = fused(asked[pair + q][i], key, scores[q]);
    }
    [[unroll]] for (uint q = 0; q < 2; ++q) {
      const bool is_seen = start + row >= start_of(pair + q) && start + row < end_of(pair + q);
      weights[pair + q][row] = scores[q] = is_seen ? times(scores[q], score_scale) : 2 * kLowestScore;
    }
    barrier();
    const vec2 before = highest;
    for (uint i = 0; i < kPageRows; ++i) highest = max(highest, vec2(weights[pair][i], weights[pair + 1][i]));
    barrier();
    [[unroll]] for (uint q = 0; q < 2; ++q) {
      weights[pair + q][row] = weight_of(scores[q], highest[q]);
      if (row == 0) keeps[pair + q] = weight_of(before[q], highest[q]);
    }
    barrier();
    [[unroll]] for (uint q = 0; q < 2; ++q) {
      lane[q] = times(lane[q], keeps[pair + q]);
      [[unroll]] for (uint i = 0; i < kPageRows; i += 16) lane[q] = plus(lane[q], weights[pair + q][i + row % 16]);
    }
    [[unroll]] for (uint j = 0; j < kColumns; ++j) {
      const uint column = thread + j * gl_WorkGroupSize.x;
      if (column >= size) continue;
      [[unroll]] for (uint query = 0; query < kQueries; ++query) means[j][query] = times(means[j][query], keeps[query]);
      for (uint i = 0; i < min(kPageRows, end - start); ++i) {
        const uint64_t scale = page + value_scales + 2 * ((column >> block_bits) * kPageRows + i);
        const float value = stored_value(value_type, page + values, i * size + column, scale);
        [[unroll]] for (uint query = 0; query < kQueries; ++query) {
          means[j][query] = fused(weights[query][i], value, means[j][query]);
        }
      }
    }
    barrier();
  }

  [[unroll]] for (uint q = 0; q < 2; ++q) {
    if (row < 16) lanes[pair + q][row] = lane[q];
  }
  barrier();
  for (uint query = 0; query < min(kQueries, rows * group - gl_WorkGroupID.x * kQueries); ++query) {
    const float total = total_of(lanes[query]);
    for (uint j = 0, column = thread; column < size; ++j, column += gl_WorkGroupSize.x) {
      own(results, query).at[column] = divided(means[j][query], total);
    }
  }
}
