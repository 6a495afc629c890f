#include "store/dense_cache.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "support/faulty_disk.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

// Groups of up to four matrices of random sizes, some of which come again in later groups.
DenseSet random_set(std::mt19937& random, uint32_t groups, uint64_t& file_size) {
  DenseSet set{.first_of_head = groups - 2};
  std::vector<StoredMatrix> all;
  for (uint32_t group = 0; group < groups; ++group) {
    auto& matrices = set.groups.emplace_back();
    for (uint32_t count = random() % 5; count > 0; --count) {
      const bool again = !all.empty() && random() % 10 == 0;
      const StoredMatrix fresh{WeightType::F32, static_cast<uint32_t>(1 + random() % 200), 33, 0, file_size};
      matrices.push_back(again ? all[random() % all.size()] : all.emplace_back(fresh));
      file_size += fresh.size().count();
    }
  }
  return set;
}

TEST(DensePolicy, SpreadsWhatStreamsEvenlyAndKeepsToTheBudget) {
  DenseSet set;
  for (uint64_t i = 0; i < 256; ++i) set.groups.push_back({{WeightType::F32, 1000, 1024, 0, i << 22}});
  const DensePolicy policy(set);
  Bytes read_before = Bytes::max();
  for (uint64_t tenths = 1; tenths <= 10; ++tenths) {
    const Bytes budget(policy.full_bytes().count() / 10 * tenths + 10);
    const DensePolicy::Split split = policy.split(budget);
    EXPECT_LE(split.bytes(), budget);
    EXPECT_LT(split.read, std::exchange(read_before, split.read));
    for (size_t first = 0; first < 256; first += 32) {
      const auto streamed = std::ranges::count_if(policy.matrices().subspan(first, 32),
                                                  [&](const auto& matrix) { return matrix.rank < split.streamed; });
      EXPECT_NEAR(static_cast<double>(streamed), split.streamed / 8.0, 1.5) << tenths;
    }
  }
  EXPECT_EQ(read_before, Bytes());
}

TEST(DenseCache, GivesTheFilesBytesInAnyOrderAndBudget) {
  const ScratchFolder scratch;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    uint64_t size = 1;
    const DenseSet set = random_set(random, 12, size);
    std::string file(size, 0);
    std::ranges::generate(file, [&] { return static_cast<char>(random()); });
    const std::array paths{scratch.write(std::to_string(seed), file)};
    FaultyDisk disk(*open_disk(paths), {.seed = seed});
    DiskDispatcher dispatcher(disk);
    DenseCache cache(set, dispatcher);
    const Bytes floor = cache.policy().floor_bytes(), spare = cache.policy().full_bytes() - floor;
    for (uint32_t turn = 0, group = 0; turn < 200; ++turn) {
      if (turn % 40 == 0) {
        const Bytes budget = floor + Bytes(spare.count() * (random() % 5) / 4);
        ASSERT_TRUE(cache.resize(budget).ok());
        ASSERT_LE(cache.bytes(), budget);
      }
      cache.begin_step(turn % 50 < 30);
      group = (random() % 8 == 0 ? random() : group + 1) % 12;
      ASSERT_TRUE(cache.lease(group).ok());
      dispatcher.poll();
      for (const StoredMatrix& stored : set.groups[group]) {
        const WeightView view = cache.matrix(stored).value_or(WeightView());
        ASSERT_EQ(std::memcmp(view.data, &file[stored.offset], stored.size().count()), 0) << seed << ", turn " << turn;
      }
    }
  }
}

}  // namespace
}  // namespace plimsoll
