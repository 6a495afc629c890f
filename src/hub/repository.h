#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "formats/source.h"
#include "hub/client.h"
#include "hub/name.h"

namespace plimsoll {

struct RemoteFile {
  uint64_t size = 0;
  std::string hash;  // SHA-256 if it is kept in LFS, else Git's SHA-1; empty if the hub hides it
};

// One commit of a repository on the hub. As a Source, its root folder is the name's label, "hf:OWNER/NAME".
class Repository final : public Source {
 public:
  using Files = std::map<std::string, RemoteFile, std::less<>>;

  // At `commit` if one is given and the hub still has it, else at the latest.
  static Result<std::shared_ptr<Repository>> open(const HubSettings& settings, const HubName& name,
                                                  const Watcher& watcher, const Patience& patience,
                                                  const std::string& commit);
  Repository(const HubSettings& settings, HubName name, const Watcher& watcher)
      : settings_(settings), name_(std::move(name)), watcher_(watcher), client_(settings, watcher) {}

  const HubSettings& settings() const { return settings_; }
  const Watcher& watcher() const { return watcher_; }
  const std::string& commit() const { return commit_; }
  // By path from the root. Paths that would leave a folder are left out.
  const Files& files() const { return files_; }
  HubResource resource(const std::string& file) const;

  bool is_folder(const std::string& path) const override;
  Result<std::vector<std::string>> list(const std::string& folder) const override;
  Result<uint64_t> size(const std::string& path) const override;
  Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const override;

 private:
  Status load_listing(Patience patience, const std::string& wanted_commit);
  Status list_tree(const std::string& revision, const Patience& patience);
  Result<const Files::value_type*> find(const std::string& path) const;

  HubSettings settings_;
  HubName name_;
  Watcher watcher_;
  std::string commit_;
  Files files_;

  mutable std::mutex mutex_;  // guards the rest
  mutable HubClient client_;
  mutable std::string opening_path_;
  mutable std::string opening_;  // the first bytes of that file
};

}  // namespace plimsoll
