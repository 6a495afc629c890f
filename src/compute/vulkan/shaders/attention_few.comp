// One query for each workgroup, four pages at a time. A thread takes a row of the keys, and then columns of the values.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

const uint kRun = 32;
#include "attention.glsl"

layout(constant_id = 0) const uint kLargestSize = 128;
layout(local_size_x = 256) in;

const uint kThreads = 256, kPages = kThreads / kPageRows, kColumns = (kLargestSize + kThreads - 1) / kThreads;

shared float asked[kLargestSize], weights[kPages][kPageRows], tops[kPages], keeps[kPages], lanes[16];

float score_of(uint row) {
  const Line line = key_line(page_at(row), row % kPageRows);
  float score = 0, run[kRun];
  for (uint first = 0; first < size; first += kRun) {
    load(line, first, run);
    [[unroll]] for (uint i = 0; i < kRun; ++i) score = fused(asked[first + i], run[i], score);
  }
  return times(score, score_scale);
}

void main() {
  const uint thread = gl_LocalInvocationIndex, row = thread % kPageRows, page = thread / kPageRows;
  const uint query = gl_WorkGroupID.x, begin = start_of(query), end = end_of(query);
  for (uint i = thread; i < kLargestSize; i += kThreads) {
    asked[i] = i < size ? own(queries, query).at[min(i, size - 1)] : 0;
  }
  float highest = first_highest(query), lane = thread == 0 && highest > kLowestScore ? 1 : 0;
  vec2 means = vec2(0);
  barrier();

  for (uint start = begin / kPageRows * kPageRows; start < end; start += kThreads) {
    const float found = score_of(min(start + thread, end - 1));
    const float score = start + thread >= begin && start + thread < end ? found : 2 * kLowestScore;
    weights[page][row] = score;
    barrier();
    float top = score;
    for (uint i = 0; i < kPageRows; ++i) top = max(top, weights[page][i]);
    if (row == 0) tops[page] = top;
    barrier();
    float before = highest;
    [[unroll]] for (uint i = 0; i < kPages; ++i) {
      if (i == page) before = highest;
      highest = max(highest, tops[i]);
    }
    weights[page][row] = weight_of(score, max(before, top));
    if (row == 0) keeps[page] = weight_of(before, max(before, top));
    barrier();
    for (uint next = 0, from = start; next < kPages && from < end; ++next, from += kPageRows) {
      lane = times(lane, keeps[next]);
      [[unroll]] for (uint i = 0; i < kPageRows; i += 16) lane = plus(lane, weights[next][i + thread % 16]);
      for (uint j = 0; j < kColumns && thread + j * kThreads < size; ++j) {
        const Line line = value_line(page_at(from), thread + j * kThreads, min(kPageRows, end - from));
        float mean = times(means[j], keeps[next]), run[kRun];
        for (uint first = 0; first < line.count; first += kRun) {
          load(line, first, run);
          [[unroll]] for (uint i = 0; i < kRun; ++i) mean = fused(weights[next][first + i], run[i], mean);
        }
        means[j] = mean;
      }
    }
    barrier();
  }

  if (thread < 16) lanes[thread] = lane;
  barrier();
  for (uint j = 0; j < kColumns && thread + j * kThreads < size; ++j) {
    own(results, query).at[thread + j * kThreads] = divided(means[j], total_of(lanes));
  }
}
