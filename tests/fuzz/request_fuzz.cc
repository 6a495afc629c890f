// Gives a request's body to the filters that see it before its parser does.
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/mended_json.h"
#include "fuzz/fuzz_target.h"
#include "server/media_trimmer.h"

namespace plimsoll::server {
namespace {

using Json = nlohmann::json;

// Only a float may change, and only in its last digits.
void check_alike(const Json& before, const Json& after) {
  if (before.is_number_float()) {
    return CHECK(std::abs(after.get<double>() - before.get<double>()) <= 1e-15 * std::abs(before.get<double>()));
  }
  if (!before.is_structured()) return CHECK(before == after);
  CHECK(before.type() == after.type() && before.size() == after.size());
  for (auto one = before.begin(), other = after.begin(); one != before.end(); ++one, ++other) check_alike(*one, *other);
}

void check_repair(std::string_view body) {
  std::string repaired(body);
  mend_json(repaired);
  CHECK(repaired.size() == body.size());
  if (Json::accept(body)) check_alike(Json::parse(body), Json::parse(repaired));
  const std::string quoted = mended_json_with_every_digit(std::string(body));
  CHECK(quoted.size() >= body.size() && (!Json::accept(body) || Json::accept(quoted)));
}

std::string trimmed(std::string_view body, size_t piece) {
  MediaTrimmer trimmer;
  std::string kept;
  for (size_t at = 0; at < body.size(); at += piece) {
    trimmer.add(body.substr(at, piece), [&](std::string_view bytes) { kept += bytes; });
  }
  return kept;
}

void check_trimming(std::string_view body) {
  const std::string kept = trimmed(body, 1);
  CHECK(kept == trimmed(body, body.size()) && kept.size() <= body.size());
  if (!Json::accept(body) || body.find('\0') != std::string_view::npos) return;
  CHECK(Json::accept(kept));
  CHECK(kept == body || kept.find("left out") != std::string::npos);
}

}  // namespace
}  // namespace plimsoll::server

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plimsoll::server::check_repair(plimsoll::as_text(data, size));
  plimsoll::server::check_trimming(plimsoll::as_text(data, size));
  return 0;
}
