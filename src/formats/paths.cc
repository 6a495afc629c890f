#include "formats/paths.h"

#include <algorithm>
#include <charconv>

namespace plimsoll {
namespace {

constexpr uint32_t kMostParts = 65535;

std::optional<uint32_t> parse_part_number(std::string_view digits) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value > kMostParts) return std::nullopt;
  return value;
}

std::string zero_padded(uint32_t value, size_t width) {
  const std::string digits = std::to_string(value);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

}  // namespace

std::string join_path(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !path.ends_with('/')) path += '/';
  return path.append(name);
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_contained_path(std::string_view path) {
  if (path.size() > 1024) return false;
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == 0x7f || c == '\\'; })) return false;
  while (true) {
    const std::string_view step = path.substr(0, path.find('/'));
    if (step.empty() || step == "." || step == "..") return false;
    if (step.size() == path.size()) return true;
    path.remove_prefix(step.size() + 1);
  }
}

std::optional<PartName> PartName::parse(std::string_view path) {
  constexpr std::string_view kOf = "-of-";
  const size_t of = path.rfind(kOf);
  if (of == std::string_view::npos || of == 0) return std::nullopt;
  const size_t dash = path.rfind('-', of - 1);
  const size_t dot = path.find('.', of);
  if (dash == std::string_view::npos || dot == std::string_view::npos) return std::nullopt;
  if (path.find('/', dash) != std::string_view::npos) return std::nullopt;

  const std::string_view number_text = path.substr(dash + 1, of - dash - 1);
  const std::string_view count_text = path.substr(of + kOf.size(), dot - of - kOf.size());
  const auto number = parse_part_number(number_text);
  const auto count = parse_part_number(count_text);
  if (!number || !count || *number == 0 || *number > *count) return std::nullopt;
  return PartName{.stem = std::string(path.substr(0, dash)),
                  .number = *number,
                  .count = *count,
                  .extension = std::string(path.substr(dot)),
                  .number_digits = number_text.starts_with('0') ? number_text.size() : 1,
                  .count_digits = count_text.size()};
}

std::string PartName::sibling(uint32_t sibling_number) const {
  return stem + "-" + zero_padded(sibling_number, number_digits) + "-of-" + zero_padded(count, count_digits) +
         extension;
}

}  // namespace plimsoll
