#include "store/disk_cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/errors.h"
#include "base/system.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr const char *kFolderName = "plimsoll-prefixes", *kIndex = "index";
constexpr std::string_view kSuffix = ".prefix", kUp = "../", kDigits = "0123456789abcdef";
// Only the lock's holder writes, so one name is enough, and the next writer clears what a killed one left.
constexpr const char* kUnfinished = "unfinished.prefix";

std::string file_name(const std::string& name) { return name + std::string(kSuffix); }

std::string in_index(std::string_view name) { return std::string(kIndex) + '/' + std::string(name); }

std::optional<std::string> entry_of(std::string_view file) {
  const size_t digits = file.find_first_not_of(kDigits);
  if (digits < 64 || digits > DiskCacheFolder::kLongestName || file.substr(digits) != kSuffix) return std::nullopt;
  return std::string(file.substr(0, digits));
}

DiskCacheFolder::Time time_of(timespec moment) {
  return DiskCacheFolder::Time(std::chrono::seconds(moment.tv_sec) + std::chrono::nanoseconds(moment.tv_nsec));
}

std::array<timespec, 2> file_times(DiskCacheFolder::Time time) {
  const int64_t count = time.time_since_epoch().count();
  const timespec moment{.tv_sec = count / std::nano::den, .tv_nsec = count % std::nano::den};
  return {moment, moment};
}

}  // namespace

UncachedFile::UncachedFile(Descriptor file) : file_(std::move(file)), direct_(valid() && set_direct(number(), true)) {
  if (valid()) expect_random_reads(number());  // pages read ahead might not be dropped
}

template <class Call>
bool UncachedFile::transfer(uint64_t offset, std::span<std::byte> piece, Call call) {
  while (!piece.empty()) {
    const ssize_t count = call(number(), piece.data(), piece.size(), static_cast<off_t>(offset));
    if (count > 0) {
      piece = piece.subspan(static_cast<size_t>(count));
      offset += static_cast<uint64_t>(count);
    } else if (count < 0 && errno == EINVAL && std::exchange(direct_, false)) {
      set_direct(number(), false);  // it wants a coarser alignment
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool UncachedFile::read(uint64_t offset, std::span<std::byte> piece) {
  const bool whole = transfer(offset, piece, pread);
  drop_cached_pages(number());
  return whole;
}

bool UncachedFile::write(uint64_t offset, std::span<std::byte> piece) {
  return transfer(offset, piece, pwrite) && (direct_ || flush_and_drop_pages(number()));
}

Result<DiskCacheFolder> DiskCacheFolder::open(const std::string& parent) {
  if (parent.empty()) return bad_usage("{} is empty; name a folder", name_of(Setting::kCacheDir));
  const std::string path = parent + '/' + kFolderName;
  const auto unusable = [&](std::string_view cause) {
    return bad_usage("cannot keep prefixes in {}: {}; choose another {}", path, cause, name_of(Setting::kCacheDir));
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

DiskCacheFolder::Time DiskCacheFolder::modified() const {
  struct stat facts{};
  fstat(folder_.number(), &facts);
  return time_of(modified_at(facts));
}

std::optional<DiskCacheFolder::Facts> DiskCacheFolder::facts(const std::string& name) const {
  struct stat facts{};
  if (fstatat(folder_.number(), file_name(name).c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(facts.st_mode)) {
    return std::nullopt;
  }
  return Facts{Bytes(static_cast<uint64_t>(facts.st_size)), time_of(modified_at(facts)), time_of(changed_at(facts))};
}

bool DiskCacheFolder::list(const char* folder, FunctionRef<bool(std::string_view)> visit) const {
  const int opened = openat(folder_.number(), folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  const auto close_listing = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(fdopendir(opened));
  if (!listing) {
    const Descriptor unused(opened);
    return false;
  }
  while (const dirent* item = readdir(listing.get())) {
    if (!visit(item->d_name)) return false;
  }
  return true;
}

bool DiskCacheFolder::for_each(FunctionRef<bool(const std::string&)> visit) const {
  return list(".", [&](std::string_view file) {
    const std::optional<std::string> name = entry_of(file);
    return !name || visit(*name);
  });
}

UncachedFile DiskCacheFolder::open_entry(const std::string& name) const {
  return UncachedFile(Descriptor(openat(folder_.number(), file_name(name).c_str(), O_RDONLY | O_CLOEXEC)));
}

bool DiskCacheFolder::mark_used(const std::string& name, Time time) const {
  if (!has(name)) return false;
  utimensat(folder_.number(), file_name(name).c_str(), file_times(time).data(), 0);
  return true;
}

std::optional<Bytes> DiskCacheFolder::remove(const std::string& name) const {
  const std::optional<Facts> found = facts(name);
  if (!found || unlinkat(folder_.number(), file_name(name).c_str(), 0) != 0) return std::nullopt;
  return found->size;
}

Result<std::optional<Descriptor>> DiskCacheFolder::try_lock() const {
  Descriptor folder(openat(folder_.number(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid() || flock(folder.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return std::optional<Descriptor>();
    return failed("cannot lock {}: {}", path_, describe_errno(errno));
  }
  unlinkat(folder_.number(), kUnfinished, 0);
  mkdirat(folder_.number(), kIndex, 0700);
  return std::optional(std::move(folder));
}

// Nothing is synced: an entry that a power cut leaves incomplete fails its checksum.
Status DiskCacheFolder::write(const std::string& name, Bytes size, Time time,
                              FunctionRef<bool(UncachedFile&)> fill) const {
  const int folder = folder_.number();
  UncachedFile file(Descriptor(openat(folder, kUnfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));
  if (file.valid() && reserve_space(file.number(), size.count()) && fill(file) &&
      futimens(file.number(), file_times(time).data()) == 0 &&
      renameat(folder, kUnfinished, folder, file_name(name).c_str()) == 0) {
    return {};
  }
  Error error = failed("cannot write to {}: {}", path_, describe_errno(errno));
  unlinkat(folder, kUnfinished, 0);
  return error;
}

Descriptor DiskCacheFolder::open_in_index(const char* name) const {
  return Descriptor(openat(folder_.number(), in_index(name).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
}

std::optional<std::string> DiskCacheFolder::follow_link(const std::string& link) const {
  std::array<char, 2 * kLongestName> text{};
  const ssize_t size = readlinkat(folder_.number(), in_index(link).c_str(), text.data(), text.size());
  if (size <= std::ssize(kUp)) return std::nullopt;
  return entry_of(std::string_view(text.data(), static_cast<size_t>(size)).substr(kUp.size()));
}

void DiskCacheFolder::set_link(const std::string& link, const std::string& name) const {
  const std::string path = in_index(link), target = std::string(kUp) + file_name(name);
  unlinkat(folder_.number(), path.c_str(), 0);
  // Without the link, a request finds less than a page fewer tokens.
  std::ignore = symlinkat(target.c_str(), folder_.number(), path.c_str());
}

void DiskCacheFolder::remove_dead_links(FunctionRef<bool()> heartbeat) const {
  list(kIndex, [&](std::string_view file) {
    if (file.find_first_not_of(kDigits) != std::string_view::npos) return true;
    const std::string path = in_index(file);
    struct stat facts{};
    if (fstatat(folder_.number(), path.c_str(), &facts, 0) != 0 && errno == ENOENT) {
      unlinkat(folder_.number(), path.c_str(), 0);
    }
    return heartbeat();
  });
}

}  // namespace plimsoll
