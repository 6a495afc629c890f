// A refusal in no API's terms.
#pragma once

#include <string>

#include "base/json_writer.h"
#include "plimsoll/result.h"

namespace plimsoll::server {

struct Failure {
  enum class Kind : uint8_t {
    kInvalid,
    kOverflow,
    kKey,
    kForbidden,
    kNotFound,
    kNoModel,
    kMethod,
    kTooLarge,
    kInternal,
    kBusy
  };

  Kind kind;
  std::string message;

  // kDoesNotFit is an overflow of the context.
  static Failure from(const Error& error);
  int status() const;
  const char* code() const;
};

// The members of an error object.
void write_openai_error(JsonWriter& json, const Failure& failure);
void write_anthropic_error(JsonWriter& json, const Failure& failure);
void write_ollama_error(JsonWriter& json, const Failure& failure);

inline Error shutting_down() { return {ErrorKind::kCancelled, "the server is shutting down"}; }
// Clients look for these very words before they compact their history.
Error overflow(std::string_view excess, uint32_t context);

}  // namespace plimsoll::server
