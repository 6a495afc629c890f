#include "hub/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "base/errors.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

using Outcome = HttpAnswer::Outcome;
using Clock = std::chrono::steady_clock;

constexpr uint64_t kMostPageBytes = 16 << 20;
constexpr double kFirstPauseSeconds = 0.5;
constexpr double kLongestPauseSeconds = 60;
constexpr double kLeastAnnouncedSeconds = 2;
constexpr std::chrono::milliseconds kCheckInterval(50);

// Connections that failed together should not come back together.
double jitter() {
  std::minstd_rand random(static_cast<uint32_t>(Clock::now().time_since_epoch().count()));
  return std::uniform_real_distribution(1.0, 1.25)(random);
}

// "https://host:port", less any user name, password or default port.
std::string origin_of(const std::string& url) {
  const size_t begin = std::min(url.find("://"), url.size());
  std::string scheme = ascii_lowercase(url.substr(0, begin));
  std::string host = url.substr(std::min(begin + 3, url.size()));
  host = host.substr(0, host.find_first_of("/?#"));
  host = ascii_lowercase(host.substr(host.rfind('@') + 1));
  if (host.ends_with(scheme == "https" ? ":443" : ":80")) host.resize(host.rfind(':'));
  return scheme + "://" + host;
}

}  // namespace

bool HubClient::is_from_hub(const HttpAnswer& answer) const {
  return origin_of(answer.url) == origin_of(settings_.endpoint);
}

bool HubClient::may_pass(const HttpAnswer& answer) const {
  if (answer.outcome != Outcome::kRefused) return answer.outcome == Outcome::kBroken;
  const long status = answer.status;
  if (status == 408 || status == 429 || (status >= 500 && status != 501)) return true;
  // The download host refuses a signature that has expired, and the next try brings a new one.
  return !is_from_hub(answer) && (status == 403 || status == 410);
}

Error HubClient::explain(const HttpAnswer& answer, const std::string& subject) const {
  const std::string server = is_from_hub(answer) ? "the hub" : origin_of(answer.url);
  if (answer.outcome != Outcome::kRefused) {
    return failed("{}: the connection to {} failed: {}", subject, server, answer.cause);
  }
  const std::string status = fmt::format("HTTP {}{}{}", answer.status, answer.cause.empty() ? "" : ": ", answer.cause);
  if (answer.status == 401 || (answer.status == 403 && is_from_hub(answer))) {
    const std::string advice = is_from_hub(answer) ? settings_.credentials->advice()
                                                   : "a token goes to HF_ENDPOINT's host alone, and this is another";
    return bad_model("{}: {} refused it ({}). Check the name; {}", subject, server, status, advice);
  }
  if (answer.status == 404) return bad_model("{}: not found on the hub; check the name", subject);
  if (answer.status == 429) {
    return failed("{}: {} is limiting requests ({}){}", subject, server, status,
                  settings_.credentials->token().empty() ? "; the limit is higher with HF_TOKEN" : "");
  }
  return failed("{}: {} answered {}", subject, server, status);
}

Status HubClient::pause_after(const HttpAnswer& answer, const std::string& subject, const Patience& patience,
                              Backoff& backoff) {
  Error error = explain(answer, subject);
  if (!may_pass(answer)) return error;
  const double own = std::min(std::ldexp(kFirstPauseSeconds, backoff.failures++), kLongestPauseSeconds) * jitter();
  const double seconds = std::max(own, static_cast<double>(answer.retry_after_seconds));
  const bool is_throttled = answer.status == 429 || answer.retry_after_seconds > 0;
  const int64_t most = is_throttled ? patience.throttled : answer.status == 0 ? patience.unreachable : patience.failing;
  backoff.paused_seconds += seconds;
  if (backoff.paused_seconds > static_cast<double>(most)) {
    error.message += seconds > own ? fmt::format("; try again in {:.0f} s", seconds) : "; try again later";
    return error;
  }

  if (seconds >= kLeastAnnouncedSeconds) {
    watcher_.warn(fmt::format("{}; trying again in {:.0f} s", error.message, seconds));
  }
  const auto end = Clock::now() + std::chrono::ceil<Clock::duration>(settings_.pause_unit * seconds);
  while (Clock::now() < end) {
    TRY(watcher_.check());
    std::this_thread::sleep_until(std::min(end, Clock::now() + kCheckInterval));
  }
  return {};
}

Result<HttpAnswer> HubClient::ask_hub(const std::string& route, const std::optional<ByteRange>& range,
                                      const BodySink& sink) {
  Credentials& credentials = *settings_.credentials;
  while (true) {
    const HttpRequest request{settings_.endpoint + route, credentials.token(), range};
    TRY_ASSIGN(HttpAnswer answer, http_.get(request, sink));
    if (answer.status != 401 || !is_from_hub(answer)) return answer;
    const Credentials::Change change = credentials.reject(request.token);
    if (change == Credentials::Change::kNone) return answer;
    if (change == Credentials::Change::kDropped) watcher_.warn(credentials.rejection() + "; going on without it");
  }
}

Result<HubPage> HubClient::get_page(const HubResource& page, const Patience& patience) {
  for (Backoff backoff;;) {
    std::string body;
    const BodySink append = [&](std::string_view piece) -> Status {
      body += piece;
      if (body.size() <= kMostPageBytes) return watcher_.check();
      return failed("{}: the hub's answer is over {}", page.subject, Bytes(kMostPageBytes));
    };
    TRY_ASSIGN(HttpAnswer answer, ask_hub(page.route, std::nullopt, append));
    if (answer.outcome == Outcome::kWhole) return HubPage{std::move(body), std::move(answer.next_query)};
    TRY(pause_after(answer, page.subject, patience, backoff));
  }
}

Result<HttpAnswer> HubClient::try_range(const std::string& route, const ByteRange& range, const BodySink& sink) {
  if (signed_.route == route) {
    TRY_ASSIGN(HttpAnswer answer, http_.get({signed_.url, "", range}, sink));
    if (answer.outcome == Outcome::kWhole) {
      signed_.has_worked_again = true;
      return answer;
    }
    const bool had_worked_again = std::exchange(signed_, {}).has_worked_again;
    if (answer.outcome != Outcome::kRefused || answer.status == 429 || answer.status >= 500) return answer;
    // It has expired, or else each is signed for one range.
    reuses_signed_urls_ = had_worked_again;
  }
  TRY_ASSIGN(HttpAnswer answer, ask_hub(route, range, sink));
  if (reuses_signed_urls_ && answer.outcome == Outcome::kWhole && !is_from_hub(answer)) signed_ = {route, answer.url};
  return answer;
}

Status HubClient::get_range(const HubResource& file, ByteRange range, const Patience& patience, const BodySink& sink) {
  for (Backoff backoff; range.begin < range.end;) {
    uint64_t arrived = 0;
    const BodySink deliver = [&](std::string_view piece) -> Status {
      if (!piece.empty()) TRY(sink(piece));
      arrived += piece.size();
      return watcher_.check();
    };
    TRY_ASSIGN(const HttpAnswer answer, try_range(file.route, range, deliver));
    server_has_ranges_ = answer.status == 206;
    range.begin += arrived;
    if (arrived > 0) {
      backoff = {};
    } else {
      TRY(pause_after(answer, file.subject, patience, backoff));
    }
  }
  return {};
}

}  // namespace plimsoll
