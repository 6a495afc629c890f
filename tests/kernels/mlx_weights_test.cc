#include "formats/mlx.h"

#include <gtest/gtest.h>

#include <set>

#include "kernels/decode.h"

namespace plimsoll {
namespace {

TEST(MlxWeights, DecodeAsTheMlxPackageDoes) {
  constexpr uint32_t kRows = 2, kColumns = 256;
  const Catalogue catalogue = *read_catalogue(local_files(), PLIMSOLL_TEST_DATA "/formats/mlx");
  const std::string& path = catalogue.files.at(0);
  const std::string contents = *read_range(*catalogue.source, {path, 0, *catalogue.source->size(path)});
  const auto* file = reinterpret_cast<const std::byte*>(contents.data());
  std::set<WeightType> types;
  for (const TensorInfo& values : catalogue.tensors) {
    if (!values.name.ends_with(".values")) continue;
    const std::string name = values.name.substr(0, values.name.find('.')) + ".weight";
    const StoredMatrix stored = *mlx_matrix(find_mlx_tensors(catalogue, name).value(), kRows, kColumns, 1);
    const WeightView weights{
        file + stored.offset,         stored.type, kRows, kColumns, file + stored.scales_offset, stored.group_columns,
        file + stored.minimums_offset};
    std::vector<float> found(kColumns), expected(kColumns);
    for (uint32_t row = 0; row < kRows; ++row) {
      decode_row(weights, row, found.data());
      decode_row({file + values.offset, WeightType::F32, kRows, kColumns}, row, expected.data());
      EXPECT_EQ(found, expected) << info(stored.type).name;
    }
    types.insert(stored.type);
  }
  EXPECT_EQ(types.size(), 7);
}

}  // namespace
}  // namespace plimsoll
