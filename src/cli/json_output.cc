#include "cli/json_output.h"

#include <cstdio>

namespace plimsoll::cli {

JsonWriter json_printer() {
  static constexpr auto kPrint = [](std::string_view bytes) {
    return std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size();
  };
  return JsonWriter(kPrint, JsonWriter::Style::kSpaced);
}

void print_object(FunctionRef<void(JsonWriter&)> write_members) {
  JsonWriter json = json_printer();
  write_members(json.object());
  json.end_line();
}

std::string_view name_of(Finish finish) {
  switch (finish) {
    case Finish::kLength:
      return "length";
    case Finish::kCancelled:
      return "cancelled";
    default:
      return "stop";
  }
}

}  // namespace plimsoll::cli
