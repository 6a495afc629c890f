#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

#include "base/errors.h"

namespace plimsoll {
namespace {

using Outcome = HttpAnswer::Outcome;
using Clock = std::chrono::steady_clock;

constexpr long kConnectSeconds = 15;
constexpr long kMostRedirects = 8;
constexpr long kReceiveBufferBytes = 128 << 10;
constexpr size_t kMostCauseBytes = 300;
constexpr long kOk = 200;
constexpr long kPartialContent = 206;
constexpr long kTooManyRequests = 429;

long status_code(CURL* curl) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string_view response_header(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

// From `<https://host/path?cursor=x>; rel="next"`. The host is not followed: behind a mirror it is the wrong one.
std::string next_page_query(std::string_view links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string_view::npos) return "";
  const size_t close = links.rfind('>', relation);
  const size_t query = links.find('?', links.rfind('<', close));
  return query < close ? std::string(links.substr(query, close - query)) : "";
}

// The hub says when its limit resets in `RateLimit: "resolvers";r=0;t=55`, which also comes with other answers.
int64_t retry_after_seconds(CURL* curl) {
  curl_off_t stated = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &stated);
  const std::string_view limit = response_header(curl, "RateLimit");
  const size_t reset = limit.rfind("t=");
  if (stated <= 0 && status_code(curl) == kTooManyRequests && reset != std::string_view::npos) {
    std::from_chars(limit.data() + reset + 2, limit.data() + limit.size(), stated);
  }
  return std::max<int64_t>(stated, 0);
}

std::string printable(std::string_view text) {
  std::string shown(text.substr(0, kMostCauseBytes));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

bool is_hopeless(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
         code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT || code == CURLE_TOO_MANY_REDIRECTS;
}

void configure(CURL* curl, const HubSettings& settings, const HttpRequest& request, long stall_seconds) {
  const char* protocols = settings.endpoint.starts_with("https:") ? "https" : "http,https";
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, protocols);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "plimsoll");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds);
  if (!settings.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (!settings.certificate_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.certificate_folder.c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  if (request.range) {
    const std::string range = std::to_string(request.range->begin) + "-" + std::to_string(request.range->end - 1);
    curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  }
}

// What libcurl's callbacks share.
struct Transfer {
  CURL* curl;
  const std::optional<ByteRange>& range;
  const BodySink& sink;
  // A range that is still trickling in by then would hold up the others, and goes on over a new connection.
  Clock::time_point deadline;
  std::optional<uint64_t> position;  // of the next byte to arrive, once the response is known to be good
  HttpAnswer answer;
  Status sink_outcome;

  bool has_range() const { return range && position >= range->end; }

  bool fail(Outcome outcome, std::string_view cause) {
    answer.outcome = outcome;
    answer.cause = printable(cause);
    return false;
  }

  bool check_response() {
    const long code = status_code(curl);
    if (code == kPartialContent && range) {
      if (!response_header(curl, "Content-Range").starts_with("bytes " + std::to_string(range->begin) + "-")) {
        return fail(Outcome::kBroken, "the server sent another range than was asked for");
      }
      position = range->begin;
      return true;
    }
    if (code != kOk) return fail(Outcome::kRefused, response_header(curl, "X-Error-Message"));
    curl_off_t length = -1;
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (range && length >= 0 && static_cast<uint64_t>(length) != range->file_bytes) {
      return fail(Outcome::kBroken, "the server sent something of another size than the file");
    }
    if (range && !range->accepts_whole_file) return fail(Outcome::kBroken, "the server ignored the range");
    position = 0;
    return true;
  }

  bool receive(std::string_view piece) {
    if (!position && !check_response()) return false;
    const uint64_t first = *position;
    *position += piece.size();
    if (range) {
      const uint64_t from = std::clamp(range->begin, first, *position);
      piece = piece.substr(from - first, std::clamp(range->end, from, *position) - from);
    }
    sink_outcome = sink(piece);
    return sink_outcome.ok() && (!range || position <= range->end);
  }

  bool tick() {
    if (sink_outcome.ok()) sink_outcome = sink({});
    if (position && status_code(curl) == kPartialContent && Clock::now() > deadline) {
      return fail(Outcome::kBroken, "the server is too slow");
    }
    return sink_outcome.ok();
  }

  void conclude(CURLcode code, const char* cause) {
    if (has_range()) {
      answer.outcome = Outcome::kWhole;
    } else if (answer.outcome == Outcome::kWhole && code != CURLE_OK) {
      fail(is_hopeless(code) ? Outcome::kHopeless : Outcome::kBroken, *cause != 0 ? cause : curl_easy_strerror(code));
    } else if (answer.outcome == Outcome::kWhole && (position || check_response()) && range) {
      fail(Outcome::kBroken, "the server sent less than it lists");
    }
    const char* url = nullptr;
    curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url);
    answer.url = url != nullptr ? url : "";
    answer.status = status_code(curl);
    answer.retry_after_seconds = retry_after_seconds(curl);
    answer.next_query = next_page_query(response_header(curl, "Link"));
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* self) {
    return static_cast<Transfer*>(self)->receive({data, size}) ? size : 0;
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->tick() ? 0 : 1;
  }
};

}  // namespace

HttpClient::HttpClient(const HubSettings& settings) : settings_(settings), curl_(curl_easy_init(), curl_easy_cleanup) {}

Result<HttpAnswer> HttpClient::get(const HttpRequest& request, const BodySink& sink) {
  CURL* curl = curl_.get();
  if (curl == nullptr) return HttpAnswer{.outcome = Outcome::kHopeless, .cause = "libcurl could not start"};
  const long stall_seconds = request.range ? settings_.file_stall_seconds : settings_.listing_stall_seconds;
  Transfer transfer{curl, request.range, sink, Clock::now() + std::chrono::seconds(2 * stall_seconds)};
  std::array<char, CURL_ERROR_SIZE> cause{};
  configure(curl, settings_, request, stall_seconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  transfer.conclude(curl_easy_perform(curl), cause.data());
  curl_easy_reset(curl);  // forgets the pointers into this frame, and keeps the connections
  TRY(transfer.sink_outcome);
  return std::move(transfer.answer);
}

std::string escape_url_path(std::string_view path) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, path.data(), static_cast<int>(path.size())), curl_free);
  CHECK(escaped != nullptr);
  std::string text = escaped.get();
  for (size_t at = text.find("%2F"); at != std::string::npos; at = text.find("%2F", at)) text.replace(at, 3, "/");
  return text;
}

}  // namespace plimsoll
