#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "formats/metadata.h"

namespace plimsoll::tokenizing {

// One object in a JSON file's flattened settings.
class JsonNode {
 public:
  explicit JsonNode(const Metadata& settings, std::string prefix = "")
      : settings_(&settings), prefix_(std::move(prefix)) {}

  JsonNode operator[](std::string_view key) const { return JsonNode(*settings_, path(key) + "."); }
  JsonNode operator[](size_t index) const { return (*this)[std::to_string(index)]; }

  // False for null, and for an object or array with no value in it.
  bool exists() const {
    const auto first = settings_->values().lower_bound(prefix_);
    return first != settings_->values().end() && first->first.starts_with(prefix_);
  }
  std::optional<bool> flag(std::string_view key) const { return settings_->flag(path(key)); }
  std::optional<int64_t> integer(std::string_view key) const { return settings_->integer(path(key)); }
  std::optional<double> number(std::string_view key) const { return settings_->number(path(key)); }
  std::string_view text(std::string_view key) const { return settings_->text(path(key)).value_or(""); }

 private:
  std::string path(std::string_view key) const { return std::string(prefix_).append(key); }

  const Metadata* settings_;
  std::string prefix_;
};

}  // namespace plimsoll::tokenizing
