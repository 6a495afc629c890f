#include "io/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/errors.h"
#include "base/system.h"
#include "io/disk.h"

namespace plimsoll {
namespace {

// Some file systems accept the flag and then refuse the reads, or want a coarser alignment, so one read is tried.
bool switch_to_direct(int descriptor) {
  if (!set_direct(descriptor, true)) return false;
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

  expect_random_reads(descriptor);  // pages read ahead would never be dropped
  file.direct_ = allow_direct && switch_to_direct(descriptor);
  if (!file.direct_ && !set_direct(descriptor, false)) {
    return failed("cannot prepare {} for reading: {}", path, describe_errno(errno));
  }
  return file;
}

DiskFile::~DiskFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace plimsoll
