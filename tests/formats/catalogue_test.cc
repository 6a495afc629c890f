#include "formats/catalogue.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "formats/gguf.h"
#include "formats/memory_files.h"
#include "formats/safetensors.h"
#include "support/gguf_writer.h"
#include "support/page_cache.h"
#include "support/safetensors_writer.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kF32 = 0;
constexpr uint32_t kQ4K = 12;
constexpr const char* kLfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";

std::string gguf_refusal(const std::string& bytes) { return refusal(catalogue_of({{"a.gguf", bytes}})); }

std::string tensor_refusal(const std::vector<uint64_t>& shape, uint32_t type, size_t data_bytes) {
  return gguf_refusal(GgufWriter().add_tensor("t", shape, type, std::string(data_bytes, 'x')).bytes());
}

TEST(Gguf, AgreesWithTheGgufPackageOnEveryTensorType) {
  const auto model = read_catalogue(local_files(), PLIMSOLL_TEST_DATA "/formats/every_type.gguf");
  ASSERT_EQ(refusal(model), "");
  ASSERT_GE(model->tensors.size(), 30);
  size_t supported = 0;
  for (const TensorInfo& tensor : model->tensors) {
    const auto facts = *model->metadata.numbers(tensor.name, *model->source);  // code, block values, block bytes
    EXPECT_EQ(tensor.type_name, tensor.name);
    EXPECT_THAT(tensor.shape, ElementsAre(facts[1], 2, 1, 1));
    EXPECT_EQ(bytes_of(*model, tensor.name),
              std::string(2 * static_cast<size_t>(facts[2]), static_cast<char>(facts[0])));
    supported += tensor.type && info(*tensor.type).name == tensor.name;
  }
  EXPECT_EQ(supported,
            std::ranges::count_if(kWeightTypes, [](const auto& type) { return type.gguf_code.has_value(); }));
  EXPECT_EQ(model->find("Q4"), nullptr);
}

TEST(Gguf, AgreesWithTheGgufPackageOnEveryValueType) {
  const auto model = read_catalogue(local_files(), PLIMSOLL_TEST_DATA "/formats/every_type.gguf");
  ASSERT_EQ(refusal(model), "");
  const Metadata& metadata = model->metadata;
  const std::map<std::string, int64_t> integers = {{"u8", 200},
                                                   {"i8", -100},
                                                   {"u16", 60000},
                                                   {"i16", -30000},
                                                   {"u32", 4'000'000'000},
                                                   {"i32", -2'000'000'000},
                                                   {"i64", -(int64_t{1} << 62) - 1}};
  for (const auto& [key, value] : integers) EXPECT_EQ(metadata.integer(key), value);
  EXPECT_EQ(metadata.integer("u64"), std::nullopt);
  EXPECT_EQ(metadata.number("u64"), 0x1p63);
  EXPECT_EQ(metadata.integer("f32"), std::nullopt);
  EXPECT_EQ(metadata.number("f32"), 0.5);
  EXPECT_EQ(metadata.number("f64"), 0.1);
  EXPECT_EQ(metadata.flag("bool"), true);
  EXPECT_EQ(metadata.text("general.architecture"), "test");
  EXPECT_EQ((*metadata.strings("strings", *model->source))[1], "é");
  EXPECT_THAT(*metadata.numbers("flags", *model->source), ElementsAre(1, 0));
  EXPECT_THAT(*metadata.numbers("u8", *model->source), ElementsAre(200));
  EXPECT_THAT(refusal(metadata.numbers("nested", *model->source)), HasSubstr("nested is not an array of numbers"));
  EXPECT_THAT(refusal(metadata.strings("absent", *model->source)), HasSubstr("lacks absent"));
}

TEST(Gguf, LeavesAVocabularyInTheFileAndReadsItInFewRequests) {
  std::vector<std::string> tokens;
  std::vector<float> scores;
  for (int i = 0; i < 150'000; ++i) {
    tokens.push_back("token number " + std::to_string(i));
    scores.push_back(static_cast<float>(-i));
  }
  tokens[7] = std::string(1'500'000, 'x');
  const auto files = std::make_shared<MemoryFiles>(MemoryFiles::Contents{
      {"a.gguf", GgufWriter().set("tokens", tokens).set("scores", scores).set("last", 1).bytes()}});
  const auto model = read_catalogue(files, "m/a.gguf");
  ASSERT_EQ(refusal(model), "");
  EXPECT_LE(files->reads(), 8);
  EXPECT_LT(model->heap_bytes(), MiB(2));
  EXPECT_TRUE(model->tensors.empty());
  EXPECT_EQ(model->metadata.integer("last"), 1);

  const StringList strings = *model->metadata.strings("tokens", *files);
  const std::vector<double> numbers = *model->metadata.numbers("scores", *files);
  ASSERT_EQ(strings.size(), tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) ASSERT_TRUE(strings[i] == tokens[i] && numbers[i] == scores[i]) << i;
}

TEST(Gguf, ReadsVersion2AndOtherAlignments) {
  const auto model = catalogue_of(
      {{"a.gguf", GgufWriter(2, 256).add_tensor("b", {1}, kF32, "bbbb").add_tensor("a", {1}, kF32, "aaaa").bytes()}});
  ASSERT_EQ(refusal(model), "");
  EXPECT_EQ(bytes_of(*model, "a"), "aaaa");
  EXPECT_EQ(model->find("a")->offset, 512);
}

TEST(Gguf, RefusesBadFilesWithTheCause) {
  EXPECT_THAT(gguf_refusal(""), HasSubstr("m/a.gguf: the file is empty"));
  EXPECT_THAT(gguf_refusal("<html>"), HasSubstr("not a GGUF file"));
  EXPECT_THAT(gguf_refusal(kLfsPointer), HasSubstr("git lfs pull"));
  EXPECT_THAT(gguf_refusal(GgufWriter(1).bytes()), HasSubstr("version 1"));
  EXPECT_THAT(gguf_refusal(GgufWriter(3 << 24).bytes()), HasSubstr("big-endian"));
  EXPECT_THAT(gguf_refusal(GgufWriter(3, 24).bytes()), HasSubstr("general.alignment"));
  EXPECT_THAT(gguf_refusal(GgufWriter().set("k", 1).set("k", 2).bytes()), HasSubstr("\"k\" appears twice"));
  EXPECT_THAT(gguf_refusal(GgufWriter().set(std::string(2000, 'k'), 1).bytes()), HasSubstr("the limit is 1024"));

  std::string nested = GgufWriter().set("k", std::vector<int>()).bytes();
  nested.resize(nested.size() - 12);
  for (int i = 0; i < 100; ++i) nested.append("\x09\0\0\0\x01\0\0\0\0\0\0\0", 12);
  EXPECT_THAT(gguf_refusal(nested), HasSubstr("nest over"));
}

TEST(Gguf, RefusesBadTensorsByName) {
  EXPECT_THAT(tensor_refusal({256, 2}, kQ4K, 287), HasSubstr("m/a.gguf: truncated: tensor \"t\""));
  EXPECT_THAT(tensor_refusal({128, 2}, kQ4K, 144), HasSubstr("\"t\" has rows of 128, but Q4_K"));
  EXPECT_THAT(tensor_refusal({1}, 999, 4), HasSubstr("\"t\" has the unknown type 999"));
  EXPECT_THAT(tensor_refusal({1, 1, 1, 1, 1}, kF32, 4), HasSubstr("5 dimensions"));
  EXPECT_THAT(tensor_refusal({1ULL << 32, 1ULL << 32}, kF32, 4), HasSubstr("impossibly large"));
  EXPECT_THAT(tensor_refusal({1ULL << 62}, kF32, 4), HasSubstr("impossibly large"));
  const std::string data(32, 'x');
  EXPECT_THAT(gguf_refusal(GgufWriter().add_tensor("a", {9}, kF32, data).add_tensor("b", {8}, kF32, data).bytes()),
              HasSubstr("\"a\" and \"b\" overlap"));
  EXPECT_THAT(gguf_refusal(GgufWriter().add_tensor("a", {8}, kF32, data).add_tensor("a", {8}, kF32, data).bytes()),
              HasSubstr("\"a\" appears twice"));
}

MemoryFiles::Contents three_parts() {
  return {{"x-00001-of-00003.gguf", GgufWriter().set("name", "x").set_part(1, 3, 2).bytes()},
          {"x-00002-of-00003.gguf", GgufWriter().set_part(2, 3, 2).add_tensor("b", {1}, kF32, "bbbb").bytes()},
          {"x-00003-of-00003.gguf", GgufWriter().set_part(3, 3, 2).add_tensor("a", {2}, kF32, "aaaaaaaa").bytes()}};
}

TEST(SplitGguf, OpensFromAnyPartOrItsFolder) {
  auto files = three_parts();
  files["mmproj-F16.gguf"] = files["._x-00001-of-00003.gguf"] = "not the model";
  for (const char* path : {"m/x-00001-of-00003.gguf", "m/x-00002-of-00003.gguf", "m/x-00003-of-00003.gguf", "m"}) {
    const auto model = catalogue_of(files, path);
    ASSERT_EQ(refusal(model), "");
    EXPECT_EQ(model->path, "m/x-00001-of-00003.gguf");
    EXPECT_EQ(model->metadata.text("name"), "x");
    EXPECT_EQ(model->tensors.size(), 2);
    EXPECT_EQ(bytes_of(*model, "a"), "aaaaaaaa");
    EXPECT_EQ(bytes_of(*model, "b"), "bbbb");
  }
}

TEST(SplitGguf, NamesTheMissingOrMismatchedPart) {
  const std::string second = "x-00002-of-00003.gguf";
  const std::string third = "x-00003-of-00003.gguf";
  auto files = three_parts();
  files.erase(third);
  EXPECT_THAT(refusal(catalogue_of(files, "m/" + second)), HasSubstr("part 3 of 3 is missing: m/" + third));
  files[third] = files[second];
  EXPECT_THAT(refusal(catalogue_of(files)), HasSubstr(third + ": should be part 3 of 3, but its header says part 2"));
  files[third] = GgufWriter().set_part(3, 3, 2).add_tensor("b", {1}, kF32, "bbbb").bytes();
  EXPECT_THAT(refusal(catalogue_of(files)), HasSubstr("\"b\" is in both m/" + second + " and m/" + third));
  files[third] = GgufWriter().set_part(3, 3, 2).bytes();
  EXPECT_THAT(refusal(catalogue_of(files)), HasSubstr("hold 1 tensors, but should hold 2"));
  EXPECT_THAT(gguf_refusal(files[second]), HasSubstr("one of 3 parts"));
}

TEST(SplitGguf, AMergedFileIsWhole) {
  EXPECT_EQ(gguf_refusal(GgufWriter().set_part(1, 0, 1).add_tensor("a", {1}, kF32, "aaaa").bytes()), "");
}

TEST(Safetensors, AgreesWithTheSafetensorsPackageOnEveryType) {
  const auto model = read_catalogue(local_files(), PLIMSOLL_TEST_DATA "/formats/every_type");
  ASSERT_EQ(refusal(model), "");
  ASSERT_EQ(model->tensors.size(), 12);
  for (const TensorInfo& tensor : model->tensors) {
    EXPECT_EQ(tensor.type_name, tensor.name);
    EXPECT_THAT(tensor.shape, ElementsAre(3, 2, 1, 1));
    EXPECT_EQ(tensor.type.has_value(), tensor.name == "F32" || tensor.name.ends_with("F16"));
  }
  EXPECT_EQ(model->find("BF16")->type, WeightType::BF16);
  EXPECT_EQ(bytes_of(*model, "BF16").substr(8), "\x80\x3f\x80\x3f");
}

MemoryFiles::Contents two_shards() {
  return {{"config.json", R"({"width": 8})"},
          {"generation_config.json", R"({"eos_token_id": [1, 2]})"},
          {"consolidated.safetensors", safetensors_with({"a", "other"})},
          {"model-00001-of-00002.safetensors", safetensors_with({"c", "a"})},
          {"model-00002-of-00002.safetensors", safetensors_with({"b"})},
          {"model.safetensors.index.json", R"({"metadata": {}, "weight_map": {"a": "model-00001-of-00002.safetensors",
              "b": "model-00002-of-00002.safetensors", "c": "model-00001-of-00002.safetensors"}})"}};
}

TEST(Safetensors, OpensShardsWithOrWithoutAnIndex) {
  for (const bool has_index : {true, false}) {
    auto files = two_shards();
    if (!has_index) files.erase("model.safetensors.index.json");
    for (const char* path : {"m", "m/config.json", "m/model-00002-of-00002.safetensors"}) {
      const auto model = catalogue_of(files, path);
      ASSERT_EQ(refusal(model), "");
      EXPECT_EQ(model->container, Container::kSafetensors);
      EXPECT_EQ(model->path, "m");
      EXPECT_EQ(model->tensors.size(), 3);
      EXPECT_EQ(bytes_of(*model, "a") + bytes_of(*model, "b"), "aaaaaaaabbbbbbbb");
      EXPECT_EQ(model->metadata.integer("width"), 8);
      EXPECT_THAT(*model->metadata.numbers("generation.eos_token_id", *model->source), ElementsAre(1, 2));
    }
    for (const std::string shard : {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"}) {
      auto fewer = files;
      fewer.erase(shard);
      EXPECT_THAT(refusal(catalogue_of(fewer)), HasSubstr("missing: m/" + shard));
    }
  }
}

TEST(Safetensors, AnIndexCannotLeaveItsFolder) {
  auto files = two_shards();
  for (const std::string name : {"../x.safetensors", "/x.safetensors", "a/../../x", "", "x\\u0000y"}) {
    files["model.safetensors.index.json"] = R"({"weight_map": {"a": ")" + name + "\"}}";
    EXPECT_THAT(refusal(catalogue_of(files)), HasSubstr("not inside its folder"));
  }
}

Result<Catalogue> single_file(const std::string& bytes) {
  return catalogue_of({{"config.json", "{}"}, {"model.safetensors", bytes}});
}

TEST(Safetensors, TakesScalarsEmptyTensorsAndFiveDimensions) {
  const auto model = single_file(safetensors_file(R"({
      "scalar": {"data_offsets": [0, 1], "extra": [{}], "shape": [], "dtype": "U8"},
      "empty": {"dtype": "F32", "shape": [0, 4], "data_offsets": [0, 0]},
      "patch": {"dtype": "U8", "shape": [2, 3, 1, 4, 5], "data_offsets": [1, 121]}})",
                                                  std::string(121, 'x')));
  ASSERT_EQ(refusal(model), "");
  EXPECT_THAT(model->find("scalar")->shape, ElementsAre(1, 1, 1, 1));
  EXPECT_EQ(model->find("empty")->size, 0);
  EXPECT_THAT(model->find("patch")->shape, ElementsAre(5, 4, 1, 6));
}

TEST(Safetensors, RefusesBadFilesWithTheCause) {
  const auto with_entry = [](const std::string& fields) {
    return refusal(single_file(safetensors_file(R"({"t": {)" + fields + "}}", "12345678")));
  };
  EXPECT_THAT(with_entry(R"("dtype": "F32", "shape": [3], "data_offsets": [0, 8])"), HasSubstr("take 12 bytes"));
  EXPECT_THAT(with_entry(R"("dtype": "F32", "shape": [2], "data_offsets": [4, 12])"),
              HasSubstr("truncated: tensor \"t\""));
  EXPECT_THAT(with_entry(R"("dtype": "F9", "shape": [2], "data_offsets": [0, 8])"), HasSubstr("unknown type \"F9\""));
  EXPECT_THAT(with_entry(R"("dtype": "F32", "shape": [-2], "data_offsets": [0, 8])"),
              HasSubstr("malformed JSON at \"t\""));
  EXPECT_THAT(with_entry(R"("dtype": "F32", "shape": [2])"), HasSubstr("\"t\" lacks"));
  EXPECT_THAT(refusal(single_file(kLfsPointer)), HasSubstr("m/model.safetensors: a Git LFS pointer"));
  EXPECT_THAT(refusal(single_file("<!DOCTYPE html>")), HasSubstr("not a safetensors file"));
}

TEST(Folders, SayWhyTheyHoldNoModel) {
  const auto holding = [](const std::string& first, const std::string& second) {
    return refusal(catalogue_of({{first, "{}"}, {second, "{}"}}));
  };
  EXPECT_THAT(holding("config.json", "pytorch_model.bin"), HasSubstr("convert the model to safetensors"));
  EXPECT_THAT(holding("params.json", "consolidated.safetensors"), HasSubstr("Mistral's own layout"));
  EXPECT_THAT(holding("adapter_config.json", "adapter_model.safetensors"), HasSubstr("an adapter"));
  EXPECT_THAT(holding("README.md", "model.safetensors"), HasSubstr("m/config.json: no such file"));
  EXPECT_THAT(holding("a.gguf", "b.gguf"), HasSubstr("name one of them"));
  EXPECT_THAT(holding("README.md", "config.json"), HasSubstr("holds no"));
}

TEST(Folders, DraftFilesAreNotModels) {
  const std::vector<std::string> names{"Q8/mtp-m.gguf", "MTP-m.gguf",    "dflash-m.gguf", "dspark-m.gguf",
                                       "eagle3-m.gguf", "m-mtp-Q8.gguf", "mtp-dir/m.gguf"};
  EXPECT_THAT(gguf_models(names), ElementsAre("m-mtp-Q8.gguf", "mtp-dir/m.gguf"));
  EXPECT_THAT(refusal(catalogue_of({{"mtp-m.gguf", ""}})), HasSubstr("\"mtp-m.gguf\" is a draft"));
}

TEST(Folders, AModelMadeWithAnImportanceMatrixIsNotOne) {
  const std::vector<std::string> names{"imatrix.gguf", "m.imatrix.gguf", "m-imatrix.gguf", "m-Q4K-imatrix.gguf",
                                       "m-MMPROJ.gguf"};
  EXPECT_THAT(gguf_models(names), ElementsAre("m-Q4K-imatrix.gguf"));
}

TEST(Safetensors, TheNamedFileIsTheOneThatIsRead) {
  auto files = two_shards();
  files.insert({{"model.safetensors", safetensors_with({"a"})},
                {"tuned.safetensors", safetensors_with({"a"})},
                {"tuned-1-of-2.safetensors", safetensors_with({"a"})},
                {"tuned-2-of-2.safetensors", safetensors_with({"b"})},
                {"out-00000.safetensors", safetensors_with({"a"})},
                {"out-idx-00000.safetensors", safetensors_with({"b"})}});
  const auto files_read = [&](const std::string& path) {
    const auto model = catalogue_of(files, path);
    return model.ok() ? model->files : std::vector{model.error().message};
  };
  const auto indexed = ElementsAre("m/model-00001-of-00002.safetensors", "m/model-00002-of-00002.safetensors");
  EXPECT_THAT(files_read("m"), ElementsAre("m/model.safetensors"));
  EXPECT_THAT(files_read("m/model.safetensors"), ElementsAre("m/model.safetensors"));
  EXPECT_THAT(files_read("m/tuned.safetensors"), ElementsAre("m/tuned.safetensors"));
  EXPECT_THAT(files_read("m/tuned-2-of-2.safetensors"),
              ElementsAre("m/tuned-1-of-2.safetensors", "m/tuned-2-of-2.safetensors"));
  EXPECT_THAT(files_read("m/out-00000.safetensors"),
              ElementsAre("m/out-00000.safetensors", "m/out-idx-00000.safetensors"));
  EXPECT_THAT(files_read("m/model-00002-of-00002.safetensors"), indexed);
  EXPECT_THAT(files_read("m/model.safetensors.index.json"), indexed);
  EXPECT_THAT(files_read("m/consolidated.safetensors"), ElementsAre(HasSubstr("Mistral's own layout")));
}

Result<Metadata> flattened(const std::string& text) {
  return read_json_metadata(MemoryFiles({{"c.json", text}}), "m/c.json");
}

TEST(JsonMetadata, FlattensWhatPeopleSave) {
  const MemoryFiles unused({});
  const auto metadata = flattened(
      "\xEF\xBB\xBF{\r\n"
      R"("rope": {"factor": 8.0, "type": "y\u00e9"}, "window": null,
      "tied": false, "longest": 1000000000000000019884624838656, "small": 1e-05, "none": [], "names": ["a", "bc"],
      "chat": [{"name": "x"}, 2, [3]], "ids": [-1, 2.5]})"
      "\r\n");
  ASSERT_EQ(refusal(metadata), "");
  EXPECT_EQ(metadata->integer("rope.factor"), 8);
  EXPECT_EQ(metadata->text("rope.type"), "yé");
  EXPECT_FALSE(metadata->contains("window"));
  EXPECT_EQ(metadata->flag("tied"), false);
  EXPECT_EQ(metadata->number("longest"), 1e30);
  EXPECT_EQ(metadata->integer("longest"), std::nullopt);
  EXPECT_EQ(metadata->number("small"), 1e-5);
  EXPECT_EQ(metadata->strings("none", unused)->size(), 0);
  EXPECT_EQ((*metadata->strings("names", unused))[1], "bc");
  EXPECT_EQ(metadata->text("chat.0.name"), "x");
  EXPECT_EQ(metadata->integer("chat.1"), 2);
  EXPECT_THAT(*metadata->numbers("chat.2", unused), ElementsAre(3));
  EXPECT_THAT(*metadata->numbers("ids", unused), ElementsAre(-1, 2.5));
}

TEST(JsonMetadata, GivesEachElementOfAMixedArrayAKey) {
  const auto metadata = flattened(R"({"a": [1, 2, "x", null, [], 3], "b": ["y", "z", 4], "": {"c": [["w"]]}})");
  ASSERT_EQ(refusal(metadata), "");
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata->values()) keys.push_back(key);
  EXPECT_THAT(keys, ElementsAre(".c.0", "a.0", "a.1", "a.2", "a.4", "a.5", "b.0", "b.1", "b.2"));
  EXPECT_EQ(metadata->integer("a.1"), 2);
  EXPECT_EQ(metadata->integer("a.5"), 3);
  EXPECT_EQ(metadata->text("b.1"), "z");
}

TEST(JsonMetadata, RefusesWithTheCause) {
  EXPECT_THAT(refusal(flattened("")), HasSubstr("m/c.json: the file is empty"));
  for (const char* text : {"[]", "{\"a\": 1", "{\"a\": 1} {}", "{\"a\": nul}", "{\"a\": 1,}", "{\"a\": \"\xff\"}"}) {
    EXPECT_THAT(refusal(flattened(text)), HasSubstr("m/c.json: malformed JSON")) << text;
  }
  for (const char* text : {R"({"a": NaN})", R"({"a": [0.0, Infinity]})", R"({"a": [-Infinity]})"}) {
    EXPECT_THAT(refusal(flattened(text)), HasSubstr("is Infinity or NaN")) << text;
  }
  EXPECT_THAT(refusal(flattened("{\"a\":" + std::string(5000, '[') + std::string(5000, ']') + "}")),
              HasSubstr("nests over"));
  EXPECT_THAT(refusal(flattened("{\"" + std::string(5000, 'k') + "\": 1}")), HasSubstr("a key is over"));
  std::string many = "{\"" + std::string(1000, 'k') + "\": [null";
  for (int i = 0; i < 40'000; ++i) many += ",true";
  EXPECT_THAT(refusal(flattened(many + "]}")), HasSubstr("its keys, spelled in full, take over"));
  EXPECT_THAT(refusal(flattened(std::string((16 << 20) + 1, ' '))), HasSubstr("the limit is"));
}

// Going through the earlier shards again for each one after the gap would take a billion steps.
TEST(Safetensors, FindsTheGapAmongTheMostShards) {
  std::vector<std::string> names;
  for (int number = 1; number <= 65535; ++number) {
    names.push_back("model-" + std::to_string(number) + "-of-65535.safetensors");
  }
  std::ranges::sort(names);
  const std::vector<std::string> all = names;
  std::erase(names, "model-32000-of-65535.safetensors");
  EXPECT_TRUE(*safetensors_shards(MemoryFiles({}), "m", names) == all);
}

TEST(LocalFiles, FollowLinksAndRefuseWhatIsNoFile) {
  const ScratchFolder folder;
  folder.write("blobs/1", safetensors_with({"a"}));
  folder.write("my model/config.json", "{}");
  const std::string link = folder.path() + "/my model/model.safetensors";
  ASSERT_EQ(symlink("../blobs/1", link.c_str()), 0);
  EXPECT_EQ(refusal(read_catalogue(local_files(), link)), "");
  EXPECT_EQ(refusal(read_catalogue(local_files(), folder.path() + "/my model/")), "");

  const std::string pipe = folder.path() + "/pipe.gguf";
  EXPECT_THAT(refusal(read_catalogue(local_files(), pipe)), HasSubstr("pipe.gguf: No such file"));
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT(refusal(read_catalogue(local_files(), pipe)), HasSubstr("not a regular file"));
}

TEST(LocalFiles, LeaveNothingInThePageCache) {
  const ScratchFolder folder;
  const std::vector<std::string> tokens(100'000, "a token");
  const std::string path = folder.write(
      "a.gguf", GgufWriter().set("tokens", tokens).add_tensor("t", {1 << 20}, kF32, std::string(4 << 20, 'x')).bytes());
  if (!evict(path)) GTEST_SKIP() << "this file system keeps its files in memory";
  const auto model = read_catalogue(local_files(), path);
  ASSERT_EQ(refusal(model), "");
  EXPECT_EQ(model->metadata.strings("tokens", *model->source)->size(), tokens.size());
  EXPECT_EQ(cached_pages(path), 0);
}

}  // namespace
}  // namespace plimsoll
