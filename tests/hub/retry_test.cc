// A hub that fails, throttles, stalls or rejects the token.
#include <atomic>
#include <future>

#include "formats/catalogue.h"
#include "hub/hub_fixture.h"

namespace plimsoll {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using Clock = std::chrono::steady_clock;

class HubRetries : public Hub {
 protected:
  // Gives `answer` to the next requests whose target has `part`.
  void fail(const std::string& part, int times, const std::string& answer) {
    hub_->intercept = [=, left = std::make_shared<std::atomic<int>>(times)](const MockRequest& request) {
      const bool fails = request.target.find(part) != std::string::npos && (*left)-- > 0;
      return fails ? std::optional(answer) : std::nullopt;
    };
  }

  void reject_every_token() {
    hub_->intercept = [](const MockRequest& request) {
      return request.authorization.empty() ? std::nullopt : std::optional(response(401));
    };
  }

  void start_again() {
    std::filesystem::remove_all(in_cache(""));
    hub_->requests.clear();
    warnings_.clear();
  }
};

TEST_F(HubRetries, OutlastsFailuresAtEveryStep) {
  for (const char* step : {"/revision/", "/tree/", "/resolve/", "?signature"}) {
    for (const std::string& answer : {response(408), response(429), response(502), response(503), std::string()}) {
      start_again();
      fail(step, 3, answer);
      EXPECT_EQ(contents(pulled()), weights_) << step << answer;
    }
  }
}

TEST_F(HubRetries, OutlastsAFailureWhileReadingHeaders) {
  fail("/resolve/", 1, response(503));
  const auto location = locate_headers(kModel);
  ASSERT_TRUE(location.ok());
  EXPECT_TRUE(read_catalogue(location->source, location->path).ok());
}

TEST_F(HubRetries, BacksOffAndGivesUpSoonerBeforeADownloadThanInOne) {
  hub_->is_down = true;
  EXPECT_THAT(pulled(), HasSubstr("the connection to the hub failed"));
  EXPECT_EQ(requests().size(), 5);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("trying again in 2 s"), HasSubstr("trying again in ")));
  hub_->is_down = false;
  fail("/resolve/", 45, "");
  EXPECT_EQ(contents(pulled()), weights_);
}

TEST_F(HubRetries, WaitsAsLongAsTheHubAsks) {
  pause_unit_ = std::chrono::microseconds(500);
  for (const char* header : {"Retry-After: 200\r\n", "RateLimit: \"api\";r=0;t=200\r\n"}) {
    start_again();
    fail("/tree/", 1, response(429, "", header));
    const auto start = Clock::now();
    EXPECT_EQ(contents(pulled()), weights_);
    EXPECT_GE(Clock::now() - start, 200 * pause_unit_);
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("trying again in 200 s")));
  }
  start_again();
  fail("/tree/", 1, response(503, "", "Retry-After: Fri, 31 Dec 2100 23:59:59 GMT\r\n"));
  EXPECT_THAT(pulled(), HasSubstr("HTTP 503; try again in "));
}

TEST_F(HubRetries, DoesNotRepeatWhatCannotSucceed) {
  fail("/resolve/", 1, response(400, "", "X-Error-Message: bad \x1b[2Jrange\r\n"));
  EXPECT_THAT(pulled(), HasSubstr("HTTP 400: bad ?[2Jrange"));
}

TEST_F(HubRetries, APauseCanBeCancelled) {
  pause_unit_ = std::chrono::seconds(1);
  options_.is_cancelled = [&] { return !warnings_.empty(); };
  for (const char* step : {"/revision/", "/resolve/"}) {
    start_again();
    fail(step, 1, response(429, "", "Retry-After: 3000\r\n"));
    EXPECT_EQ(pulled(), "error: cancelled");
  }
}

TEST_F(HubRetries, LeavesAConnectionThatStalls) {
  set_variable("HF_HUB_DOWNLOAD_TIMEOUT", "1");
  std::promise<void> finished;
  hub_->intercept = [ended = finished.get_future().share(),
                     stalled = std::make_shared<std::atomic<bool>>()](const MockRequest& request) {
    if (request.to_download_host && !stalled->exchange(true)) ended.wait();
    return std::nullopt;
  };
  EXPECT_EQ(contents(pulled()), weights_);
  finished.set_value();
}

TEST_F(HubRetries, APublicModelNeedsNoGoodToken) {
  const std::string file = home_.write("token", "expired");
  reject_every_token();
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_THAT(warnings_, ElementsAre(AllOf(HasSubstr(file), HasSubstr("going on without it"))));
  EXPECT_EQ(std::ranges::count(requests(), "Bearer expired", &MockRequest::authorization), 1);
}

TEST_F(HubRetries, NamesTheTokenThatAGatedModelFailsFor) {
  home_.write("token", "secret");
  reject_every_token();
  hub_->listed_hashes[kWeights] = std::string(64, '*');
  EXPECT_THAT(pulled(), AllOf(HasSubstr("/token, which has expired"), HasSubstr("hf auth login"),
                              testing::Not(HasSubstr("secret"))));
  hub_->required_token = "other";
  set_variable("HUGGING_FACE_HUB_TOKEN", "secret");
  EXPECT_THAT(pulled(), HasSubstr("the token in HUGGING_FACE_HUB_TOKEN, which has expired"));
}

TEST_F(HubRetries, PicksUpATokenThatIsRenewedDuringADownload) {
  range_bytes_ = 40'000;
  home_.write("token", "first");
  hub_->required_token = "first";
  hub_->intercept = [this, renewed = std::make_shared<std::atomic<bool>>()](const MockRequest& request) {
    if (request.first_byte() == 800'000 && !renewed->exchange(true)) {
      home_.write("token", "second");
      hub_->required_token = "second";
      hub_->signature = 1;
    }
    return std::nullopt;
  };
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_THAT(requests(), testing::Contains(Field(&MockRequest::authorization, "Bearer second")));
  for (const MockRequest& request : requests()) EXPECT_TRUE(!request.to_download_host || request.authorization.empty());
}

TEST_F(HubRetries, FindsTheTokenAsHuggingFaceDoes) {
  const auto token = [] { return HubSettings::from_environment()->credentials->token(); };
  home_.write("token", "saved\n");
  EXPECT_EQ(token(), "saved");
  set_variable("HF_TOKEN_PATH", "$HF_HOME/other");
  home_.write("other", "elsewhere");
  EXPECT_EQ(token(), "elsewhere");
  set_variable("HUGGING_FACE_HUB_TOKEN", "older");
  EXPECT_EQ(token(), "older");
  set_variable("HF_TOKEN", " newer\n");
  EXPECT_EQ(token(), "newer");
  set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes");
  hub_->required_token = "newer";
  EXPECT_THAT(pulled(), HasSubstr("HF_HUB_DISABLE_IMPLICIT_TOKEN forbids"));
  EXPECT_THAT(requests(), Each(Field(&MockRequest::authorization, "")));
}

}  // namespace
}  // namespace plimsoll
