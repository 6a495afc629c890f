// Models named "hf:OWNER/NAME[:QUANT]", kept in the standard Hugging Face cache.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "plimsoll/bytes.h"
#include "plimsoll/model.h"

namespace plimsoll {

bool is_hub_name(std::string_view model);

// Told the file in hand and how much of the whole download is there. Returning false cancels; the next pull resumes.
using DownloadProgress = std::function<bool(std::string_view file, Bytes done, Bytes total)>;

// Like the progress, these functions are called on the caller's thread.
struct PullOptions {
  // Told of what does not end the download: a wait for the hub, a token that it rejects.
  std::function<void(const std::string& message)> warn;
  // Asked often, also before the download's size is known.
  std::function<bool()> is_cancelled;
  // Refuses, before any weight is fetched, a model that Model::open() would refuse.
  bool check_headers = true;
};

// Downloads what the cache lacks, resuming, retrying and checking hashes, and gives the local path to open.
Result<std::string> pull(std::string_view name, const DownloadProgress& progress = {}, const PullOptions& options = {});

// Model::open() and Vocabulary::open() for a path or an "hf:" name, without a download: what the cache lacks has only
// its headers read, from the hub. Such a model can be planned; see Model::is_local().
Result<Model> open_headers(const std::string& name, const OpenOptions& opening = {}, const PullOptions& hub = {});
Result<Vocabulary> open_vocabulary_headers(const std::string& name, const OpenOptions& opening = {},
                                           const PullOptions& hub = {});

// Whether HF_HUB_DISABLE_PROGRESS_BARS asks for downloads to be quiet.
bool hub_progress_is_disabled();

}  // namespace plimsoll
