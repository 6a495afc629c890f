// Paths as a Source takes them. Links are never resolved: in a hub's cache only the link has the file's name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plimsoll {

std::string join_path(std::string_view folder, std::string_view name);
std::string parent_path(std::string_view path);
std::string_view file_name(std::string_view path);

// Whether a name from a stranger is printable, and stays below the folder that it is joined to.
bool is_contained_path(std::string_view path);

// "STEM-00002-of-00005.EXTENSION", as both containers name the parts of a model.
struct PartName {
  std::string stem;
  uint32_t number = 0;  // from 1
  uint32_t count = 0;
  std::string extension;
  size_t number_digits = 5;
  size_t count_digits = 5;

  static std::optional<PartName> parse(std::string_view path);
  std::string sibling(uint32_t sibling_number) const;
};

}  // namespace plimsoll
