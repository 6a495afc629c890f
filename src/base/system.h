// The calls that differ between operating systems. On failure, errno says why.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string>

#include "plimsoll/bytes.h"

namespace plimsoll {

// Stops the kernel from reading ahead in a file.
void expect_random_reads(int file);
// How far beyond a buffered read the page cache may be filled all the same: btrfs unpacks a compressed extent to its
// end.
inline constexpr uint64_t kMostUnaskedBytes = 128 << 10;
// Drops every clean page that the range touches from the page cache; with no range, the whole file.
void drop_cached_pages(int file, uint64_t offset = 0, uint64_t size = 0);
// Writes a file's pages to the disk, and drops them.
bool flush_and_drop_pages(int file);
// Makes reads and writes bypass the page cache, or use it again. False where the file system cannot, also
// if it would take the flag and buffer all the same.
bool set_direct(int file, bool direct);
// False if the disk has no room. A file system that cannot reserve space counts as having it.
bool reserve_space(int file, uint64_t size);

timespec modified_at(const struct stat& facts);
timespec changed_at(const struct stat& facts);

// Forgets a signal that is blocked and pending.
void discard_signal(int number);

// A socket that is closed on exec, or -1.
int accept_connection(int listener);
// Whether the other end has stopped sending, even if some of its bytes are still unread.
bool peer_hung_up(int socket);

// A counter that never blocks, is readable while above zero, and is closed on exec; or -1.
int open_event_counter();

// Makes malloc hand freed memory back, and keep one arena whatever the number of threads.
void configure_malloc();
void trim_malloc();
// What malloc has handed out.
Bytes malloc_bytes();
// What a block from malloc really takes.
size_t malloc_cost(void* block);

// The file of the certificate authorities that the system trusts; empty if it has none.
std::string system_certificate_file();

bool has_arm_dot_product();

}  // namespace plimsoll
