#include "server/access.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

namespace plimsoll::server {
namespace {

bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || strncasecmp(a.data(), b.data(), a.size()) == 0);
}

bool is_listed(std::string_view name, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& listed) { return same_name(name, listed); });
}

std::string without_port(std::string_view host) {
  return std::string(host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
}

// A page can rebind a name, but not an address.
bool is_address(const std::string& name) {
  in6_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool is_key(std::string_view given, const std::string& key) {
  return given.size() == key.size() && CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
}

}  // namespace

std::optional<Failure> check_host_and_origin(const HttpRequest& request, const Settings& settings) {
  const std::string host(request.header("Host")), name = without_port(host);
  if (!is_address(name) && !same_name(name, "localhost") && !same_name(name, settings.host) &&
      !is_listed(name, settings.allowed_hosts)) {
    return Failure{Failure::Kind::kForbidden,
                   fmt::format("the host name '{:.100}' is not allowed; start the server with --allow-host", name)};
  }
  const std::string_view origin = request.header("Origin");
  if (origin.empty() || same_name(origin, "http://" + host) || same_name(origin, "https://" + host) ||
      is_listed(origin, settings.allowed_origins)) {
    return {};
  }
  return Failure{Failure::Kind::kForbidden,
                 fmt::format("pages from '{:.100}' are not allowed; start the server with --allow-origin", origin)};
}

std::optional<Failure> check_key(const HttpRequest& request, const Settings& settings) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view authorization = request.header("Authorization");
  if (settings.api_key.empty() || is_key(request.header("x-api-key"), settings.api_key)) return {};
  if (same_name(authorization.substr(0, kScheme.size()), kScheme) &&
      is_key(authorization.substr(kScheme.size()), settings.api_key)) {
    return {};
  }
  return Failure{Failure::Kind::kKey, "the API key is missing or wrong; send it as a bearer token or in x-api-key"};
}

void add_cors_headers(const HttpRequest& request, const Settings& settings, HttpResponse& response) {
  const std::string_view origin = request.header("Origin");
  if (origin.empty() || !is_listed(origin, settings.allowed_origins)) return;
  response.headers.emplace_back("Access-Control-Allow-Origin", origin);
  response.headers.emplace_back("Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers"));
  response.headers.emplace_back("Access-Control-Expose-Headers", "Retry-After, X-Request-Id");
  response.headers.emplace_back("Vary", "Origin");
}

}  // namespace plimsoll::server
