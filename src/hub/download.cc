#include "hub/download.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/errors.h"
#include "base/thread.h"
#include "hub/range_queue.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kConnections = 8;
// The hub's download host refuses a request for hundreds of gigabytes.
constexpr uint64_t kMostRangeBytes = 64 << 20;
// A smaller file comes in smaller ranges, so that an interruption loses a small part of it.
constexpr uint64_t kRangesInAFile = 256;
constexpr uint64_t kHashedBytes = 1 << 20;
constexpr std::chrono::seconds kWarningInterval(10);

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

// The threads that empty a queue. They are stopped when this is destroyed.
class Fetchers {
 public:
  Fetchers(const HubSettings& settings, HubResource file, RangeQueue& queue, uint64_t count)
      : settings_(settings), file_(std::move(file)), queue_(queue), is_one_stream_(count == 1) {
    threads_.reserve(count);
    while (threads_.size() < count) {
      Result<Thread> thread = Thread::start({"to download with", kStack}, [this] { run(); });
      if (!thread.ok()) {
        if (threads_.empty()) queue_.stop(thread.error());
        return;
      }
      threads_.push_back(std::move(*thread));
    }
  }
  ~Fetchers() { queue_.stop(cancelled()); }

 private:
  static constexpr Bytes kStack = MiB(8);  // the usual size, which TLS and name lookup may count on

  void run() {
    try {
      if (const Status status = fetch(); !status.ok()) queue_.stop(status.error());
    } catch (const std::bad_alloc&) {
      queue_.stop({ErrorKind::kFailed, "out of memory"});
    }
  }

  Status fetch() {
    HubClient client(settings_,
                     {[&] { return queue_.outcome(); }, [&](const std::string& message) { queue_.warn(message); }});
    while (std::optional<ByteRange> range = queue_.take()) {
      range->accepts_whole_file = is_one_stream_;
      const BodySink keep = [&](std::string_view piece) { return queue_.write(*range, piece); };
      TRY(client.get_range(file_, *range, kForDownloads, keep));
    }
    return {};
  }

  const HubSettings& settings_;
  const HubResource file_;
  RangeQueue& queue_;
  const bool is_one_stream_;
  std::vector<Thread> threads_;
};

// The download of one file.
struct Download {
  const Repository& repository;
  const HubResource resource;
  const RemoteFile& remote;
  const FileProgress& progress;

  // All that is missing, if the server sends whole files whatever it is asked for.
  Result<uint64_t> choose_range_bytes(uint64_t done) const {
    const uint64_t bytes =
        std::clamp(remote.size / kRangesInAFile, repository.settings().least_range_bytes, kMostRangeBytes);
    if (remote.size - done <= bytes) return bytes;
    HubClient client(repository.settings(), {[&] { return progress(done); }, repository.watcher().warn});
    TRY(client.get_range(resource, {0, 1, remote.size}, kForDownloads, [](std::string_view) { return Status(); }));
    return client.server_has_ranges() ? bytes : remote.size;
  }

  // Reads the file back behind the fetchers, so what is checked is what was stored.
  Result<std::string> hash_as_it_arrives(const CacheFile& file, RangeQueue& queue) const {
    Hasher hasher(remote);
    std::string piece;
    Clock::time_point next_warning;
    for (uint64_t hashed = 0; hashed < remote.size;) {
      const uint64_t wanted = std::min(hashed + kHashedBytes, remote.size);
      const RangeQueue::State state = queue.wait_for(wanted);
      if (!state.warning.empty() && Clock::now() >= next_warning) {  // the connections tend to fail together
        repository.watcher().warn(state.warning);
        next_warning = Clock::now() + kWarningInterval;
      }
      TRY(queue.outcome());
      TRY(progress(state.arrived_bytes));
      if (state.whole_bytes < wanted) continue;
      piece.resize(wanted - hashed);
      TRY(file.read(hashed, piece));
      hasher.add(piece);
      hashed = wanted;
    }
    return hasher.finish();
  }

  // Fetches the rest, and gives the hash of the whole.
  Result<std::string> complete(PartialBlob& blob) const {
    TRY_ASSIGN(const uint64_t range_bytes, choose_range_bytes(blob.saved_bytes()));
    const uint64_t ranges = (remote.size - blob.saved_bytes() + range_bytes - 1) / range_bytes;
    RangeQueue queue(blob, remote.size, range_bytes);
    Result<std::string> hash = [&] {
      const Fetchers fetchers(repository.settings(), resource, queue, std::min(ranges, kConnections));
      return hash_as_it_arrives(blob.file(), queue);
    }();
    const Status closed = queue.close();
    if (hash.ok()) TRY(closed);
    return hash;
  }

  Status into(const std::string& blob_path) const {
    TRY_ASSIGN(PartialBlob blob, PartialBlob::open(blob_path, remote.size));
    for (const bool is_last_try : {false, true}) {
      const Result<std::string> hash = complete(blob);
      if (!hash.ok()) {
        Error error = hash.error();
        if (error.kind != ErrorKind::kCancelled && blob.saved_bytes() > 0) {
          error.message += "; what has arrived is kept, and the same command resumes";
        }
        return error;
      }
      if (*hash == remote.hash) break;
      TRY(blob.save(0));
      TRY(blob.file().truncate(0));
      Error corrupt = failed("{}: the download is corrupt and was discarded: its hash is {}, not {}", resource.subject,
                             *hash, remote.hash);
      if (is_last_try) return corrupt;
      repository.watcher().warn(corrupt.message + "; fetching it again");
    }
    return blob.finish();
  }
};

}  // namespace

Status download_file(const Repository& repository, const std::string& file, const RepositoryCache& cache,
                     const FileProgress& progress) {
  const RemoteFile& remote = repository.files().at(file);
  const std::string blob_path = cache.blob_path(remote.hash);
  bool has_waited = false;
  const auto follow_the_holder = [&] {
    if (!std::exchange(has_waited, true)) repository.watcher().warn("waiting for another download of " + file);
    return progress(PartialBlob::resumable_bytes(blob_path, remote.size));
  };
  TRY_ASSIGN(const CacheFile lock, CacheFile::lock(cache.lock_path(remote.hash), follow_the_holder));
  if (cache.holds(repository.commit(), file, remote.size)) return {};
  const bool is_new = size_on_disk(blob_path) != remote.size;
  if (is_new) TRY(Download{repository, repository.resource(file), remote, progress}.into(blob_path));
  return cache.place(repository.commit(), file, remote.hash, is_new);
}

}  // namespace plimsoll
