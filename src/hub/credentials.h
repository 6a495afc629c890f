#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "plimsoll/result.h"

namespace plimsoll {

// The token that all connections to the hub send. One that the hub rejects is given up, since public models need none.
class Credentials {
 public:
  // From the variables or else the file, in huggingface_hub's order.
  static Result<std::shared_ptr<Credentials>> find(const std::string& token_file);

  // May be empty.
  std::string token() const;

  enum class Change : uint8_t { kNone, kReplaced, kDropped };
  // After a 401 to a request that carried `sent`. Unless nothing changes, the request is worth making again.
  Change reject(const std::string& sent);

  // For a warning, once the token is dropped.
  std::string rejection() const;
  // What to do about a model that the hub does not hand out.
  std::string advice() const;

 private:
  std::string source_;  // a variable's name or the file's path; empty if tokens are forbidden
  bool is_from_file_ = false;

  mutable std::mutex mutex_;  // guards the rest
  std::string token_;
  std::set<std::string> rejected_;
};

}  // namespace plimsoll
