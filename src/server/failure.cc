#include "server/failure.h"

#include <array>

#include "base/errors.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "server/wording.h"

namespace plimsoll::server {
namespace {

constexpr size_t kLongestMessage = 1024;

struct Names {
  int status;
  const char *code, *openai_type, *anthropic_type;
};

// In the order of Failure::Kind. A full queue is 503 because Codex does not retry a 429.
constexpr auto kNames = std::to_array<Names>({
    {400, "invalid_request", "invalid_request_error", "invalid_request_error"},
    {400, "context_length_exceeded", "invalid_request_error", "invalid_request_error"},
    {401, "invalid_api_key", "invalid_request_error", "authentication_error"},
    {403, "forbidden", "invalid_request_error", "permission_error"},
    {404, "not_found", "invalid_request_error", "not_found_error"},
    {404, "model_not_found", "invalid_request_error", "not_found_error"},
    {405, "method_not_allowed", "invalid_request_error", "invalid_request_error"},
    {413, "context_length_exceeded", "invalid_request_error", "request_too_large"},
    {500, "server_error", "server_error", "api_error"},
    {503, "server_busy", "server_error", "overloaded_error"},
});

const Names& names_of(const Failure& failure) { return kNames[static_cast<size_t>(failure.kind)]; }

Failure::Kind kind_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kBadUsage:
      return Failure::Kind::kInvalid;
    case ErrorKind::kDoesNotFit:
      return Failure::Kind::kOverflow;
    case ErrorKind::kBusy:
    case ErrorKind::kCancelled:
      return Failure::Kind::kBusy;
    default:
      return Failure::Kind::kInternal;
  }
}

}  // namespace

Failure Failure::from(const Error& error) {
  return {kind_of(error.kind), std::string(whole_characters(in_fields(error.message), kLongestMessage))};
}

int Failure::status() const { return names_of(*this).status; }
const char* Failure::code() const { return names_of(*this).code; }

void write_openai_error(JsonWriter& json, const Failure& failure) {
  json.object("error").field("message", failure.message).field("type", names_of(failure).openai_type);
  json.field("param", nullptr).field("code", failure.code()).end();
}

void write_anthropic_error(JsonWriter& json, const Failure& failure) {
  json.field("type", "error").object("error").field("type", names_of(failure).anthropic_type);
  json.field("message", failure.message).end();
}

void write_ollama_error(JsonWriter& json, const Failure& failure) { json.field("error", failure.message); }

Error overflow(std::string_view excess, uint32_t context) {
  return does_not_fit("prompt is too long: {}. This model's maximum context length is {} tokens.", excess, context);
}

}  // namespace plimsoll::server
