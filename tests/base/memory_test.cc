#include <gtest/gtest.h>

#include <atomic>
#include <vector>

#include "base/arena.h"
#include "base/mapping.h"
#include "base/search.h"
#include "base/thread_pool.h"

namespace plimsoll {
namespace {

TEST(Arena, CountsWhatItWouldHandOut) {
  const auto carve = [](Arena& arena) { return std::pair{arena.take<char>(3), arena.take<float>(10, 100)}; };
  Arena counting = Arena::counting();
  carve(counting);
  EXPECT_EQ(counting.used(), Bytes(64 + 4000));
  EXPECT_EQ(counting.largest(), Bytes(4000));

  const Mapping memory = *Mapping::create(counting.used());
  Arena real(memory.bytes());
  EXPECT_EQ(reinterpret_cast<std::byte*>(carve(real).second), memory.data() + 64);
  EXPECT_EQ(real.used(), counting.used());
}

TEST(Arena, OverflowSticks) {
  Arena arena = Arena::counting();
  arena.take<float>(1ULL << 40, 1ULL << 40);
  arena.take<char>(1);
  EXPECT_TRUE(arena.used().overflowed());
}

TEST(Mapping, ARefusalIsAnError) { EXPECT_EQ(Mapping::create(GiB(1ULL << 30)).error().kind, ErrorKind::kDoesNotFit); }

TEST(Mapping, PartsOutliveEachOther) {
  const Bytes page = Mapping::cost(Bytes(1));
  Mapping rest = *Mapping::create(page * 3);
  rest.data()[page.count()] = std::byte{7};
  EXPECT_EQ(rest.split_off(page).size(), page);
  EXPECT_EQ(rest.size(), page * 2);
  EXPECT_EQ(rest.data()[0], std::byte{7});
}

TEST(LargestThat, FindsEveryBoundary) {
  for (uint32_t boundary = 0; boundary <= 40; ++boundary) {
    EXPECT_EQ(largest_that(33, [&](uint32_t n) { return n <= boundary; }), std::min(boundary, 33U));
  }
}

TEST(ThreadPool, RunsEveryIndexOnce) {
  for (const uint32_t threads : {1, 2, 5}) {
    const auto pool = *ThreadPool::create(threads);
    for (uint32_t count = 0; count < 300; ++count) {
      std::vector<std::atomic<int>> runs(count);
      pool->for_each(count, [&](uint32_t i) { ++runs[i]; });
      for (const auto& each : runs) ASSERT_EQ(each, 1);
    }
  }
}

TEST(ThreadPool, WhatRunsBesideAJobMayUseThePoolToo) {
  const auto pool = *ThreadPool::create(3);
  for (uint32_t count = 0; count < 100; ++count) {
    std::atomic<uint32_t> outer = 0;
    std::atomic<uint32_t> inner = 0;
    pool->for_ranges(
        count, [&](uint32_t begin, uint32_t end) { outer += end - begin; },
        [&] { pool->for_each(50, [&](uint32_t) { ++inner; }); });
    ASSERT_EQ(std::pair(outer.load(), inner.load()), std::pair(count, 50U));
  }
}

}  // namespace
}  // namespace plimsoll
