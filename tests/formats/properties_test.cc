// What holds for any input: damage is refused or harmless, and heap_bytes() is a true bound.
#include <gmock/gmock.h>
#include <malloc.h>

#include <cstdlib>
#include <new>
#include <random>

#include "formats/memory_files.h"
#include "support/gguf_writer.h"
#include "support/safetensors_writer.h"

namespace {

thread_local int64_t live_heap_bytes = 0;
thread_local int64_t peak_heap_bytes = 0;

int64_t chunk_bytes(void* block) { return static_cast<int64_t>(malloc_usable_size(block) + sizeof(size_t)); }

void* counted_allocate(size_t size) {
  void* block = std::malloc(size);
  CHECK(block != nullptr);
  live_heap_bytes += chunk_bytes(block);
  peak_heap_bytes = std::max(peak_heap_bytes, live_heap_bytes);
  return block;
}

void counted_free(void* block) {
  if (block != nullptr) live_heap_bytes -= chunk_bytes(block);
  std::free(block);
}

}  // namespace

void* operator new(size_t size) { return counted_allocate(size); }
void* operator new[](size_t size) { return counted_allocate(size); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return counted_allocate(size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return counted_allocate(size); }
void operator delete(void* block) noexcept { counted_free(block); }
void operator delete[](void* block) noexcept { counted_free(block); }
void operator delete(void* block, size_t) noexcept { counted_free(block); }
void operator delete[](void* block, size_t) noexcept { counted_free(block); }

namespace plimsoll {
namespace {

std::vector<std::string> tensor_names(int shard, int count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (int i = 0; i < count; ++i) {
    names.push_back("model.layers." + std::to_string(shard) + ".mlp.experts." + std::to_string(i) + ".up_proj.weight");
  }
  return names;
}

std::string part_name(int number, int count, const std::string& extension) {
  const auto padded = [](int value) { return std::to_string(100'000 + value).substr(1); };
  return "model-" + padded(number) + "-of-" + padded(count) + extension;
}

MemoryFiles::Contents gguf_model(int parts, int tensors_per_part) {
  MemoryFiles::Contents files;
  for (int number = 1; number <= parts; ++number) {
    GgufWriter writer;
    writer.set_part(static_cast<uint16_t>(number), static_cast<uint16_t>(parts), parts * tensors_per_part);
    writer.set("template", std::string(static_cast<size_t>(tensors_per_part) * 20, 't'));
    writer.set("tokens", tensor_names(0, tensors_per_part)).set("scores", std::vector<float>(5));
    for (const std::string& name : tensor_names(number, tensors_per_part)) {
      writer.add_tensor(name, {32, 1}, info(WeightType::Q4_0).gguf_code.value_or(0), std::string(18, 'x'));
    }
    files[part_name(number, parts, ".gguf")] = writer.bytes();
  }
  return files;
}

MemoryFiles::Contents safetensors_model(int shards, int tensors_per_shard) {
  MemoryFiles::Contents files = {
      {"config.json", R"({"a": {"b": [1, 2.5], "c": ["x", null, {"d": true}]}, "e": ["f"]})"}};
  std::string index;
  for (int number = 1; number <= shards; ++number) {
    const std::string shard = part_name(number, shards, ".safetensors");
    const auto names = tensor_names(number, tensors_per_shard);
    files[shard] = safetensors_with(names);
    for (const std::string& name : names) index += ",\"" + name + "\":\"" + shard + "\"";
  }
  files["model.safetensors.index.json"] = R"({"weight_map":{)" + index.substr(1) + "}}";
  return files;
}

struct Reading {
  Result<Catalogue> catalogue;
  Bytes peak;
};

Reading measure(MemoryFiles::Contents contents) {
  const auto files = std::make_shared<MemoryFiles>(std::move(contents));
  peak_heap_bytes = live_heap_bytes = 0;
  auto catalogue = read_catalogue(files, "m");
  return {std::move(catalogue), Bytes(static_cast<uint64_t>(peak_heap_bytes))};
}

void expect_sound(const Catalogue& catalogue) {
  for (const TensorInfo& tensor : catalogue.tensors) {
    EXPECT_EQ(catalogue.find(tensor.name), &tensor);
    EXPECT_EQ(bytes_of(catalogue, tensor.name).size(), tensor.size);
    if (!tensor.type) continue;
    const auto& shape = tensor.shape;
    const WeightTypeInfo& type = info(*tensor.type);
    EXPECT_EQ(tensor.size, shape[0] / type.block_values * type.block_bytes * shape[1] * shape[2] * shape[3]);
  }
}

void damage(std::string& bytes, std::mt19937& random) {
  constexpr std::string_view kLikelyToMatter = "\xff\x7f\x01\x08\x09\"{}[],:-09";
  const size_t at = random() % bytes.size();
  switch (random() % 4) {
    case 0:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
      break;
    case 1:
      bytes[at] = kLikelyToMatter[random() % kLikelyToMatter.size()];
      break;
    case 2:
      std::fill_n(&bytes[at], std::min<size_t>(8, bytes.size() - at), random() % 2 == 0 ? '\xff' : '\0');
      break;
    default:
      bytes.erase(at, 1);
  }
}

TEST(AnyModel, IsRefusedWhenCutShortAnywhere) {
  for (const auto& model : {gguf_model(2, 2), safetensors_model(2, 2)}) {
    for (const auto& [name, bytes] : model) {
      for (size_t size = 0; size < bytes.size(); ++size) {
        auto files = model;
        files[name].resize(size);
        ASSERT_THAT(refusal(catalogue_of(files)), testing::HasSubstr(name)) << size;
      }
    }
  }
}

TEST(AnyModel, IsRefusedOrSoundWhenDamaged) {
  for (const auto& model : {gguf_model(1, 3), gguf_model(2, 2), safetensors_model(2, 2)}) {
    int refused = 0;
    for (uint32_t seed = 0; seed < 4000 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      std::mt19937 random(seed);
      auto files = model;
      std::string& bytes = std::next(files.begin(), static_cast<long>(random() % files.size()))->second;
      for (auto times = 1 + random() % 3; times > 0; --times) damage(bytes, random);
      const Reading reading = measure(files);
      EXPECT_LT(reading.peak, MiB(1));
      if (reading.catalogue.ok()) expect_sound(*reading.catalogue);
      refused += !refusal(reading.catalogue).empty();
    }
    EXPECT_GT(refused, 1000);
    EXPECT_LT(refused, 4000);
  }
}

TEST(AnyModel, PassesOnTheFailureOfEachRead) {
  for (const auto& model : {gguf_model(2, 2000), safetensors_model(2, 2)}) {
    for (int index = 0;; ++index) {
      const auto files = std::make_shared<MemoryFiles>(model);
      files->fail_read(index);
      const auto catalogue = read_catalogue(files, "m");
      ASSERT_EQ(catalogue.ok(), files->reads() <= index);
      if (catalogue.ok()) break;
      EXPECT_EQ(catalogue.error().kind, ErrorKind::kFailed);
    }
  }
}

TEST(AnyModel, TakesNoMoreHeapThanItsCatalogueSays) {
  auto without_index = safetensors_model(300, 1);
  without_index.erase("model.safetensors.index.json");
  auto repeated_key = safetensors_model(1, 1);
  std::string zeros;
  for (int i = 0; i < 500'000; ++i) zeros += "0,";
  repeated_key["config.json"] = R"({"a": [)" + zeros + R"(0], "a": 1})";

  for (const auto& model : {gguf_model(1, 1), gguf_model(1, 20'000), gguf_model(3, 5000), gguf_model(1500, 1),
                            safetensors_model(1, 20'000), safetensors_model(60, 2000), without_index, repeated_key}) {
    const Reading reading = measure(model);
    ASSERT_EQ(refusal(reading.catalogue), "");
    const Bytes bound = reading.catalogue->heap_bytes();
    EXPECT_LE(reading.peak.count(), bound.count());
    EXPECT_LE(bound.count(), (reading.peak * 2 + MiB(4)).count());
  }
}

}  // namespace
}  // namespace plimsoll
