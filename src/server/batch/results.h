#pragma once

#include <unordered_set>

#include "server/failure.h"
#include "server/http.h"

namespace plimsoll::server {

// A batch's output, in OpenAI's form. A line's id is a hash of its request, so the file itself tells what has been
// done. For one thread at a time.
class Results {
 public:
  // Keeps what an earlier run has written, but for a last line that it did not finish.
  static Result<std::unique_ptr<Results>> open(const std::string& path);
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;
  ~Results();

  // True if an earlier run has answered it.
  bool claim(uint64_t id) { return earlier_.erase(id) > 0; }
  size_t unclaimed() const { return earlier_.size(); }

  // Each line is on the disk when these return.
  Status add(uint64_t id, const std::string& custom_id, const HttpResponse& response);
  Status add(uint64_t id, const std::string& custom_id, const Failure& failure);

 private:
  Results(std::string path, int file) : path_(std::move(path)), file_(file) {}

  Status read_earlier();
  Status add_line(uint64_t id, const std::string& custom_id, FunctionRef<void(JsonWriter&, ByteSink)> write_rest);

  std::string path_;
  int file_;
  uint64_t size_ = 0;  // of its whole lines
  std::unordered_set<uint64_t> earlier_;
};

}  // namespace plimsoll::server
