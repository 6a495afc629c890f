// Large files: ranges side by side, and what is left after an interruption.
#include <unistd.h>

#include <atomic>
#include <future>
#include <random>

#include "hub/hub_fixture.h"
#include "hub/range_queue.h"

namespace plimsoll {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint64_t kRange = 40'000;
constexpr std::chrono::seconds kLongEnough(60);

bool is_for_weights(const MockRequest& request) { return request.to_download_host && request.range != "0-0"; }

class HubRanges : public Hub {
 protected:
  HubRanges() { range_bytes_ = kRange; }

  long requests_to_resolve() {
    return std::ranges::count_if(requests(), [](const auto& one) { return one.target.starts_with("/owner/"); });
  }

  // Holds back the range that starts at `byte`.
  void hold_range_at(uint64_t byte) {
    hub_->intercept = [byte, released = release_.get_future().share()](const MockRequest& request) {
      if (is_for_weights(request) && request.first_byte() == byte) released.wait_for(kLongEnough);
      return std::nullopt;
    };
  }

  std::promise<void> release_;
};

TEST_F(HubRanges, FetchesEachByteOnceAndSeveralRangesAtATime) {
  hold_range_at(0);
  bool is_held = true;
  Bytes latest;
  const std::string path = pulled(kModel, [&](std::string_view file, Bytes done, Bytes total) {
    EXPECT_EQ(file, kWeights);
    EXPECT_EQ(total.count(), weights_.size());
    EXPECT_GE(done, std::exchange(latest, done));
    if (is_held && done.count() >= (RangeQueue::kMostRangesAhead - 1) * kRange) {
      for (const MockRequest& request : requests()) {
        EXPECT_LT(request.first_byte(), RangeQueue::kMostRangesAhead * kRange);
      }
      is_held = false;
      release_.set_value();
    }
    return true;
  });
  EXPECT_EQ(contents(path), weights_);
  EXPECT_EQ(latest.count(), weights_.size());
  EXPECT_EQ(hub_->weight_bytes_sent, weights_.size() + 1);
  EXPECT_LE(requests_to_resolve(), 9);  // once for each connection
  EXPECT_THAT(blobs(), ElementsAre(hash_));
}

TEST_F(HubRanges, AsksForLittleOfAHugeFileAtOnce) {
  const uint64_t size = uint64_t{20} << 30;
  if (std::filesystem::space(home_.path()).available < 2 * size) GTEST_SKIP() << "the disk would be found too small";
  hub_->intercept = [](const MockRequest& request) -> std::optional<std::string> {
    if (request.range == "0-0") return response(206, "G", "Content-Range: bytes 0-0/21474836480\r\n");
    if (!request.range.empty()) return response(400);
    if (request.target.find("/tree/") == std::string::npos) return std::nullopt;
    return response(
        200, R"([{"type": "file", "size": 21474836480, "path": "x.gguf", "oid": ")" + std::string(40, 'b') + "\"}]");
  };
  EXPECT_THAT(pulled(), HasSubstr("HTTP 400"));
  EXPECT_EQ(requests().back().end_byte() - requests().back().first_byte(), 64 << 20);
}

TEST_F(HubRanges, ResumesFromTheFirstGap) {
  hold_range_at(3 * kRange);
  const auto until_held_up = [](std::string_view, Bytes done, Bytes) {
    return done.count() < (2 + RangeQueue::kMostRangesAhead) * kRange;
  };
  EXPECT_EQ(pulled(kModel, until_held_up), "error: cancelled");
  release_.set_value();
  // Programs that go by a partial file's size look for another name.
  EXPECT_THAT(blobs(), ElementsAre(hash_ + ".plimsoll1-120000.incomplete"));
  hub_->requests.clear();
  EXPECT_EQ(contents(pulled()), weights_);
  for (const MockRequest& request : requests())
    EXPECT_TRUE(!is_for_weights(request) || request.first_byte() >= 3 * kRange);
  EXPECT_THAT(warnings_, ElementsAre());
}

TEST_F(HubRanges, AfterAKillTrustsOnlyWhatWasSaved) {
  leave_partial(weights_.substr(0, 500'000) + std::string(100'000, 0) + weights_.substr(600'000), ".plimsoll1-500000");
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(hub_->weight_bytes_sent, weights_.size() - 500'000 + 1);
}

TEST_F(HubRanges, ResumesTheFurthestFileThatAnyProgramLeft) {
  leave_partial(weights_.substr(0, 100'000));
  leave_partial(weights_.substr(0, 200'000), ".plimsoll1-900000");
  leave_partial(weights_.substr(0, 300'000), ".0123abcd");
  leave_partial(weights_ + "more", ".4567abcd");
  leave_partial(std::string(400'000, 'x'), ".plimsoll2-400000");
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(hub_->weight_bytes_sent, weights_.size() - 300'000 + 1);
  EXPECT_THAT(blobs(), ElementsAre(hash_, hash_ + ".plimsoll2-400000.incomplete"));
}

TEST_F(HubRanges, RepairsAFileThatWasWrittenOutOfOrder) {
  ASSERT_EQ(truncate(leave_partial(weights_.substr(0, 500'001)).c_str(), 900'000), 0);
  EXPECT_EQ(contents(pulled()), weights_);
}

TEST_F(HubRanges, TakesOneStreamFromAServerThatIgnoresRanges) {
  hub_->ignores_ranges = true;
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(requests_to_resolve(), 2);
}

TEST_F(HubRanges, RenewsASignedUrlThatExpires) {
  hub_->intercept = [this](const MockRequest& request) {
    if (request.first_byte() == 20 * kRange) hub_->signature = 1;
    return std::nullopt;
  };
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(hub_->signature, 1);
}

TEST_F(HubRanges, StopsReusingUrlsThatAreSignedForOneRange) {
  hub_->signs_each_range = true;
  EXPECT_EQ(contents(pulled()), weights_);
  const long to_download_host = std::ranges::count_if(requests(), &MockRequest::to_download_host);
  EXPECT_LE(to_download_host - requests_to_resolve(), 8);
}

TEST_F(HubRanges, FinishesWhateverGoesWrongNowAndThen) {
  for (uint32_t seed = 1; seed <= 5; ++seed) {
    std::filesystem::remove_all(in_cache(""));
    hub_->intercept = [this, seed, count = std::make_shared<std::atomic<uint32_t>>()](
                          const MockRequest& request) -> std::optional<std::string> {
      std::mt19937 random(seed * 100'000 + ++*count);
      if (!is_for_weights(request)) return *count % 5 == 0 ? std::optional(response(503)) : std::nullopt;
      hub_->most_bytes_per_answer = 1 + random() % (2 * kRange);
      const std::vector<std::string> faults{"",
                                            response(429),
                                            response(500),
                                            response(403),
                                            response(200, "<html>Sign in to the network</html>"),
                                            response(200, weights_),
                                            response(206, "late", "Content-Range: bytes 999999999-1000000002/*\r\n")};
      const size_t choice = random() % (3 * faults.size());
      return choice < faults.size() ? std::optional(faults[choice]) : std::nullopt;
    };
    EXPECT_EQ(contents(pulled()), weights_) << seed;
    EXPECT_THAT(warnings_, testing::Each(testing::Not(HasSubstr("corrupt"))));
  }
}

}  // namespace
}  // namespace plimsoll
