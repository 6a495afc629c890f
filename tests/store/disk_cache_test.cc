// The cache folder on its own, with pages of made-up bytes.
#include "store/disk_cache.h"

#include <gtest/gtest.h>
#include <sys/inotify.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "store/disk_cache_index.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using Tokens = std::vector<Token>;

class Task final : public CacheTask {
  bool advance(std::span<std::byte>) override { return false; }
};

// Asks the kernel whether a folder has been listed.
class ListingWatch {
 public:
  explicit ListingWatch(const fs::path& folder) { inotify_add_watch(watch_.number(), folder.c_str(), IN_ACCESS); }

  bool was_listed() const {
    alignas(inotify_event) std::array<char, 4096> events{};
    bool listed = false;
    for (ssize_t size = 0; (size = read(watch_.number(), events.data(), events.size())) > 0;) {
      for (ssize_t at = 0; at < size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(events.data() + at);
        listed |= event->len == 0;
        at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
      }
    }
    return listed;
  }

 private:
  Descriptor watch_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
};

class DiskCacheTest : public testing::Test {
 protected:
  // A page takes three turns of the buffer, and a listing keeps the oldest 60 entries.
  static constexpr Bytes kPage = KiB(20), kEntry = KiB(24), kBuffer = KiB(8);

  std::unique_ptr<DiskCache> open(std::optional<Bytes> limit = {}) {
    auto cache = std::make_unique<DiskCache>(*DiskCacheFolder::open(scratch_.path()),
                                             DiskCache::Setup{{{Digest{1, 2}, kPage}}, kPage, limit});
    save(*cache, {});
    return cache;
  }

  void save(DiskCache& cache, const Tokens& tokens) {
    const DiskCache::Prefix prefix{std::vector((tokens.size() + kPageRows - 1) / kPageRows, page_.data())};
    const Status status = cache.save(cache.chain(tokens), prefix, worker());
    ASSERT_TRUE(status.ok()) << status.error().message;
  }

  uint32_t find(const DiskCache& cache, const Tokens& tokens) { return cache.find(cache.chain(tokens), task_).rows; }
  DiskCache::Worker worker() { return {task_, buffer_.bytes()}; }

  Bytes stored() const {
    Bytes total;
    for (const auto& file : fs::directory_iterator(folder_)) total += Bytes(file.is_directory() ? 0 : file.file_size());
    return total;
  }

  // As a program that keeps no ledger would. It takes no room.
  void add_large_entry(int number, Bytes size) const {
    const fs::path path = folder_ / (std::string(63, '0') + std::to_string(number) + ".prefix");
    std::ofstream(path).close();
    fs::resize_file(path, size.count());
    fs::last_write_time(folder_, fs::last_write_time(folder_) + std::chrono::seconds(1));  // past a coarse clock's tick
  }

  // Few tokens, so that many start alike.
  Tokens similar_tokens() {
    Tokens tokens(1 + random_() % 12, 0);
    for (Token& token : tokens) token = static_cast<Token>(random_() % 3);
    tokens.insert(tokens.begin(), random_() % 2 * 58, 7);
    return tokens;
  }

  ScratchFolder scratch_;
  fs::path folder_ = fs::path(scratch_.path()) / "plimsoll-prefixes";
  Mapping page_ = *Mapping::create(kPage), buffer_ = *Mapping::create(kBuffer);
  Task task_;
  std::mt19937 random_{1};
};

TEST_F(DiskCacheTest, APageThatIsLargerThanTheBufferComesBackWithoutItsHeader) {
  for (std::byte& byte : page_.bytes()) byte = static_cast<std::byte>(1 + random_() % 255);
  const auto cache = open();
  const Tokens tokens{1, 2, 3};
  save(*cache, tokens);
  const DiskCache::Chain chain = cache->chain(tokens);
  const Mapping copy = *Mapping::create(kPage);
  ASSERT_TRUE(cache->read_page(chain, cache->find(chain, task_), 0, copy.data(), worker()));
  std::fill_n(page_.data(), sizeof(PageHeader), std::byte());
  EXPECT_TRUE(std::ranges::equal(copy.bytes(), page_.bytes()));
}

TEST_F(DiskCacheTest, FindsAsManyTokensAsComparingWithEverySavedPrefix) {
  auto cache = open();
  std::vector<Tokens> saved;
  const auto compare = [&](int times) {
    for (int i = 0; i < times; ++i) {
      const Tokens wanted = similar_tokens();
      uint32_t most = 0;
      for (const Tokens& tokens : saved) most = std::max(most, common_tokens(tokens, wanted));
      ASSERT_EQ(find(*cache, wanted), most) << testing::PrintToString(wanted);
    }
  };
  for (int round = 0; round < 80; ++round) {
    save(*cache, saved.emplace_back(similar_tokens()));
    compare(3);
  }
  fs::remove_all(folder_ / "index");
  cache = open();
  compare(200);
}

TEST_F(DiskCacheTest, EvictionLeavesTheNewerPagesWithinReach) {
  const auto cache = open(kEntry * 5);
  std::vector<Tokens> saved;
  for (Token last = 100; last < 160; ++last) {
    Tokens& tokens = saved.emplace_back(6, 0);
    for (Token& token : tokens) token = static_cast<Token>(random_() % 2);
    tokens.push_back(last);
    save(*cache, tokens);
    for (const Tokens& kept : std::span(saved).last(std::min<size_t>(5, saved.size()))) {
      for (uint32_t rows = 1; rows <= kept.size(); ++rows)
        ASSERT_EQ(find(*cache, {kept.begin(), kept.begin() + rows}), rows);
    }
  }
  EXPECT_LT(std::distance(fs::directory_iterator(folder_ / "index"), {}), 30) << "dead links are cleared";
}

TEST_F(DiskCacheTest, ListsTheFolderOnlyOnceForManyEvictionsEvenAcrossRestarts) {
  constexpr Token kKept = 70, kSaved = kKept + 110;
  open(kEntry * kKept);
  const ListingWatch watch(folder_);
  int listings = 0;
  for (Token token = 0; token < kSaved; ++token) {
    const auto cache = open();
    EXPECT_EQ(find(*cache, {token, 1}), 0);
    save(*cache, {token, 1});
    save(*cache, {0, 1});  // which therefore stays
    listings += watch.was_listed() ? 1 : 0;
    EXPECT_EQ(listings == 0, token < kKept);
  }
  EXPECT_EQ(listings, 2);
  EXPECT_EQ(stored(), kEntry * kKept);
  const auto cache = open();
  for (Token token = 0; token < kSaved; ++token) {
    EXPECT_EQ(find(*cache, {token, 1}), token == 0 || token > kSaved - kKept ? 2 : 0) << token;
  }
}

TEST_F(DiskCacheTest, TheFolderRemembersItsLimit) {
  open(GiB(100));
  for (int i = 0; i < 9; ++i) add_large_entry(i, GiB(10));
  save(*open(), {1});
  EXPECT_EQ(stored(), GiB(90) + kEntry);
  open(GiB(25));
  EXPECT_EQ(stored(), GiB(20) + kEntry);
  add_large_entry(10, GiB(10));
  open();
  EXPECT_LE(stored(), GiB(25));
  EXPECT_GE(stored(), GiB(20));
}

TEST_F(DiskCacheTest, AFolderThatWasNeverToldItsLimitKeepsItsSize) {
  fs::create_directory(folder_);
  for (int i = 0; i < 9; ++i) add_large_entry(i, GiB(10));
  open();
  EXPECT_EQ(stored(), GiB(90));
  std::ofstream(folder_ / "index/ledger") << std::string(200, 'x');
  const auto cache = open();
  EXPECT_EQ(stored(), GiB(90));
  save(*cache, {1});
  EXPECT_EQ(stored(), GiB(80) + kEntry);
}

TEST_F(DiskCacheTest, ANewFolderHas16GiB) {
  open();
  for (int i = 0; i < 9; ++i) add_large_entry(i, GiB(2));
  open();
  EXPECT_EQ(stored(), GiB(16));
}

}  // namespace
}  // namespace plimsoll
