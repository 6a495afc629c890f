#include "formats/colibri.h"

#include "formats/memory_files.h"
#include "support/safetensors_writer.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;

constexpr uint32_t kRows = 3, kColumns = 701;

std::string shard(const std::string& name, const std::string& dtype, size_t count, const std::string& stamp = "") {
  const size_t size = count * (dtype == "U8" ? 1 : 4);
  const std::string header = R"({"__metadata__":{"colibri.fmt":"{\"w\":\")" + stamp + R"(\"}"},")" + name +
                             R"(":{"dtype":")" + dtype + R"(","shape":[)" + std::to_string(count) +
                             R"(],"data_offsets":[0,)" + std::to_string(size) + "]}}";
  return safetensors_file(header, std::string(size, '\0'));
}

// The codes and the scales lie in different shards.
Result<Catalogue> folder_with(const std::string& codes, const std::string& scales) {
  return catalogue_of({{"config.json", "{}"}, {"out-00000.safetensors", codes}, {"out-mtp-00000.safetensors", scales}});
}

Result<StoredMatrix> matrix_with(size_t code_bytes, size_t scales) {
  TRY_ASSIGN(const Catalogue catalogue, folder_with(shard("w", "U8", code_bytes), shard("w.qs", "F32", scales)));
  EXPECT_EQ(catalogue.container, Container::kColibri);
  return find_colibri_matrix(catalogue, "w", kRows, kColumns);
}

TEST(Colibri, TellsTheEncodingFromSizes) {
  struct Case {
    size_t row_bytes, row_scales;
    WeightType type;
    uint32_t group_columns;
  };
  for (const Case each : {Case{701, 1, WeightType::INT8_ROW, kColumns}, Case{351, 1, WeightType::INT4_ROW, kColumns},
                          Case{351, 44, WeightType::INT4_GROUPED, 16}, Case{351, 15, WeightType::INT4_GROUPED, 48},
                          Case{351, 11, WeightType::INT4_GROUPED, 64}, Case{351, 3, WeightType::INT4_GROUPED, 256}}) {
    const auto matrix = matrix_with(kRows * each.row_bytes, kRows * each.row_scales);
    ASSERT_EQ(refusal(matrix), "");
    EXPECT_EQ(matrix->type, each.type);
    EXPECT_EQ(matrix->group_columns, each.group_columns);
    EXPECT_NE(matrix->file, matrix->scales_file);
    const StoredMatrix last_row = matrix->slice(2, 1);
    EXPECT_EQ(last_row.size().count(), each.row_bytes + 4 * each.row_scales);
    EXPECT_EQ(last_row.offset - matrix->offset, 2 * each.row_bytes);
    EXPECT_EQ(last_row.scales_offset - matrix->scales_offset, 8 * each.row_scales);
  }
}

TEST(Colibri, RefusesOtherEncodingsByName) {
  EXPECT_THAT(refusal(matrix_with(528, 3)), HasSubstr("int2-row"));
  EXPECT_THAT(refusal(matrix_with(792, 33)), HasSubstr("int3-g64"));
  EXPECT_THAT(refusal(matrix_with(882, 1)), HasSubstr("E8 lattice"));
  EXPECT_THAT(refusal(matrix_with(2103, 6)), HasSubstr("fp8"));
  const auto stamped = [](const std::string& stamp) {
    return refusal(folder_with(shard("w", "U8", 8, stamp), shard("w.qs", "F32", 1)));
  };
  EXPECT_THAT(stamped("int4-rans256-g0"), HasSubstr("int4-rans256-g0"));
  EXPECT_THAT(stamped("fp8-e4m3-b128"), HasSubstr("fp8-e4m3-b128"));
  EXPECT_EQ(stamped("int8-row"), "");
}

TEST(Colibri, RefusesMatricesThatFitNothing) {
  EXPECT_THAT(refusal(matrix_with(2103, 33)), HasSubstr("2103 bytes and 33 scales"));
  EXPECT_THAT(refusal(matrix_with(1053, 0)), HasSubstr("[3, 701]"));
  const auto refusal_with = [](const std::string& scales) {
    return refusal(find_colibri_matrix(*folder_with(shard("w", "U8", 2103), scales), "w", kRows, kColumns));
  };
  EXPECT_THAT(refusal_with(shard("v.qs", "F32", 3)), HasSubstr("w.qs is missing"));
  EXPECT_THAT(refusal_with(shard("w.qs", "I32", 3)), HasSubstr("I32"));
}

}  // namespace
}  // namespace plimsoll
