// A file of known bytes, and room to read it into.
#pragma once

#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "io/disk.h"
#include "support/scratch_folder.h"

namespace plimsoll {

class DiskFixture : public ::testing::Test {
 protected:
  static constexpr uint64_t kBlock = kDiskAlignment;
  static constexpr uint64_t kBlocks = 1024;
  static constexpr uint64_t kTail = 100;  // bytes of the file after its last whole block

  DiskFixture() : contents_(kBlocks * kBlock + kTail, '\0'), memory_(kBlocks + 2) {
    std::mt19937 random(1);
    for (size_t i = 0; i < contents_.size(); i += 4) {
      const auto word = static_cast<uint32_t>(random());
      std::memcpy(&contents_[i], &word, 4);
    }
    paths_.push_back(folder_.write("weights.bin", contents_));
  }

  std::unique_ptr<Disk> open(DiskOptions options = {}) const { return *open_disk(paths_, options); }

  // Into the same place in memory as in the file, and tagged with its first block.
  Read blocks(uint64_t first, uint64_t count) {
    return {.file = 0,
            .offset = first * kBlock,
            .size = count * kBlock,
            .needed = count * kBlock,
            .destination = memory_[first].bytes.data(),
            .tag = first};
  }

  // All the whole blocks, in as many reads as can be in flight.
  std::vector<Read> full_queue() {
    constexpr uint64_t kEach = kBlocks / Disk::kDepth;
    std::vector<Read> reads;
    for (uint64_t first = 0; first < kBlocks; first += kEach) reads.push_back(blocks(first, kEach));
    return reads;
  }

  bool arrived(const Read& read) const {
    return std::memcmp(read.destination, contents_.data() + read.offset, read.needed) == 0;
  }
  bool all_arrived() { return arrived(blocks(0, kBlocks)); }
  void forget() { std::ranges::fill(memory_, Block{}); }

  static Status read_one(Disk& disk, const Read& read) {
    Completion completion{};
    disk.submit({&read, 1});
    EXPECT_EQ(disk.reap({&completion, 1}, true), 1U);
    EXPECT_EQ(completion.tag, read.tag);
    return completion.status;
  }

  // Waits until nothing is in flight, and returns how many reads succeeded.
  static size_t drain(Disk& disk) {
    std::array<Completion, 5> out{};
    size_t succeeded = 0;
    while (const size_t count = disk.reap(out, true)) {
      for (size_t i = 0; i < count; ++i) succeeded += out[i].status.ok() ? 1 : 0;
    }
    return succeeded;
  }

  struct alignas(kBlock) Block {
    std::array<std::byte, kBlock> bytes;
  };

  ScratchFolder folder_;
  std::string contents_;
  std::vector<Block> memory_;
  std::vector<std::string> paths_;
};

}  // namespace plimsoll
