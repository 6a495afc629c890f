// A model folder that lies in memory.
#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/errors.h"
#include "formats/catalogue.h"

namespace plimsoll {

class MemoryFolder : public Source {
 public:
  static constexpr const char* kPath = "model";

  explicit MemoryFolder(std::map<std::string, std::string> files) : files_(std::move(files)) {}

  bool is_folder(const std::string& path) const override { return path == kPath; }
  Result<std::vector<std::string>> list(const std::string& /*folder*/) const override {
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& [name, contents] : files_) names.push_back(name);
    return names;
  }
  Result<uint64_t> size(const std::string& path) const override { return file(path).size(); }
  Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const override {
    CHECK(offset + out.size() <= file(path).size());
    std::memcpy(out.data(), file(path).data() + offset, out.size());
    return {};
  }

 private:
  const std::string& file(const std::string& path) const { return files_.at(path.substr(std::strlen(kPath) + 1)); }

  std::map<std::string, std::string> files_;
};

inline Catalogue folder_catalogue(std::map<std::string, std::string> files) {
  return {.container = Container::kSafetensors,
          .source = std::make_shared<MemoryFolder>(std::move(files)),
          .path = MemoryFolder::kPath};
}

}  // namespace plimsoll
