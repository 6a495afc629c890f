#include "base/system.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/direct_io.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

void expect_random_reads(int file) { posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM); }

// The kernel keeps any page that the range covers only in part.
void drop_cached_pages(int file, uint64_t offset, uint64_t size) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const uint64_t begin = offset - offset % page;
  const uint64_t end = Bytes(offset + size).rounded_up(page).count();
  posix_fadvise(file, static_cast<off_t>(begin), static_cast<off_t>(end - begin), POSIX_FADV_DONTNEED);
}

bool flush_and_drop_pages(int file) {
  const bool clean = fdatasync(file) == 0;
  drop_cached_pages(file);  // leaves errno alone
  return clean;
}

bool set_direct(int file, bool direct) {
  if (direct && buffers_despite_direct(file)) return false;
  return fcntl(file, F_SETFL, direct ? O_DIRECT : 0) == 0;
}

bool reserve_space(int file, uint64_t size) {
  return TEMP_FAILURE_RETRY(fallocate(file, 0, 0, static_cast<off_t>(size))) == 0 || errno == EOPNOTSUPP;
}

timespec modified_at(const struct stat& facts) { return facts.st_mtim; }
timespec changed_at(const struct stat& facts) { return facts.st_ctim; }

void discard_signal(int number) {
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, number);
  const timespec at_once{};
  sigtimedwait(&signals, nullptr, &at_once);
}

int accept_connection(int listener) { return accept4(listener, nullptr, nullptr, SOCK_CLOEXEC); }

bool peer_hung_up(int socket) {
  pollfd state{.fd = socket, .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

int open_event_counter() { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }

void configure_malloc() {
  mallopt(M_ARENA_MAX, 1);
  // Setting these also stops malloc from raising them as it goes.
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
  mallopt(M_TRIM_THRESHOLD, 128 << 10);
}

void trim_malloc() { malloc_trim(0); }

Bytes malloc_bytes() {
  const struct mallinfo2 facts = mallinfo2();
  return Bytes(facts.uordblks + facts.hblkhd);
}

size_t malloc_cost(void* block) {
  constexpr size_t kChunkHeaderBytes = 8;
  return malloc_usable_size(block) + kChunkHeaderBytes;
}

std::string system_certificate_file() {
  // Debian and Arch, Fedora, openSUSE, and most others.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return {};
}

bool has_arm_dot_product() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace plimsoll
