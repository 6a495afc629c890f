#include "hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "base/system.h"
#include "formats/paths.h"
#include "formats/source.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

constexpr uint64_t kMostTokenBytes = 8192;
constexpr long kMostStallSeconds = 30000;

// An empty variable counts as unset.
std::string variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string path_variable(const char* name, const std::string& otherwise) {
  const std::string path = variable(name, otherwise);
  const std::string home = variable("HOME");
  return path.starts_with("~/") && !home.empty() ? join_path(home, path.substr(2)) : path;
}

bool is_switched_on(const char* name) {
  const std::string value = ascii_lowercase(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Result<std::string> find_token(const std::string& hub_home) {
  std::string token = variable("HF_TOKEN");
  if (token.empty()) {
    const std::string path = path_variable("HF_TOKEN_PATH", join_path(hub_home, "token"));
    if (const auto saved = read_text_file(*local_files(), path, kMostTokenBytes); saved.ok()) token = *saved;
  }
  const std::string_view bare = without_blanks(token);
  if (std::ranges::any_of(bare, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    return bad_usage(
        "the Hugging Face token holds spaces or other stray characters; check HF_TOKEN and the token file");
  }
  return std::string(bare);
}

}  // namespace

Result<HubSettings> HubSettings::from_environment() {
  HubSettings settings;
  settings.endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    return bad_usage("HF_ENDPOINT must start with https:// or http://");
  }

  const std::string hub_home =
      path_variable("HF_HOME", join_path(path_variable("XDG_CACHE_HOME", "~/.cache"), "huggingface"));
  settings.cache_folder = path_variable("HF_HUB_CACHE", join_path(hub_home, "hub"));
  if (settings.cache_folder.starts_with("~/")) return bad_usage("there is nowhere to keep models; set HOME or HF_HOME");

  TRY_ASSIGN(settings.token, find_token(hub_home));
  // A bundled libcurl would look for its own certificates on the machine that built it.
  settings.certificate_file = variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", system_certificate_file()));
  if (const long seconds = std::strtol(variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10); seconds > 0) {
    settings.stall_seconds = std::min(seconds, kMostStallSeconds);
  }
  settings.offline = is_switched_on("HF_HUB_OFFLINE");
  return settings;
}

}  // namespace plimsoll
