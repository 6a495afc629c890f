#include "formats/mlx.h"

#include "formats/memory_files.h"
#include "support/safetensors_writer.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;

constexpr uint32_t kStack = 2, kRows = 3, kColumns = 256;

struct Part {
  std::string name, dtype;
  size_t columns;
};

Catalogue folder_with(const std::vector<Part>& parts, const std::string& settings = "") {
  std::string header;
  size_t size = 0;
  for (const auto& [name, dtype, columns] : parts) {
    header += (header.empty() ? "{\"w." : ",\"w.") + name + R"(":{"dtype":")" + dtype + R"(","shape":[2,3,)" +
              std::to_string(columns) + R"(],"data_offsets":[)" + std::to_string(size) + ",";
    size += kStack * kRows * columns * (dtype == "U8" ? 1 : dtype.ends_with("16") ? 2 : 4);
    header += std::to_string(size) + "]}";
  }
  return *catalogue_of({{"config.json", R"({"quantization":{"bits":4)" + settings + "}}"},
                        {"model.safetensors", safetensors_file(header + "}", std::string(size, '\0'))}});
}

Result<StoredMatrix> matrix_with(const std::vector<Part>& parts, uint32_t columns = kColumns) {
  const Catalogue catalogue = folder_with(parts);
  return mlx_matrix(find_mlx_tensors(catalogue, "w.weight").value(), kRows, columns, kStack);
}

TEST(Mlx, TellsBitsAndGroupsFromShapes) {
  const auto matrix = matrix_with({{"weight", "U32", 64}, {"scales", "BF16", 2}, {"biases", "BF16", 2}});
  ASSERT_EQ(refusal(matrix), "");
  EXPECT_EQ(std::pair(matrix->type, matrix->group_columns), std::pair(WeightType::AFFINE8_BF16, 128U));
  const StoredMatrix second = matrix->slice(kRows, kRows);
  EXPECT_EQ(second.size().count(), kRows * (256 + 4 + 4));
  EXPECT_EQ(second.minimums_offset, second.scales_offset + kStack * kRows * 4);
  EXPECT_EQ(second.scales_offset - matrix->scales_offset, kRows * 4);
  EXPECT_FALSE(find_mlx_tensors(folder_with({{"weight", "F16", 256}}), "w.weight"));
}

TEST(Mlx, RefusesWhatTheKernelsLackByName) {
  EXPECT_THAT(refusal(matrix_with({{"weight", "U32", 48}, {"scales", "F16", 4}, {"biases", "F16", 4}})),
              HasSubstr("6 bits"));
  EXPECT_THAT(refusal(matrix_with({{"weight", "U32", 32}, {"scales", "F16", 16}, {"biases", "F16", 16}})),
              HasSubstr("groups of 16"));
  EXPECT_THAT(refusal(matrix_with({{"weight", "U32", 64}, {"scales", "U8", 8}})), HasSubstr("mxfp4"));
  const std::vector<Part> any = {{"weight", "U32", 32}};
  EXPECT_TRUE(check_mlx_modes(folder_with(any, R"(,"mode":"mxfp4","w":{"mode":"affine"})")).ok());
  EXPECT_THAT(check_mlx_modes(folder_with(any, R"(,"w":{"mode":"nvfp4"})")).error().message, HasSubstr("nvfp4"));
}

TEST(Mlx, RefusesPartsThatDoNotFitTogether) {
  const Part codes{"weight", "U32", 32}, scales{"scales", "F16", 4}, biases{"biases", "F16", 4};
  EXPECT_THAT(refusal(matrix_with({codes, scales})), HasSubstr("no biases"));
  EXPECT_THAT(refusal(matrix_with({codes, scales, {"biases", "F16", 2}})), HasSubstr("w.biases"));
  EXPECT_THAT(refusal(matrix_with({codes, scales, {"biases", "BF16", 4}})), HasSubstr("w.biases"));
  EXPECT_THAT(refusal(matrix_with({{"weight", "F32", 32}, scales, biases})), HasSubstr("U32"));
  EXPECT_THAT(refusal(matrix_with({codes, {"scales", "F16", 0}, biases})), HasSubstr("2 x 3 x 256"));
  EXPECT_THAT(refusal(matrix_with({codes, scales, biases}, 320)), HasSubstr("2 x 3 x 320"));
}

}  // namespace
}  // namespace plimsoll
