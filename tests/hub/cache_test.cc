// When the cache counts as complete, and what is checked before weights are fetched.
#include <random>

#include "hub/hub_fixture.h"
#include "hub/listing.h"
#include "plimsoll/model.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

class HubCache : public Hub {
 protected:
  HubCache() {
    serve_safetensors();
    hub_->files["generation_config.json"] = R"({"do_sample": false})";
    hub_->files["chat_template.jinja"] = "{{ messages }}";
  }

  void serve_test_model(const std::string& name) {
    hub_->files.clear();
    for (const auto& entry : fs::directory_iterator(join_path(PLIMSOLL_TEST_MODELS, name))) {
      hub_->files[entry.path().filename()] = contents(entry.path());
    }
  }

  void lose(const std::string& file) const {
    fs::remove(fs::canonical(join_path(path_, file)));
    fs::remove(join_path(path_, file));
  }
  void lose_listing() const { fs::remove_all(in_cache("trees")); }

  const std::string path_ = cache_.snapshot_path(std::string(40, 'a'));
};

TEST_F(HubCache, FetchesAnyFileThatItLacks) {
  ASSERT_EQ(pulled(), path_);
  const std::vector<std::string> whole = snapshot();
  for (const bool has_listing : {true, false}) {
    for (const std::string& file : whole) {
      if (!has_listing) lose_listing();
      lose(file);
      EXPECT_EQ(locate_headers(kModel)->path, kModel) << file;
      EXPECT_EQ(pulled(), path_);
      EXPECT_EQ(snapshot(), whole) << file;
    }
  }
}

TEST_F(HubCache, OfflineNamesTheFileThatItLacks) {
  for (const char* file :
       {"chat_template.jinja", "generation_config.json", "model-2-of-2.safetensors", "model.safetensors.index.json"}) {
    unsetenv("TRANSFORMERS_OFFLINE");
    ASSERT_EQ(pulled(), path_);
    lose(file);
    set_variable("TRANSFORMERS_OFFLINE", "1");
    EXPECT_THAT(pulled(), EndsWith(std::string("the cache lacks ") + file));
  }
  set_variable("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(pulled(), path_);
}

TEST_F(HubCache, NoticesAMissingShardThatNoIndexNames) {
  hub_->files = {{"config.json", "{}"},
                 {"out-00000.safetensors", safetensors_with({"a"}, 100)},
                 {"out-mtp-00000.safetensors", safetensors_with({"b"}, 100)}};
  ASSERT_EQ(pulled(), path_);
  lose("out-mtp-00000.safetensors");
  EXPECT_EQ(pulled(), path_);
  EXPECT_EQ(snapshot().size(), 3);
}

TEST_F(HubCache, AsksOnceAboutACacheWithoutAListing) {
  ASSERT_EQ(pulled(), path_);
  lose_listing();
  EXPECT_EQ(pulled(), path_);
  hub_->requests.clear();
  EXPECT_EQ(pulled(), path_);
  EXPECT_EQ(requests().size(), 0);
}

TEST_F(HubCache, UsesACacheWithoutAListingWhenItCannotAsk) {
  ASSERT_EQ(pulled(), path_);
  lose_listing();
  lose("chat_template.jinja");
  home_.write(std::string(kFolder) + "/.no_exist/" + hub_->commit + "/special_tokens_map.json", "");
  hub_->is_down = true;
  hub_->requests.clear();
  EXPECT_EQ(pulled(), path_);
  EXPECT_EQ(requests().size(), 1);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("the cache has no chat_template.jinja, and the hub")));
}

TEST_F(HubCache, ReadsTheListingThatHuggingFaceKeeps) {
  hub_->files = {{"config.json", "{}"}, {"model.safetensors", safetensors_with({"a"}, 100)}};
  ASSERT_EQ(pulled(), path_);
  lose_listing();
  home_.write(std::string(kFolder) + "/trees/" + hub_->commit + ".json",
              R"({"format_version": 1, "files": {"chat_template.jinja": {"size": 9, "blob_id": "0"},
                  "config.json": {"size": 2, "blob_id": "1"}, "model.safetensors": {"blob_id": "2", "size": )" +
                  std::to_string(*size_on_disk(path_ + "/model.safetensors")) + "}}}");
  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(pulled(), EndsWith("the cache lacks chat_template.jinja"));
}

TEST_F(HubCache, CompletesTheWeightsThatItHasThoughTheHubHasMovedOn) {
  ASSERT_EQ(pulled(), path_);
  lose_listing();
  lose("chat_template.jinja");
  hub_->older_commits = {std::string(40, 'a')};
  hub_->commit = std::string(40, 'b');
  hub_->files[kWeights] = weights_;
  hub_->weight_bytes_sent = 0;
  EXPECT_EQ(pulled(), path_);
  EXPECT_EQ(contents(path_ + "/chat_template.jinja"), "{{ messages }}");
  EXPECT_EQ(hub_->weight_bytes_sent, 0);

  lose("chat_template.jinja");
  hub_->older_commits.clear();
  EXPECT_THAT(pulled(), EndsWith("bbbb"));
}

TEST_F(HubCache, CanDoWithoutSymbolicLinks) {
  set_variable("HF_HUB_DISABLE_SYMLINKS", "1");
  ASSERT_EQ(pulled(), path_);
  EXPECT_EQ(snapshot().size(), 8);
  for (const std::string& file : snapshot()) EXPECT_FALSE(fs::is_symlink(join_path(path_, file))) << file;
  EXPECT_THAT(blobs(), ElementsAre());
}

TEST_F(HubCache, FetchesNoWeightsOfAModelThatWouldNotOpen) {
  serve_test_model("llama");
  const std::string config = hub_->files["config.json"];
  hub_->files["config.json"] = R"({"model_type": "unheard_of"})";
  const auto refused = pull(kModel);
  ASSERT_FALSE(refused.ok());
  EXPECT_EQ(refused.error().kind, ErrorKind::kBadModel);
  EXPECT_THAT(refused.error().message, HasSubstr("unheard_of"));
  EXPECT_LE(hub_->weight_bytes_sent, 64 << 10);
  EXPECT_FALSE(fs::exists(in_cache("")));

  hub_->files["config.json"] = config;
  ASSERT_TRUE(pull(kModel).ok());
  EXPECT_TRUE(Model::open(path_).ok());
}

TEST_F(HubCache, FetchesNothingThatTheDiskCannotHold) {
  hub_->intercept = [](const MockRequest& request) -> std::optional<std::string> {
    if (request.target.find("/tree/") == std::string::npos) return std::nullopt;
    return response(200, R"([{"type": "file", "size": 281474976710656, "path": "x.gguf", "oid": ")" +
                             std::string(40, 'b') + "\"}]");
  };
  EXPECT_THAT(pulled(), AllOf(HasSubstr("the download needs"), HasSubstr("make room")));
  EXPECT_EQ(requests().back().range, "");
}

TEST(SavedListing, KeepsAnyNameAndSurvivesAnyDamage) {
  std::mt19937_64 random(1);
  const std::vector<std::string> pieces{"a", "/b", "\"", "\\", " ", "é", "{", ":", ","};
  for (int round = 0; round < 300; ++round) {
    Repository::Files files;
    for (uint64_t count = random() % 5; count > 0; --count) {
      std::string path = "x";
      while (random() % 5 != 0) path += pieces[random() % pieces.size()];
      if (is_contained_path(path)) files[path].size = random();
    }
    std::string text = format_saved_listing(files);
    const auto read = parse_saved_listing(text);
    ASSERT_TRUE(read) << text;
    EXPECT_EQ(format_saved_listing(*read), text);
    EXPECT_EQ(read->size(), files.size());

    std::string cut = text.substr(0, random() % (text.size() - 2));
    EXPECT_FALSE(parse_saved_listing(cut)) << cut;
    text[random() % text.size()] = static_cast<char>(random());
    EXPECT_LE(parse_saved_listing(text).value_or(files).size(), files.size());
  }
}

}  // namespace
}  // namespace plimsoll
