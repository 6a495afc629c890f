#include "hub/repository.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/paths.h"
#include "hub/listing.h"

namespace plimsoll {
namespace {

constexpr int kMostPages = 200;
// A short read at the start of a file fetches this much, because the rest of its header is asked for next.
constexpr uint64_t kOpeningBytes = 64 << 10;

}  // namespace

Result<std::shared_ptr<Repository>> Repository::open(const HubSettings& settings, const HubName& name,
                                                     const Watcher& watcher, const Patience& patience,
                                                     const std::string& commit) {
  auto repository = std::make_shared<Repository>(settings, name, watcher);
  TRY(repository->load_listing(patience, commit));
  return repository;
}

Status Repository::load_listing(Patience patience, const std::string& wanted_commit) {
  const HubResource head{"/api/models/" + name_.repository() + "/revision/main", name_.label()};
  TRY_ASSIGN(HubPage revision, client_.get_page(head, patience));
  TRY_ASSIGN(const std::string latest, parse_commit(revision.body, name_.label()));
  patience.unreachable = patience.failing;  // the hub was there a moment ago

  std::vector<std::string> commits{latest};
  if (!wanted_commit.empty() && wanted_commit != latest) commits.insert(commits.begin(), wanted_commit);
  for (const std::string& commit : commits) {
    commit_ = commit;
    Status listed = list_tree(commit, patience);
    if (listed.ok() || listed.error().kind != ErrorKind::kBadModel || !files_.empty()) return listed;
  }
  // Some mirrors list only branches. Files still come from the commit, so their hashes show if the branch has moved.
  return list_tree("main", patience);
}

Status Repository::list_tree(const std::string& revision, const Patience& patience) {
  const std::string tree = "/api/models/" + name_.repository() + "/tree/" + revision;
  std::string query = "?recursive=true";
  for (int page_count = 0; page_count < kMostPages; ++page_count) {
    TRY_ASSIGN(HubPage page, client_.get_page({tree + query, name_.label()}, patience));
    TRY(parse_tree_page(page.body, name_.label(), files_));
    if (page.next_query.empty()) return {};
    query = page.next_query;
  }
  return bad_model("{}: its list of files runs to over {} pages", name_.label(), kMostPages);
}

HubResource Repository::resource(const std::string& file) const {
  return {"/" + name_.repository() + "/resolve/" + commit_ + "/" + escape_url_path(file),
          join_path(name_.label(), file)};
}

bool Repository::is_folder(const std::string& path) const {
  const std::string prefix = join_path(path, "");
  return std::ranges::any_of(
      files_, [&](const auto& file) { return join_path(name_.label(), file.first).starts_with(prefix); });
}

Result<std::vector<std::string>> Repository::list(const std::string& folder) const {
  if (!is_folder(folder)) return bad_model("{}: no such folder in the repository", folder);
  std::vector<std::string> names;
  for (const auto& [file, unused] : files_) {
    const std::string_view name = file_name(file);
    if (join_path(folder, name) == join_path(name_.label(), file)) names.emplace_back(name);
  }
  return names;
}

Result<const Repository::Files::value_type*> Repository::find(const std::string& path) const {
  const std::string root = join_path(name_.label(), "");
  const auto found = path.starts_with(root) ? files_.find(path.substr(root.size())) : files_.end();
  if (found == files_.end()) return bad_model("{}: no such file in the repository", path);
  return &*found;
}

Result<uint64_t> Repository::size(const std::string& path) const {
  TRY_ASSIGN(const auto* entry, find(path));
  return entry->second.size;
}

Status Repository::read(const std::string& path, uint64_t offset, std::span<std::byte> out) const {
  TRY_ASSIGN(const auto* entry, find(path));
  const auto& [file, remote] = *entry;
  if (offset > remote.size || out.size() > remote.size - offset) {
    return bad_model("{}: truncated: nothing at byte {}", path, remote.size);
  }
  const auto copy_out = [&out](std::string_view piece) {
    std::ranges::copy(std::as_bytes(std::span(piece)), out.begin());
    out = out.subspan(piece.size());
    return Status();
  };
  const uint64_t end = offset + out.size();
  const std::scoped_lock lock(mutex_);
  if (end > kOpeningBytes) return client_.get_range(resource(file), {offset, end, remote.size}, kForHeaders, copy_out);

  if (opening_path_ != path) {
    std::string opening;
    const ByteRange range{0, std::min(remote.size, kOpeningBytes), remote.size};
    TRY(client_.get_range(resource(file), range, kForHeaders, [&](std::string_view piece) {
      opening += piece;
      return Status();
    }));
    opening_ = std::move(opening);
    opening_path_ = path;
  }
  return copy_out(std::string_view(opening_).substr(offset, out.size()));
}

}  // namespace plimsoll
