// What Ollama's routes have in common.
#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

inline bool is_ollama_route(std::string_view path) { return path.starts_with("/api/"); }

struct OllamaWishes {
  std::optional<double> keep_seconds;  // below zero, for ever
  bool has_no_prompt = false;          // it only loads the model, or unloads it
};

OllamaWishes read_ollama_wishes(std::string_view path, const Field& body);
// The answer to a request with no prompt.
void write_ollama_done(JsonWriter& json, std::string_view model, std::string_view reason);

// RFC 3339, from seconds since 1970.
std::string ollama_time(int64_t seconds);
inline int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

}  // namespace plimsoll::server
