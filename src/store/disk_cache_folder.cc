#include "store/disk_cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <thread>
#include <vector>

#include "base/errors.h"
#include "base/system.h"

namespace plimsoll {
namespace {

constexpr const char* kFolderName = "plimsoll-prefixes";
constexpr std::string_view kSuffix = ".prefix";
// Only the lock's holder writes, so one name is enough, and the next writer clears what a killed one left.
constexpr const char* kUnfinished = "unfinished.prefix";
constexpr size_t kMostEvictionsPerScan = 1024;  // bounds the heap, however many entries there are

std::string file_name(const std::string& name) { return name + std::string(kSuffix); }

bool is_entry(std::string_view file) {
  const size_t digits = file.find_first_not_of("0123456789abcdef");
  return digits >= 64 && digits <= 128 && file.substr(digits) == kSuffix;
}

std::optional<struct stat> regular_file(const Descriptor& folder, const std::string& name) {
  struct stat facts{};
  if (fstatat(folder.number(), file_name(name).c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return S_ISREG(facts.st_mode) ? std::optional(facts) : std::nullopt;
}

std::array<timespec, 2> file_times(DiskCacheFolder::Time time) {
  const int64_t count = time.time_since_epoch().count();
  const timespec moment{.tv_sec = count / std::nano::den, .tv_nsec = count % std::nano::den};
  return {moment, moment};
}

// Moves all pieces with pread or pwrite, directly where the file system can. On failure errno says why.
template <class Call>
bool transfer(const Descriptor& file, DiskCacheFolder::Pieces pieces, Call call) {
  bool direct = set_direct(file.number(), true);
  off_t offset = 0;
  for (std::span<std::byte> rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = call(file.number(), rest.data(), rest.size(), offset);
      if (count > 0) {
        rest = rest.subspan(static_cast<size_t>(count));
        offset += count;
      } else if (count < 0 && errno == EINVAL && std::exchange(direct, false)) {
        set_direct(file.number(), false);  // it wants a coarser alignment
      } else if (count == 0 || errno != EINTR) {
        return false;
      }
    }
  }
  return direct || flush_and_drop_pages(file.number());
}

// While this lives, passing the limit on file sizes is an error like a full disk, and does not end the process.
class FileSizeSignalGuard {
 public:
  FileSizeSignalGuard() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signal_, &previous_);
  }
  FileSizeSignalGuard(const FileSizeSignalGuard&) = delete;
  FileSizeSignalGuard& operator=(const FileSizeSignalGuard&) = delete;
  ~FileSizeSignalGuard() {
    discard_signal(SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

 private:
  sigset_t signal_{}, previous_{};
};

struct Use {
  std::pair<time_t, long> time;
  std::string name;
  Bytes size;

  bool operator<(const Use& other) const { return time < other.time; }
};

}  // namespace

Result<DiskCacheFolder> DiskCacheFolder::open(const std::string& parent) {
  if (parent.empty()) return bad_usage("--cache-dir is empty; name a folder");
  const std::string path = parent + '/' + kFolderName;
  const auto unusable = [&](std::string_view cause) {
    return bad_usage("cannot keep prefixes in {}: {}; choose another --cache-dir", path, cause);
  };
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0700) != 0 && errno != EEXIST) return unusable(describe_errno(errno));
  }
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat facts{};
  if (!folder.valid() || fstat(folder.number(), &facts) != 0) return unusable(describe_errno(errno));
  if (facts.st_uid != geteuid()) return unusable("it belongs to another user");
  if ((facts.st_mode & 077) != 0 && fchmod(folder.number(), 0700) != 0) return unusable(describe_errno(errno));
  return DiskCacheFolder(path, std::move(folder));
}

// With a place in the listing, and a lock, of its own.
Descriptor DiskCacheFolder::reopen() const {
  return Descriptor(openat(folder_.number(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool DiskCacheFolder::has(const std::string& name) const { return regular_file(folder_, name).has_value(); }

void DiskCacheFolder::for_each(FunctionRef<void(std::string_view)> visit) const {
  DIR* listing = opendir(path_.c_str());
  if (listing == nullptr) return;
  while (const dirent* item = readdir(listing)) {
    const std::string_view file = item->d_name;
    if (is_entry(file)) visit(file.substr(0, file.size() - kSuffix.size()));
  }
  closedir(listing);
}

bool DiskCacheFolder::read(const std::string& name, Bytes size, Pieces pieces) const {
  const std::optional<struct stat> facts = regular_file(folder_, name);
  if (!facts || Bytes(static_cast<uint64_t>(facts->st_size)) != size) return false;
  const Descriptor file(openat(folder_.number(), file_name(name).c_str(), O_RDONLY | O_CLOEXEC));
  expect_random_reads(file.number());  // pages read ahead might not be dropped
  return file.valid() && transfer(file, pieces, pread);
}

bool DiskCacheFolder::mark_used(const std::string& name, Time time) const {
  if (!has(name)) return false;
  utimensat(folder_.number(), file_name(name).c_str(), file_times(time).data(), 0);
  return true;
}

void DiskCacheFolder::remove(const std::string& name) const {
  if (has(name)) unlinkat(folder_.number(), file_name(name).c_str(), 0);
}

Result<std::optional<Descriptor>> DiskCacheFolder::lock(std::chrono::milliseconds patience) const {
  constexpr std::chrono::milliseconds kPause(2);
  Descriptor folder = reopen();
  while (!folder.valid() || flock(folder.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failed("cannot lock {}: {}", path_, describe_errno(errno));
    if ((patience -= kPause).count() < 0) return std::optional<Descriptor>();
    std::this_thread::sleep_for(kPause);
  }
  unlinkat(folder_.number(), kUnfinished, 0);
  return std::optional(std::move(folder));
}

// Nothing is synced: an entry that a power cut leaves incomplete fails its checksum.
Status DiskCacheFolder::write(const std::string& name, Pieces pieces, Time time) const {
  const FileSizeSignalGuard guard;
  uint64_t size = 0;
  for (const std::span<std::byte> piece : pieces) size += piece.size();
  const int folder = folder_.number();
  const Descriptor file(openat(folder, kUnfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file.valid() && reserve_space(file.number(), size) && transfer(file, pieces, pwrite) &&
      futimens(file.number(), file_times(time).data()) == 0 &&
      renameat(folder, kUnfinished, folder, file_name(name).c_str()) == 0) {
    return {};
  }
  Error error = failed("cannot write to {}: {}", path_, describe_errno(errno));
  unlinkat(folder, kUnfinished, 0);
  return error;
}

void DiskCacheFolder::shrink_to(Bytes size) const {
  for (bool removed = true; std::exchange(removed, false);) {
    Bytes total;
    std::vector<Use> oldest;  // a heap, with the latest of them on top
    for_each([&](std::string_view name) {
      const std::optional<struct stat> facts = regular_file(folder_, std::string(name));
      if (!facts) return;
      const Bytes bytes(static_cast<uint64_t>(facts->st_size));
      total += bytes;
      const timespec used = modified_at(*facts);
      oldest.push_back({{used.tv_sec, used.tv_nsec}, std::string(name), bytes});
      std::push_heap(oldest.begin(), oldest.end());
      if (oldest.size() < kMostEvictionsPerScan) return;
      std::pop_heap(oldest.begin(), oldest.end());
      oldest.pop_back();
    });
    std::sort_heap(oldest.begin(), oldest.end());
    for (const Use& use : oldest) {
      if (total <= size) return;
      removed |= unlinkat(folder_.number(), file_name(use.name).c_str(), 0) == 0;
      total -= use.size;
    }
  }
}

}  // namespace plimsoll
