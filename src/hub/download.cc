#include "hub/download.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/errors.h"
#include "hub/cache_file.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

constexpr uint64_t kRehashBytes = 2 << 20;

// Computes the hash by which the hub knows a file.
class Hasher {
 public:
  explicit Hasher(const RemoteFile& file) {
    const bool is_git_blob = file.hash.size() == kSha1Digits;
    ok_ = context_ != nullptr && EVP_DigestInit(context_.get(), is_git_blob ? EVP_sha1() : EVP_sha256()) == 1;
    if (is_git_blob) add("blob " + std::to_string(file.size) + '\0');
  }

  void add(std::string_view bytes) { ok_ = ok_ && EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1; }

  Result<std::string> finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    if (!ok_ || EVP_DigestFinal(context_.get(), digest.data(), &size) != 1)
      return failed("OpenSSL could not hash a file");
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : std::span(digest).first(size)) hex += {kDigits[byte / 16], kDigits[byte % 16]};
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  bool ok_ = false;
};

Status hash_what_is_there(const CacheFile& partial, Hasher& hasher, const FileProgress& progress) {
  const auto disk = local_files();
  for (uint64_t offset = 0; offset < partial.size(); offset += kRehashBytes) {
    TRY_ASSIGN(const std::string piece,
               read_range(*disk, {partial.path(), offset, std::min(kRehashBytes, partial.size() - offset)}));
    hasher.add(piece);
    TRY(progress(partial.size()));
  }
  return {};
}

// Fetches the rest, and gives the hash of the whole. A broken connection is tried again as long as each try advances.
Result<std::string> complete(const Repository& repository, const std::string& file, CacheFile& partial,
                             const FileProgress& progress) {
  const RemoteFile& remote = repository.files().at(file);
  Hasher hasher(remote);
  TRY(hash_what_is_there(partial, hasher, progress));
  Status own_outcome;
  const BodySink keep = [&](std::string_view piece) {
    hasher.add(piece);
    own_outcome = partial.append(piece);
    if (own_outcome.ok()) own_outcome = progress(partial.size());
    return own_outcome;
  };
  while (partial.size() < remote.size) {
    const uint64_t before = partial.size();
    const Status fetched = repository.fetch(file, before, remote.size, keep);
    TRY(partial.flush());
    TRY(own_outcome);
    if (!fetched.ok() && partial.size() == before) {
      Error error = fetched.error();
      if (before > 0) error.message += "; what has arrived is kept, and the same command resumes";
      return error;
    }
  }
  return hasher.finish();
}

}  // namespace

Status download_blob(const Repository& repository, const std::string& file, const RepositoryCache& cache,
                     const FileProgress& progress) {
  const RemoteFile& remote = repository.files().at(file);
  const std::string partial_path = cache.partial_path(remote.hash);
  const auto show_the_holders_progress = [&] {
    return progress(std::min(size_on_disk(partial_path).value_or(0), remote.size));
  };
  TRY_ASSIGN(const CacheFile lock, CacheFile::lock(cache.lock_path(remote.hash), show_the_holders_progress));
  if (size_on_disk(cache.blob_path(remote.hash)) == remote.size) return {};

  TRY_ASSIGN(CacheFile partial, CacheFile::open(partial_path));
  if (partial.size() > remote.size) TRY(partial.clear());
  while (true) {
    const bool is_resumed = partial.size() > 0;
    TRY_ASSIGN(const std::string hash, complete(repository, file, partial, progress));
    if (hash == remote.hash) return partial.finish_as(cache.blob_path(remote.hash));
    TRY(partial.clear());
    // After a resume, the fault may have been in the older bytes.
    if (!is_resumed) {
      return failed("{}: the download is corrupt and was discarded: its hash is {}, not {}; try again", file, hash,
                    remote.hash);
    }
  }
}

}  // namespace plimsoll
