#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr uint64_t kMostPageBytes = 16 << 20;
constexpr long kConnectSeconds = 15;
constexpr long kMostRedirects = 8;
constexpr long kReceiveBufferBytes = 256 << 10;
constexpr long kOk = 200;
constexpr long kPartialContent = 206;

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

Error refusal(long code, const std::string& subject) {
  if (code == 401 || code == 403) {
    return bad_model(
        "{}: the hub refused it (HTTP {}). Check the name; for a private or gated model, ask for access on its page "
        "and "
        "set HF_TOKEN",
        subject, code);
  }
  if (code == 404) return bad_model("{}: not found on the hub; check the name", subject);
  if (code == 429) return failed("{}: the hub is limiting requests; wait a few minutes, or set HF_TOKEN", subject);
  return failed("{}: the hub answered HTTP {}; try again later", subject, code);
}

void configure(CURL* curl, const HubSettings& settings) {
  const char* protocols = settings.endpoint.starts_with("https:") ? "https" : "http,https";
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, protocols);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "plimsoll");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
  if (!settings.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (!settings.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
}

}  // namespace

struct HttpClient::Transfer {
  CURL* curl;
  const std::string& subject;
  const BodySink& sink;
  bool is_range;
  uint64_t begin;
  uint64_t end;
  std::optional<uint64_t> position;  // of the next byte to arrive, once the response is known to be good
  std::string next_query;
  Status outcome;

  bool is_complete() const { return position && *position >= end; }

  Status check_response() {
    const long code = status_code(curl);
    if (code != kOk && code != kPartialContent) return refusal(code, subject);
    const std::string asked = "bytes " + std::to_string(begin) + "-";
    if (code == kPartialContent && !response_header(curl, "Content-Range").starts_with(asked)) {
      return failed("{}: the server sent another range than was asked for", subject);
    }
    position = code == kPartialContent ? begin : 0;  // a server may ignore the range, and send everything
    return {};
  }

  Status receive(std::string_view piece) {
    if (!position) TRY(check_response());
    const uint64_t first = *position;
    *position += piece.size();
    const uint64_t from = std::clamp(begin, first, *position);
    const uint64_t to = std::clamp(end, from, *position);
    return sink(piece.substr(from - first, to - from));
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.outcome = transfer.receive({data, size});
    return transfer.outcome.ok() && transfer.position <= transfer.end ? size : 0;
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (transfer.outcome.ok()) transfer.outcome = transfer.sink({});
    return transfer.outcome.ok() ? 0 : 1;
  }
};

HttpClient::HttpClient(HubSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {}

Status HttpClient::perform(const std::string& route, Transfer& transfer) {
  CURL* curl = curl_.get();
  if (curl == nullptr) return failed("libcurl could not start");
  const std::string range = std::to_string(transfer.begin) + "-" + std::to_string(transfer.end - 1);
  std::array<char, CURL_ERROR_SIZE> cause{};
  configure(curl, settings_);
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.endpoint + route).c_str());
  if (transfer.is_range) curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_OK && !transfer.position && transfer.outcome.ok()) transfer.outcome = transfer.check_response();
  transfer.next_query = next_page_query(response_header(curl, "Link"));
  curl_easy_reset(curl);  // forgets the pointers into this frame, and keeps the connections

  TRY(transfer.outcome);
  if (code == CURLE_OK || transfer.is_complete()) return {};
  return failed("{}: the connection to the hub failed: {}", transfer.subject,
                cause[0] != '\0' ? cause.data() : curl_easy_strerror(code));
}

Result<HttpPage> HttpClient::get_page(const std::string& route, const std::string& subject) {
  HttpPage page;
  const BodySink append = [&](std::string_view piece) {
    page.body += piece;
    return Status();
  };
  Transfer transfer{curl_.get(), subject, append, /*is_range=*/false, 0, kMostPageBytes};
  TRY(perform(route, transfer));
  if (transfer.is_complete()) return failed("{}: the hub's answer is over {}", subject, Bytes(kMostPageBytes));
  page.next_query = std::move(transfer.next_query);
  return page;
}

Status HttpClient::get_range(const std::string& route, const std::string& subject, uint64_t begin, uint64_t end,
                             const BodySink& sink) {
  if (begin == end) return {};
  Transfer transfer{curl_.get(), subject, sink, /*is_range=*/true, begin, end};
  TRY(perform(route, transfer));
  if (!transfer.is_complete()) return failed("{}: the server sent less than it lists", subject);
  return {};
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
