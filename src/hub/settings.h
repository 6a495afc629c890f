#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "hub/credentials.h"
#include "plimsoll/result.h"

namespace plimsoll {

// What Hugging Face's environment variables say.
struct HubSettings {
  std::string endpoint;  // without a final slash
  std::string cache_folder;
  std::shared_ptr<Credentials> credentials;
  std::string certificate_file;    // empty for libcurl's own
  std::string certificate_folder;  // may be empty
  long file_stall_seconds = 60;
  long listing_stall_seconds = 60;
  bool offline = false;
  bool uses_symlinks = true;

  // No variable sets these.
  std::chrono::microseconds pause_unit = std::chrono::seconds(1);
  uint64_t least_range_bytes = 4 << 20;

  static Result<HubSettings> from_environment();
};

}  // namespace plimsoll
