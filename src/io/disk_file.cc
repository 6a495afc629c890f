#include "io/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/errors.h"
#include "io/disk.h"

namespace plimsoll {
namespace {

// Some file systems accept the flag and then refuse the reads, or want a coarser alignment, so one read is tried.
bool switch_to_direct(int descriptor) {
  if (fcntl(descriptor, F_SETFL, O_DIRECT) != 0) return false;
  alignas(kDiskAlignment) std::array<std::byte, kDiskAlignment> block;
  return TEMP_FAILURE_RETRY(pread(descriptor, block.data(), block.size(), kDiskAlignment)) >= 0;
}

}  // namespace

Result<DiskFile> DiskFile::open(const std::string& path, bool allow_direct) {
  // Without O_NONBLOCK, opening a named pipe would hang.
  const auto descriptor = static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
  if (descriptor < 0) return bad_model("cannot open {}: {}", path, describe_errno(errno));
  DiskFile file(path, descriptor);
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) return bad_model("{} is not a regular file", path);

  posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);  // pages read ahead would never be dropped
  file.direct_ = allow_direct && switch_to_direct(descriptor);
  if (!file.direct_ && fcntl(descriptor, F_SETFL, 0) != 0) {
    return failed("cannot prepare {} for reading: {}", path, describe_errno(errno));
  }
  return file;
}

DiskFile::~DiskFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void DiskFile::drop_pages(uint64_t offset, uint64_t size) const {
  // The kernel keeps a page that the range covers only in part, and pages can be larger than kDiskAlignment.
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const Bytes length = Bytes(offset % page + size).rounded_up(page);
  posix_fadvise(descriptor_, static_cast<off_t>(offset - offset % page), static_cast<off_t>(length.count()),
                POSIX_FADV_DONTNEED);
}

}  // namespace plimsoll
