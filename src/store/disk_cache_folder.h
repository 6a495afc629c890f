// The files of the disk cache. Any number of processes may read them, and the one that holds the lock writes.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"
#include "store/descriptor.h"

namespace plimsoll {

// Moves pieces whose addresses, offsets and sizes are multiples of kDiskAlignment, and leaves nothing in the page
// cache. On failure errno says why.
class UncachedFile {
 public:
  explicit UncachedFile(Descriptor file);

  bool valid() const { return file_.valid(); }
  int number() const { return file_.number(); }
  bool read(uint64_t offset, std::span<std::byte> piece);
  bool write(uint64_t offset, std::span<std::byte> piece);

 private:
  template <class Call>
  bool transfer(uint64_t offset, std::span<std::byte> piece, Call call);

  Descriptor file_;
  bool direct_;
};

// An entry's name is 64 to 128 lower-case hexadecimal digits; its file adds a suffix. Beside them lies the folder
// `index`, with what can be made again from the entries. No other file is ever touched.
class DiskCacheFolder {
 public:
  using Time = std::chrono::sys_time<std::chrono::nanoseconds>;
  static constexpr size_t kLongestName = 128;

  struct Facts {
    Bytes size;
    Time used, changed;
  };

  // A private folder inside `parent`. Both are made if need be.
  static Result<DiskCacheFolder> open(const std::string& parent);

  const std::string& path() const { return path_; }
  // When a file was last added to the folder or removed from it.
  Time modified() const;

  std::optional<Facts> facts(const std::string& name) const;
  bool has(const std::string& name) const { return facts(name).has_value(); }
  // Until `visit` returns false. False if it did not get to the end.
  bool for_each(FunctionRef<bool(const std::string& name)> visit) const;
  UncachedFile open_entry(const std::string& name) const;
  // False if there is no such entry.
  bool mark_used(const std::string& name, Time time) const;
  // Gives the bytes that it freed.
  std::optional<Bytes> remove(const std::string& name) const;

  // Held until the descriptor is closed. Nothing while another has it.
  Result<std::optional<Descriptor>> try_lock() const;
  // With the lock: the entry appears whole or not at all. `fill` sets errno if it fails.
  Status write(const std::string& name, Bytes size, Time time, FunctionRef<bool(UncachedFile&)> fill) const;

  // With the lock: a file of the index, to read and write. It is made if need be.
  Descriptor open_in_index(const char* name) const;
  // A link in the index leads to an entry, which may be gone.
  std::optional<std::string> follow_link(const std::string& link) const;
  void set_link(const std::string& link, const std::string& name) const;
  // Until `heartbeat` returns false.
  void remove_dead_links(FunctionRef<bool()> heartbeat) const;

 private:
  DiskCacheFolder(std::string path, Descriptor folder) : path_(std::move(path)), folder_(std::move(folder)) {}
  bool list(const char* folder, FunctionRef<bool(std::string_view file)> visit) const;

  std::string path_;
  Descriptor folder_;
};

}  // namespace plimsoll
