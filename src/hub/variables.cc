#include "hub/variables.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "hub/text.h"

namespace plimsoll {
namespace {

constexpr size_t kAccountBytes = 16 << 10;
constexpr const char* kNameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

// This user's if `user` is empty. Empty if there is none.
std::string home_of(const std::string& user) {
  if (std::string home = variable("HOME"); user.empty() && !home.empty()) return home;
  std::vector<char> strings(kAccountBytes);
  passwd account{};
  passwd* found = nullptr;
  if (user.empty()) {
    getpwuid_r(getuid(), &account, strings.data(), strings.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &account, strings.data(), strings.size(), &found);
  }
  return found != nullptr ? found->pw_dir : "";
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  std::string home = home_of(path.substr(1, slash - 1));
  if (home.empty()) return path;
  if (home.ends_with('/') && slash < path.size()) home.pop_back();
  return home + path.substr(slash);
}

}  // namespace

std::string variable(const std::string& name, const std::string& otherwise) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool means_yes(const std::string& value) {
  const std::string word = ascii_lowercase(value);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

std::string expand_path(const std::string& path) {
  std::string text = expand_home(path);
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const size_t brace = text[at + 1] == '{' ? 1 : 0;
    const size_t begin = at + 1 + brace;
    const size_t end = std::min(text.find_first_not_of(kNameCharacters, begin), text.size());
    const bool is_closed = brace == 0 || text[end] == '}';
    const std::string value = is_closed ? variable(text.substr(begin, end - begin)) : "";
    if (!value.empty()) text.replace(at, end + brace - at, value);
    at += std::max<size_t>(value.size(), 1);
  }
  return text;
}

}  // namespace plimsoll
