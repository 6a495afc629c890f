// Builds small GGUF files in memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "formats/gguf_values.h"

namespace plimsoll {

class GgufWriter {
 public:
  explicit GgufWriter(uint32_t version = 3, uint32_t alignment = 32) : version_(version), alignment_(alignment) {
    if (alignment != 32) set("general.alignment", alignment);
  }

  // A number, a bool, a string, or a std::vector of one of them.
  template <class T>
  GgufWriter& set(std::string_view key, const T& value) {
    put(keys_, key);
    put(keys_, type_code(value));
    put(keys_, value);
    ++key_count_;
    return *this;
  }

  // `shape` has the contiguous dimension first. Nothing checks that `data` suits it.
  GgufWriter& add_tensor(std::string_view name, const std::vector<uint64_t>& shape, uint32_t gguf_code,
                         std::string_view data) {
    pad(data_);
    put(entries_, name);
    put(entries_, static_cast<uint32_t>(shape.size()));
    for (const uint64_t extent : shape) put(entries_, extent);
    put(entries_, gguf_code);
    put(entries_, uint64_t{data_.size()});
    data_ += data;
    ++tensor_count_;
    return *this;
  }

  // Makes this part `number` (from 1) of a split model.
  GgufWriter& set_part(uint16_t number, uint16_t count, int32_t tensors_in_all) {
    return set("split.no", static_cast<uint16_t>(number - 1))
        .set("split.count", count)
        .set("split.tensors.count", tensors_in_all);
  }

  std::string bytes() const {
    std::string file = "GGUF";
    put(file, version_);
    put(file, tensor_count_);
    put(file, key_count_);
    file += keys_ + entries_;
    if (tensor_count_ > 0) pad(file);
    return file + data_;
  }

 private:
  template <class T>
  static uint32_t type_code(const T& /*value*/) {
    using enum GgufValueType;
    GgufValueType type = Array;
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      type = String;
    } else if constexpr (std::is_same_v<T, bool>) {
      type = Bool;
    } else if constexpr (std::is_floating_point_v<T>) {
      type = sizeof(T) == 4 ? F32 : F64;
    } else if constexpr (std::is_signed_v<T>) {
      type = sizeof(T) == 1 ? I8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
    } else if constexpr (std::is_unsigned_v<T>) {
      type = sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
    }
    return static_cast<uint32_t>(type);
  }

  template <class T>
  static void put(std::string& out, const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      out.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      put(out, uint64_t{std::string_view(value).size()});
      out += std::string_view(value);
    } else {
      put(out, type_code(typename T::value_type()));
      put(out, uint64_t{value.size()});
      for (const auto& element : value) put(out, element);
    }
  }

  void pad(std::string& bytes) const { bytes.resize(Bytes(bytes.size()).rounded_up(alignment_).count()); }

  uint32_t version_;
  uint32_t alignment_;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_;
  std::string entries_;
  std::string data_;
};

}  // namespace plimsoll
