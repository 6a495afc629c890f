#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "base/errors.h"
#include "formats/catalogue.h"

namespace plimsoll {

// One folder, "m", in memory.
class MemoryFiles final : public Source {
 public:
  using Contents = std::map<std::string, std::string>;
  explicit MemoryFiles(Contents contents) : contents_(std::move(contents)) {}

  bool is_folder(const std::string& path) const override { return path == "m"; }
  Result<std::vector<std::string>> list(const std::string& /*folder*/) const override {
    std::vector<std::string> names;
    for (const auto& [name, unused] : contents_) names.push_back(name);
    return names;
  }
  Result<uint64_t> size(const std::string& path) const override {
    const auto found = contents_.find(path.substr(2));
    if (found == contents_.end()) return bad_model("{}: no such file", path);
    return uint64_t{found->second.size()};
  }
  Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const override {
    if (reads_++ == failing_read_) return failed("{}: the disk failed", path);
    const std::string& bytes = contents_.at(path.substr(2));
    CHECK(offset <= bytes.size() && out.size() <= bytes.size() - offset);
    std::ranges::copy(std::as_bytes(std::span(bytes).subspan(offset, out.size())), out.begin());
    return {};
  }

  int reads() const { return reads_; }
  void fail_read(int index) { failing_read_ = index; }

 private:
  Contents contents_;
  mutable int reads_ = 0;
  int failing_read_ = -1;
};

inline Result<Catalogue> catalogue_of(MemoryFiles::Contents contents, const std::string& path = "m") {
  return read_catalogue(std::make_shared<MemoryFiles>(std::move(contents)), path);
}

// The message with which a model was refused.
template <class T>
std::string refusal(const Result<T>& result) {
  if (result.ok()) return "";
  EXPECT_EQ(result.error().kind, ErrorKind::kBadModel);
  return result.error().message;
}

inline std::string bytes_of(const Catalogue& catalogue, std::string_view name) {
  const TensorInfo* tensor = catalogue.find(name);
  CHECK(tensor != nullptr);
  return *read_range(*catalogue.source, {catalogue.files[tensor->file], tensor->offset, tensor->size});
}

}  // namespace plimsoll
