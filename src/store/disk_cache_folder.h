// The files of the disk cache. Any number of processes may read them, and the one that holds the lock writes.
#pragma once

#include <chrono>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"
#include "store/descriptor.h"

namespace plimsoll {

// An entry's name is 64 to 128 lower-case hexadecimal digits; its file adds a suffix. No other file is ever touched.
class DiskCacheFolder {
 public:
  using Time = std::chrono::sys_time<std::chrono::nanoseconds>;
  // A file's contents, in pieces whose addresses and sizes are multiples of kDiskAlignment.
  using Pieces = std::initializer_list<std::span<std::byte>>;

  // A private folder inside `parent`. Both are made if need be.
  static Result<DiskCacheFolder> open(const std::string& parent);

  bool has(const std::string& name) const;
  void for_each(FunctionRef<void(std::string_view name)> visit) const;
  // Fills the pieces from the start of the entry, which must have `size` bytes.
  bool read(const std::string& name, Bytes size, Pieces pieces) const;
  // False if there is no such entry.
  bool mark_used(const std::string& name, Time time) const;
  void remove(const std::string& name) const;

  // Held until the descriptor is closed. Nothing if another process keeps it for longer than `patience`.
  Result<std::optional<Descriptor>> lock(std::chrono::milliseconds patience) const;
  // With the lock: the entry appears whole or not at all.
  Status write(const std::string& name, Pieces pieces, Time time) const;
  // With the lock: removes the least recently used entries until the rest take at most `size`.
  void shrink_to(Bytes size) const;

 private:
  DiskCacheFolder(std::string path, Descriptor folder) : path_(std::move(path)), folder_(std::move(folder)) {}
  Descriptor reopen() const;

  std::string path_;
  Descriptor folder_;
};

}  // namespace plimsoll
