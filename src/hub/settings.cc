#include "hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "base/system.h"
#include "formats/paths.h"
#include "hub/variables.h"

namespace plimsoll {
namespace {

constexpr long kMostStallSeconds = 30000;

long seconds_variable(const char* name, long otherwise) {
  const long seconds = std::strtol(variable(name).c_str(), nullptr, 10);
  return seconds > 0 ? std::min(seconds, kMostStallSeconds) : otherwise;
}

}  // namespace

Result<HubSettings> HubSettings::from_environment() {
  HubSettings settings;
  settings.endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    return bad_usage("HF_ENDPOINT must start with https:// or http://");
  }

  const std::string home = variable("HF_HOME", join_path(variable("XDG_CACHE_HOME", "~/.cache"), "huggingface"));
  settings.cache_folder =
      expand_path(variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", join_path(home, "hub"))));
  if (settings.cache_folder.starts_with("~/")) return bad_usage("there is nowhere to keep models; set HOME or HF_HOME");
  TRY_ASSIGN(settings.credentials, Credentials::find(expand_path(variable("HF_TOKEN_PATH", join_path(home, "token")))));

  // A bundled libcurl would look for its own certificates on the machine that built it.
  settings.certificate_file =
      variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", variable("REQUESTS_CA_BUNDLE", system_certificate_file())));
  settings.certificate_folder = variable("SSL_CERT_DIR");
  settings.file_stall_seconds = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", settings.file_stall_seconds);
  settings.listing_stall_seconds = seconds_variable("HF_HUB_ETAG_TIMEOUT", settings.file_stall_seconds);
  settings.offline = means_yes(variable("HF_HUB_OFFLINE", variable("TRANSFORMERS_OFFLINE")));
  settings.uses_symlinks = !means_yes(variable("HF_HUB_DISABLE_SYMLINKS"));
  return settings;
}

}  // namespace plimsoll
