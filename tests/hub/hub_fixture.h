// A mock hub, an empty cache, and an environment that points at both.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "formats/paths.h"
#include "hub/cache.h"
#include "hub/mock_hub.h"
#include "hub/partial_blob.h"
#include "hub/remote.h"
#include "support/gguf_writer.h"
#include "support/safetensors_writer.h"
#include "support/scratch_folder.h"

namespace plimsoll {

inline constexpr const char* kModel = "hf:owner/model";
inline constexpr const char* kWeights = "x-Q4_K_M.gguf";
inline constexpr const char* kFolder = "hub/models--owner--model";

inline std::string gguf(const std::string& name, size_t weight_bytes = 4, GgufWriter writer = GgufWriter()) {
  std::string data(weight_bytes, 0);
  for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<char>(i % 251);
  return writer.add_tensor(name, {weight_bytes / 4}, 0, data).bytes();
}

inline std::string contents(const std::string& path) {
  const auto text = read_text_file(*local_files(), path, 1 << 30);
  return text.ok() ? *text : text.error().message;
}

inline void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

class Hub : public testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_SYMLINKS",
          "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT", "XDG_CACHE_HOME"}) {
      unsetenv(name);
    }
    set_variable("HF_ENDPOINT", hub_.url() + "/");
    set_variable("HF_HOME", home_.path());
    set_variable("no_proxy", "*");
    hub_->files[kWeights] = weights_;
  }

  // The path, or the error. Pauses are short, and the files need not be models.
  std::string pulled(const std::string& name = kModel, const DownloadProgress& progress = {}) {
    auto settings = HubSettings::from_environment();
    if (!settings.ok()) return "error: " + settings.error().message;
    settings->pause_unit = pause_unit_;
    settings->least_range_bytes = range_bytes_;
    const auto path = pull_with(*settings, name, progress, options_);
    return path.ok() ? *path : "error: " + path.error().message;
  }

  void serve_safetensors() {
    hub_->files = {{"README.md", "unwanted"},
                   {"config.json", "{}\n"},
                   {"consolidated.safetensors", "unwanted"},
                   {"model-1-of-2.safetensors", safetensors_with({"a"}, 100'000)},
                   {"model-2-of-2.safetensors", safetensors_with({"b"}, 100'000)},
                   {"model.safetensors.index.json",
                    R"({"weight_map": {"a": "model-1-of-2.safetensors", "b": "model-2-of-2.safetensors"}})"},
                   {"onnx/model.safetensors", "unwanted"},
                   {"pytorch_model.bin", "unwanted"},
                   {"tokenizer.json", "{}"},
                   {"tokenizer_config.json", ""}};
  }

  std::vector<std::string> snapshot() const { return files_below(cache_.snapshot_path(*cache_.main_commit())); }
  std::string leave_partial(const std::string& bytes, const std::string& mark = "") const {
    return home_.write(std::string(kFolder) + "/blobs/" + hash_ + mark + ".incomplete", bytes);
  }
  uint64_t resumable_bytes() const { return PartialBlob::resumable_bytes(cache_.blob_path(hash_), weights_.size()); }
  std::vector<std::string> blobs() const { return *local_files()->list(in_cache("blobs")); }
  std::string in_cache(const std::string& path) const { return join_path(join_path(home_.path(), kFolder), path); }
  std::vector<MockRequest> requests() { return hub_->requests; }

  const ScratchFolder home_;
  const RepositoryCache cache_{{.cache_folder = home_.path() + "/hub"}, {"owner", "model"}};
  const std::string weights_ = gguf("t", 1'000'000);
  const std::string hash_ = MockHub::sha256(weights_);
  std::chrono::microseconds pause_unit_{10};
  uint64_t range_bytes_ = HubSettings().least_range_bytes;
  std::vector<std::string> warnings_;
  PullOptions options_{.warn = [this](const std::string& message) { warnings_.push_back(message); },
                       .check_headers = false};
  MockHub hub_;
};

}  // namespace plimsoll
