// Builds small safetensors files in memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace plimsoll {

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

// Each tensor is `values` F32 numbers, whose bytes are the last letter of its name.
inline std::string safetensors_with(const std::vector<std::string>& names, size_t values = 2) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const std::string& name : names) {
    header += ",\"" + name + R"(":{"dtype":"F32","shape":[)" + std::to_string(values) + R"(],"data_offsets":[)" +
              std::to_string(data.size()) + ",";
    data.append(values * sizeof(float), name.back());
    header += std::to_string(data.size()) + "]}";
  }
  return safetensors_file(header + "}  ", data);
}

}  // namespace plimsoll
