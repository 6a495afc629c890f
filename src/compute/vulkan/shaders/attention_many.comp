// As many queries as shared memory holds for each workgroup, a page at a time. A thread takes a row of the keys for
// half of the queries, and then columns of the values for all.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

const uint kRun = 8;
#include "attention.glsl"

layout(constant_id = 0) const uint kLargestSize = 128;
layout(local_size_x = 128) in;

// A quad is four queries.
const uint kThreads = 128, kQueries = 4096 / kLargestSize, kQuads = kQueries / 4, kOwnQuads = kQuads / 2;
const uint kColumns = kLargestSize / kThreads;

// The odd row length keeps neighbouring threads in different banks.
shared vec4 asked[kLargestSize][kQuads], weights[kPageRows][kQuads + 1], highest[kQuads], keeps[kQuads];
shared uvec4 starts[kQuads], ends[kQuads];
shared float lanes[kQueries][16];

// Queries past the last repeat it.
uint query_at(uint index) { return min(gl_WorkGroupID.x * kQueries + index, rows * group - 1); }

vec4 fused_each(vec4 a, float b, vec4 c) {
  return vec4(fused(a.x, b, c.x), fused(a.y, b, c.y), fused(a.z, b, c.z), fused(a.w, b, c.w));
}

void weigh_page(uint start) {
  const uint thread = gl_LocalInvocationIndex, row = thread % kPageRows, first_quad = thread / kPageRows * kOwnQuads;
  const Line line = key_line(page_at(start), row);
  vec4 scores[kOwnQuads];
  [[unroll]] for (uint quad = 0; quad < kOwnQuads; ++quad) scores[quad] = vec4(0);
  for (uint first = 0; first < size; first += kRun) {
    float run[kRun];
    load(line, first, run);
    [[unroll]] for (uint i = 0; i < kRun; ++i) {
      [[unroll]] for (uint quad = 0; quad < kOwnQuads; ++quad) {
        scores[quad] = fused_each(asked[first + i][first_quad + quad], run[i], scores[quad]);
      }
    }
  }
  [[unroll]] for (uint quad = 0; quad < kOwnQuads; ++quad) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const bool is_seen = start + row >= starts[first_quad + quad][i] && start + row < ends[first_quad + quad][i];
      scores[quad][i] = is_seen ? times(scores[quad][i], score_scale) : 2 * kLowestScore;
    }
    weights[row][first_quad + quad] = scores[quad];
  }
  barrier();
  if (thread < kQuads) {
    const vec4 before = highest[thread];
    vec4 top = before, keep;
    for (uint i = 0; i < kPageRows; ++i) top = max(top, weights[i][thread]);
    [[unroll]] for (uint i = 0; i < 4; ++i) keep[i] = weight_of(before[i], top[i]);
    highest[thread] = top;
    keeps[thread] = keep;
  }
  barrier();
  [[unroll]] for (uint quad = 0; quad < kOwnQuads; ++quad) {
    const vec4 top = highest[first_quad + quad];
    [[unroll]] for (uint i = 0; i < 4; ++i) scores[quad][i] = weight_of(scores[quad][i], top[i]);
    weights[row][first_quad + quad] = scores[quad];
  }
  barrier();
  for (uint query = thread / 16; query < kQueries; query += kThreads / 16) {
    float lane = times(lanes[query][thread % 16], keeps[query / 4][query % 4]);
    for (uint i = thread % 16; i < kPageRows; i += 16) lane = plus(lane, weights[i][query / 4][query % 4]);
    lanes[query][thread % 16] = lane;
  }
}

void main() {
  const uint thread = gl_LocalInvocationIndex;
  for (uint i = thread; i < kLargestSize * kQuads; i += kThreads) {
    const uint column = i / kQuads, quad = i % kQuads;
    vec4 four;
    [[unroll]] for (uint j = 0; j < 4; ++j) four[j] = own(queries, query_at(4 * quad + j)).at[min(column, size - 1)];
    asked[column][quad] = column < size ? four : vec4(0);
  }
  for (uint query = thread / 16; query < kQueries; query += kThreads / 16) {
    lanes[query][thread % 16] = thread % 16 == 0 && first_highest(query_at(query)) > kLowestScore ? 1 : 0;
  }
  if (thread < kQuads) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint query = query_at(4 * thread + i);
      highest[thread][i] = first_highest(query);
      starts[thread][i] = start_of(query);
      ends[thread][i] = end_of(query);
    }
  }
  vec4 means[kColumns][kQuads];
  [[unroll]] for (uint i = 0; i < kColumns * kQuads; ++i) means[i / kQuads][i % kQuads] = vec4(0);
  barrier();

  const uint end = end_of(query_at(kQueries - 1));
  for (uint start = start_of(query_at(0)) / kPageRows * kPageRows; start < end; start += kPageRows) {
    weigh_page(start);
    [[unroll]] for (uint j = 0; j < kColumns; ++j) {
      if (thread + j * kThreads >= size) continue;
      const Line line = value_line(page_at(start), thread + j * kThreads, min(kPageRows, end - start));
      [[unroll]] for (uint quad = 0; quad < kQuads; ++quad) {
        [[unroll]] for (uint i = 0; i < 4; ++i) means[j][quad][i] = times(means[j][quad][i], keeps[quad][i]);
      }
      for (uint first = 0; first < line.count; first += kRun) {
        float run[kRun];
        load(line, first, run);
        [[unroll]] for (uint i = 0; i < kRun; ++i) {
          [[unroll]] for (uint quad = 0; quad < kQuads; ++quad) {
            means[j][quad] = fused_each(weights[first + i][quad], run[i], means[j][quad]);
          }
        }
      }
    }
    barrier();
  }

  if (thread < kQueries) lanes[thread][0] = total_of(lanes[thread]);
  // Through shared memory, so that the division is not unrolled.
  [[unroll]] for (uint i = 0; i < kColumns * kQuads; ++i) {
    asked[thread + i / kQuads * kThreads][i % kQuads] = means[i / kQuads][i % kQuads];
  }
  barrier();
  for (uint query = 0; query < min(kQueries, rows * group - gl_WorkGroupID.x * kQueries); ++query) {
    for (uint column = thread; column < size; column += kThreads) {
      own(results, query_at(query)).at[column] = divided(asked[column][query / 4][query % 4], lanes[query][0]);
    }
  }
}
