// The models, as each API lists them.
#pragma once

#include "server/status.h"

namespace plimsoll::server {

void write_openai_models(JsonWriter& json, const Snapshot& now);
void write_openai_model(JsonWriter& json, const ServedModel& model);

void write_ollama_tags(JsonWriter& json, const Snapshot& now);
void write_ollama_loaded(JsonWriter& json, const Snapshot& now);
void write_ollama_model(JsonWriter& json, const ServedModel& model);
void write_ollama_version(JsonWriter& json);

// "135M", "30.5B".
std::string count_of_parameters(uint64_t parameters);
// In Ollama's words.
std::vector<std::string> capabilities_of(const ModelDetails& details);

}  // namespace plimsoll::server
