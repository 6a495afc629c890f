// A model in a line of a table.
#pragma once

#include <string_view>

#include "base/json_writer.h"
#include "plimsoll/forecast.h"

namespace plimsoll::cli {

struct Verdict {
  Plan plan;
  Bytes read_per_token;

  static Result<Verdict> of(const Model& model, const Options& options);
  // "resident", "streams experts", "streams dense weights" or "does not fit".
  std::string_view word() const;
  void write(JsonWriter& json) const;
};

}  // namespace plimsoll::cli
