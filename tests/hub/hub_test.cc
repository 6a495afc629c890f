#include "plimsoll/hub.h"

#include <unistd.h>

#include <array>

#include "formats/catalogue.h"
#include "hub/hub_fixture.h"
#include "support/page_cache.h"

namespace plimsoll {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

TEST_F(Hub, PullsFromAMirrorThatListsOnlyBranches) {
  hub_->lists_only_branches = true;
  EXPECT_EQ(contents(pulled()), weights_);
}

TEST_F(Hub, RefusesMalformedNamesWithoutAsking) {
  for (const char* name :
       {"owner/model", "hf:", "hf:model", "hf:a/b/c", "hf:../b", "hf:a/..", "hf:a/b:", "hf:a/b?c", "hf:a--b/c"}) {
    EXPECT_THAT(pulled(name), HasSubstr("write hf:OWNER/NAME")) << name;
  }
  EXPECT_EQ(hub_->requests.size(), 0);
  EXPECT_THAT(pulled("hf:owner/absent"), HasSubstr("hf:owner/absent: not found"));
}

TEST_F(Hub, FindsTheCacheAsHuggingFaceDoes) {
  const auto folder = [] { return HubSettings::from_environment()->cache_folder; };
  unsetenv("HF_HOME");
  set_variable("HOME", home_.path());
  EXPECT_EQ(folder(), home_.path() + "/.cache/huggingface/hub");
  set_variable("XDG_CACHE_HOME", "~/x");
  EXPECT_EQ(folder(), home_.path() + "/x/huggingface/hub");
  set_variable("HF_HOME", "~/y");
  EXPECT_EQ(folder(), home_.path() + "/y/hub");
  set_variable("HUGGINGFACE_HUB_CACHE", "~");
  EXPECT_EQ(folder(), home_.path());
  set_variable("HF_HUB_CACHE", "~/z");
  EXPECT_EQ(folder(), home_.path() + "/z");
  set_variable("DISK", "/$DISK");
  set_variable("HF_HUB_CACHE", "$DISK/a${DISK}b/$NOT_SET/${DISK/$");
  EXPECT_EQ(folder(), "/$DISK/a/$DISKb/$NOT_SET/${DISK/$");
}

TEST_F(Hub, PullsOnlyWhatSafetensorsNeedIntoTheStandardLayout) {
  serve_safetensors();
  const std::string folder = join_path(home_.path(), kFolder);
  const std::string commit = hub_->commit;
  ASSERT_EQ(pulled(), folder + "/snapshots/" + commit);
  EXPECT_EQ(contents(folder + "/refs/main"), commit);
  EXPECT_THAT(snapshot(), ElementsAre("config.json", "model-1-of-2.safetensors", "model-2-of-2.safetensors",
                                      "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json"));
  std::array<char, 200> target{};
  ASSERT_GT(readlink((pulled() + "/config.json").c_str(), target.data(), target.size() - 1), 0);
  EXPECT_STREQ(target.data(), "../../blobs/0967ef424bce6791893e9a57bb952f80fd536e93");  // by `git hash-object`
  EXPECT_THAT(pulled("hf:owner/model:Q8_0"), HasSubstr("leave out :Q8_0"));
}

TEST_F(Hub, ChoosesAQuant) {
  for (const char* name : {"mmproj-x-F16.gguf", "x-BF16.gguf", "x-UD-Q4_K_M.gguf", "x-UD-Q4_K_XL.gguf", "x-IQ4_NL.gguf",
                           "x é#.q4_0.gguf", "x-Q4_0_4_4.gguf", "1B-Q6_K.gguf", "7B-Q6_K.gguf"}) {
    hub_->files[name] = gguf(name);
  }
  EXPECT_THAT(pulled("hf:owner/model:UD-Q4_K_M"), EndsWith("/x-UD-Q4_K_M.gguf"));
  EXPECT_THAT(pulled(), EndsWith("/x-Q4_K_M.gguf"));
  EXPECT_THAT(pulled("hf:owner/model:q4_k_xl"), EndsWith("/x-UD-Q4_K_XL.gguf"));
  EXPECT_THAT(pulled("hf:owner/model:Q4_0"), EndsWith("/x é#.q4_0.gguf"));
  EXPECT_THAT(pulled("hf:owner/model:x-BF16.gguf"), EndsWith("/x-BF16.gguf"));
  EXPECT_THAT(pulled("hf:owner/model:Q6_K"), HasSubstr("\n  1B-Q6_K\n  7B-Q6_K"));
  EXPECT_THAT(pulled("hf:owner/model:7b-Q6_K"), EndsWith("/7B-Q6_K.gguf"));
  for (const std::string absent : {"F16", "Q4_K", "Q4_NL"}) {
    EXPECT_THAT(pulled("hf:owner/model:" + absent), HasSubstr("has no " + absent + "; it has:\n"));
  }
}

TEST_F(Hub, NeverChoosesADraftOrASideFile) {
  hub_->files = {{"x-MTP-Q8_0.gguf", weights_}};
  for (const char* name : {"mtp-x-Q8_0.gguf", "mtp-x-Q4_K_M.gguf", "drafts/eagle3-x-Q8_0.gguf", "dflash-x-Q8_0.gguf",
                           "dspark-x-Q8_0.gguf", "x.mmproj-Q8_0.gguf", "x.imatrix.gguf"}) {
    hub_->files[name] = gguf(name);
  }
  for (const std::string quant : {"", ":Q8_0", ":x-MTP-Q8_0.gguf"}) {
    std::filesystem::remove_all(in_cache(""));
    EXPECT_THAT(pulled(kModel + quant), EndsWith("/x-MTP-Q8_0.gguf"));
  }
  EXPECT_THAT(pulled("hf:owner/model:Q4_K_M"), EndsWith("has no Q4_K_M; it has:\n  x-MTP-Q8_0"));
}

TEST_F(Hub, AWholeNameWinsOverThoseThatEndInIt) {
  hub_->files = {{"x-Q8_0.gguf", gguf("a")}, {"tuned-x-Q8_0.gguf", gguf("b")}};
  EXPECT_THAT(pulled("hf:owner/model:X-q8_0"), EndsWith("/x-Q8_0.gguf"));
  EXPECT_THAT(pulled("hf:owner/model:tuned-x-Q8_0.gguf"), EndsWith("/tuned-x-Q8_0.gguf"));
}

TEST_F(Hub, TakesTheOnlyModelAndAsksWhenThereIsAChoice) {
  hub_->files = {{"x-Q8_0.gguf", weights_}, {"mmproj-Q4_K_M.gguf", "unwanted"}};
  EXPECT_THAT(pulled(), EndsWith("/x-Q8_0.gguf"));
  hub_->files["x-Q2_K.gguf"] = gguf("t");
  EXPECT_THAT(pulled(), EndsWith("/x-Q8_0.gguf"));
  std::filesystem::remove_all(in_cache("trees"));
  EXPECT_THAT(pulled(), HasSubstr("write hf:owner/model:QUANT"));
  hub_->is_down = true;
  EXPECT_THAT(pulled(), EndsWith("/x-Q8_0.gguf"));
}

TEST_F(Hub, PullsEveryPartOfASplitModelInASubfolder) {
  hub_->files["Q8_0/x-00001-of-00002.gguf"] = gguf("a", 4, GgufWriter().set_part(1, 2, 2));
  EXPECT_THAT(pulled("hf:owner/model:Q8_0"), HasSubstr("lacks its file Q8_0/x-00002-of-00002.gguf"));
  hub_->files["Q8_0/x-00002-of-00002.gguf"] = gguf("b", 4, GgufWriter().set_part(2, 2, 2));
  const auto model = read_catalogue(local_files(), pulled("hf:owner/model:Q8_0"));
  ASSERT_TRUE(model.ok()) << model.error().message;
  EXPECT_EQ(model->tensors.size(), 2);
  EXPECT_EQ(snapshot().size(), 2);
}

TEST_F(Hub, ACachedModelNeedsNoNetwork) {
  set_variable("HF_HUB_OFFLINE", "True");
  EXPECT_THAT(pulled(), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_EQ(hub_->requests.size(), 0);
  unsetenv("HF_HUB_OFFLINE");
  const std::string path = pulled();
  hub_->requests.clear();
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(locate_headers(kModel)->path, path);
  EXPECT_EQ(hub_->requests.size(), 0);
}

TEST_F(Hub, AnEarlierQuantSurvivesANewCommit) {
  EXPECT_EQ(contents(pulled()), weights_);
  hub_->commit = std::string(40, 'b');
  hub_->files["x-Q8_0.gguf"] = gguf("t");
  EXPECT_THAT(pulled("hf:owner/model:Q8_0"), EndsWith("bbbb/x-Q8_0.gguf"));
  hub_->is_down = true;
  EXPECT_EQ(contents(pulled()), weights_);
}

TEST_F(Hub, GoesOnWhenConnectionsBreak) {
  hub_->most_bytes_per_answer = 0;
  leave_partial(weights_.substr(0, 1000));
  EXPECT_THAT(pulled(), HasSubstr("the same command resumes"));
  hub_->most_bytes_per_answer = 300'000;
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(hub_->weight_bytes_sent, weights_.size() - 1000);
}

TEST_F(Hub, ResumesFromAServerThatIgnoresRanges) {
  hub_->ignores_ranges = true;
  leave_partial(weights_.substr(0, 400'000));
  EXPECT_EQ(contents(pulled()), weights_);
  EXPECT_EQ(hub_->weight_bytes_sent, weights_.size());
}

TEST_F(Hub, RepairsADamagedCache) {
  leave_partial("not the start of the file");
  EXPECT_EQ(contents(pulled()), weights_);
  ASSERT_EQ(truncate(cache_.blob_path(hash_).c_str(), 5000), 0);
  EXPECT_EQ(contents(pulled()), weights_);
}

TEST_F(Hub, DiscardsWhatFailsItsHash) {
  const std::string wrong(64, '1');
  hub_->listed_hashes[kWeights] = wrong;
  EXPECT_THAT(pulled(), HasSubstr("x-Q4_K_M.gguf: the download is corrupt"));
  EXPECT_EQ(size_on_disk(cache_.blob_path(wrong)), std::nullopt);
  EXPECT_EQ(cache_.main_commit(), std::nullopt);
  serve_safetensors();
  hub_->listed_hashes["config.json"] = std::string(40, '1');
  EXPECT_THAT(pulled(), HasSubstr("config.json: the download is corrupt"));
}

TEST_F(Hub, WaitsForAnotherDownloaderAndUsesItsFile) {
  ASSERT_TRUE(cache_.prepare_for(0).ok());
  std::optional other = CacheFile::lock(cache_.lock_path(hash_), [] { return Status(); });
  const std::string path = pulled(kModel, [&](std::string_view, Bytes, Bytes) {
    if (other) home_.write(std::string(kFolder) + "/blobs/" + hash_, weights_);
    other.reset();
    return true;
  });
  EXPECT_EQ(contents(path), weights_);
  EXPECT_EQ(hub_->weight_bytes_sent, 0);
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  serve_safetensors();
  hub_->required_token = "from-file";
  EXPECT_THAT(pulled(), HasSubstr("set HF_TOKEN"));
  home_.write("token", "from-file\r\n");
  set_variable("HF_TOKEN", "wrong");
  EXPECT_THAT(pulled(), HasSubstr("HTTP 401"));
  unsetenv("HF_TOKEN");
  EXPECT_THAT(pulled(), EndsWith("aaaa"));
  const std::vector<MockRequest> requests = hub_->requests;
  std::vector<std::string> seen_by_download_host;
  for (const MockRequest& request : requests) {
    if (request.to_download_host) seen_by_download_host.push_back(request.authorization);
  }
  EXPECT_THAT(seen_by_download_host, ElementsAre("", ""));
}

TEST_F(Hub, NamesFromTheServerCannotLeaveTheCache) {
  hub_->listed_hashes[kWeights] = "../../../blob";
  EXPECT_THAT(pulled(), HasSubstr("withholds the hash"));
  hub_->files = {{"../../../../Q4_K_M.gguf", weights_}};
  EXPECT_THAT(pulled(), HasSubstr("holds neither"));
  hub_->commit = "../../../commit";
  EXPECT_THAT(pulled(), HasSubstr("not a model hub's"));
  EXPECT_FALSE(local_files()->is_folder(home_.path() + "/hub"));
  EXPECT_THAT(*local_files()->list(home_.path()), ElementsAre());
}

TEST_F(Hub, RefusesWhatTheDiskCannotHold) {
  const Status status = cache_.prepare_for(uint64_t{1} << 62);
  ASSERT_FALSE(status.ok());
  EXPECT_THAT(status.error().message, HasSubstr("make room"));
}

TEST_F(Hub, LeavesNothingInThePageCache) {
  if (!evict(home_.write("probe", "x"))) GTEST_SKIP() << "this file system keeps its files in memory";
  const std::string large = gguf("t", 24 << 20);
  hub_->files[kWeights] = large;
  const std::string probe = home_.path() + "/link";  // the partial file's own name keeps changing
  long most_pages = 0;
  const std::string path = pulled(kModel, [&](std::string_view, Bytes, Bytes) {
    for (const std::string& name : blobs()) std::ignore = link(in_cache("blobs/" + name).c_str(), probe.c_str());
    if (size_on_disk(probe) > 0U) most_pages = std::max(most_pages, cached_pages(probe));
    return true;
  });
  ASSERT_THAT(path, EndsWith(kWeights));
  EXPECT_GT(most_pages, 0);
  EXPECT_LE(most_pages * getpagesize(), 17 << 20);
  EXPECT_EQ(cached_pages(path), 0);
}

TEST_F(Hub, ReadsHeadersWithoutDownloading) {
  const std::vector<std::string> tokens(10'000, "a token");
  hub_->files[kWeights] = gguf("t", 4'000'000, GgufWriter().set("tokens", tokens));
  for (const bool is_gguf : {true, false}) {
    if (!is_gguf) serve_safetensors();
    hub_->weight_bytes_sent = 0;
    const auto location = locate_headers(kModel);
    ASSERT_TRUE(location.ok()) << location.error().message;
    const auto remote = read_catalogue(location->source, location->path);
    ASSERT_TRUE(remote.ok()) << remote.error().message;
    EXPECT_LT(hub_->weight_bytes_sent, 400'000);
    EXPECT_EQ(cache_.main_commit(), std::nullopt);

    const auto local = read_catalogue(local_files(), pulled());
    ASSERT_TRUE(local.ok());
    EXPECT_EQ(remote->tensors.size(), local->tensors.size());
    EXPECT_EQ(remote->tensors.back().offset, local->tensors.back().offset);
    EXPECT_EQ(remote->heap_bytes(), local->heap_bytes());
    ASSERT_EQ(unlink((join_path(home_.path(), kFolder) + "/refs/main").c_str()), 0);
  }
}

}  // namespace
}  // namespace plimsoll
