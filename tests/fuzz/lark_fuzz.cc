// Translates the input as the Lark grammar of a custom tool.
#include "base/errors.h"
#include "fuzz/fuzz_target.h"
#include "server/api/lark.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const plimsoll::Result<std::string> pattern = plimsoll::server::lark_as_regex(plimsoll::as_text(data, size));
  CHECK(pattern.ok() ? pattern->size() <= 4096 : !pattern.error().message.empty());
  return 0;
}
