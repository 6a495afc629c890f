// A folder for one test's files. It is under build/ because /tmp is often in memory, where nothing is read from a disk.
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/errors.h"

namespace plimsoll {

class ScratchFolder {
 public:
  ScratchFolder() { CHECK(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    const auto remove_one = [](const char* path, const struct stat*, int, FTW*) { return std::remove(path); };
    nftw(path_.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS);
  }

  const std::string& path() const { return path_; }

  // Makes the folders in `name` too. Returns the file's path.
  std::string write(const std::string& name, std::string_view contents) const {
    std::string file = path_ + '/' + name;
    for (size_t end = path_.size(); end != std::string::npos; end = file.find('/', end + 1)) {
      mkdir(file.substr(0, end).c_str(), 0700);
    }
    const int descriptor = creat(file.c_str(), 0600);
    CHECK(::write(descriptor, contents.data(), contents.size()) == static_cast<ssize_t>(contents.size()));
    close(descriptor);
    return file;
  }

 private:
  std::string path_ = "build/scratch folder XXXXXX";
};

}  // namespace plimsoll
