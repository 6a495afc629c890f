#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/errors.h"
#include "model/inventory.h"

namespace plimsoll {

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

// A tiny model's headers, for a test to alter.
struct Tiny {
  explicit Tiny(const std::string& name)
      : catalogue(value_of(read_catalogue(local_files(), PLIMSOLL_TEST_MODELS "/" + name))) {}

  Tiny& set(const std::string& key, MetadataValue value) {
    catalogue.metadata.set(key, std::move(value));
    return *this;
  }
  Tiny& unset(const std::string& key) {
    Metadata rest;
    for (const auto& [name, value] : catalogue.metadata.values()) {
      if (name != key) rest.set(name, value);
    }
    catalogue.metadata = std::move(rest);
    return *this;
  }
  Tiny& remove(const std::string& name) {
    CHECK(std::erase_if(catalogue.tensors, [&](const TensorInfo& tensor) { return tensor.name == name; }) == 1);
    return *this;
  }
  // Adds a tensor that is like another but for its name.
  Tiny& copy(const std::string& from, const std::string& to) {
    TensorInfo added = tensor(from);
    added.name = to;
    catalogue.tensors.insert(std::ranges::lower_bound(catalogue.tensors, to, {}, &TensorInfo::name), added);
    return *this;
  }
  Tiny& retype(const std::string& name, std::optional<WeightType> type, std::string_view type_name) {
    tensor(name).type = type;
    tensor(name).type_name = type_name;
    return *this;
  }
  TensorInfo& tensor(const std::string& name) {
    const auto found = std::ranges::find(catalogue.tensors, name, &TensorInfo::name);
    CHECK(found != catalogue.tensors.end());
    return *found;
  }

  ModelSpec spec() const { return value_of(describe_model(catalogue)); }
  std::string refusal() const {
    const auto described = describe_model(catalogue);
    if (described.ok()) return "accepted";
    EXPECT_EQ(described.error().kind, ErrorKind::kBadModel);
    EXPECT_THAT(described.error().message, testing::HasSubstr(catalogue.path));
    return described.error().message;
  }
  std::string bytes(const StoredMatrix& matrix) const {
    if (!matrix.present()) return "";
    return value_of(
        read_range(*catalogue.source, {catalogue.files[matrix.file], matrix.offset, matrix.size().count()}));
  }

  Catalogue catalogue;
};

inline MetadataValue whole(int64_t value) { return value; }
inline MetadataValue text(const char* value) { return std::string(value); }

struct BadSetting {
  const char* model;
  const char* key;
  MetadataValue value;
  const char* cause;
};

inline void expect_refusals(const std::vector<BadSetting>& cases) {
  for (const BadSetting& bad : cases) {
    EXPECT_THAT(Tiny(bad.model).set(bad.key, bad.value).refusal(),
                testing::AllOf(testing::HasSubstr(bad.key), testing::HasSubstr(bad.cause)));
  }
}

inline bool lies_in_a_tensor(const Catalogue& catalogue, const StoredMatrix& matrix) {
  return std::ranges::any_of(catalogue.tensors, [&](const TensorInfo& tensor) {
    return tensor.file == matrix.file && tensor.offset <= matrix.offset &&
           matrix.offset + matrix.size().count() <= tensor.offset + tensor.size;
  });
}

// Each setting in turn gets odd values. The model is refused, or every weight lies in its tensor.
inline void expect_any_setting_is_safe(const std::string& name) {
  const std::vector<MetadataValue> values{
      whole(0), whole(1), whole(16), whole(1 << 20), 1e38, text("yarn"), std::vector<double>{0}};
  const Tiny original(name);
  for (const auto& entry : original.catalogue.metadata.values()) {
    for (const MetadataValue& value : values) {
      const auto model = describe_model(Tiny(original).set(entry.first, value).catalogue);
      if (!model.ok()) continue;
      for (const StoredMatrix& matrix :
           resident_list(model->draft ? with_draft_layer(*model) : *model, true).matrices) {
        ASSERT_TRUE(!matrix.present() || lies_in_a_tensor(original.catalogue, matrix)) << name << ": " << entry.first;
      }
    }
  }
}

}  // namespace plimsoll
