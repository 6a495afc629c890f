#pragma once

#include <string>

#include "plimsoll/result.h"

namespace plimsoll {

// What Hugging Face's environment variables say.
struct HubSettings {
  std::string endpoint;  // without a final slash
  std::string cache_folder;
  std::string token;             // may be empty
  std::string certificate_file;  // empty for libcurl's own
  long stall_seconds = 60;
  bool offline = false;

  static Result<HubSettings> from_environment();
};

}  // namespace plimsoll
