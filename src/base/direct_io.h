#pragma once

namespace plimsoll {

// Whether O_DIRECT would leave a file's reads in the page cache. With no error, ext4 and f2fs buffer a file that is
// encrypted, verified or journalled, and btrfs buffers each compressed extent.
bool buffers_despite_direct(int file);

}  // namespace plimsoll
