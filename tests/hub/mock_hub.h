// A hub and its download host, on two loopback ports of this process.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace plimsoll {

struct MockRequest {
  std::string target;
  std::string range;
  std::string authorization;
  bool to_download_host = false;

  uint64_t first_byte() const { return std::stoull("0" + range); }
  uint64_t end_byte() const { return std::stoull(range.substr(range.find('-') + 1)) + 1; }
};

std::string response(int status, const std::string& body = "", const std::string& headers = "");

// Answers one request a connection, each on its own thread. `answer` gives the whole response.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<std::string(MockRequest)> answer);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  const std::string& url() const { return url_; }

 private:
  int listener_;
  std::string url_;
  std::thread thread_;
};

// Serves the repository "owner/model". Weights are kept in LFS, and redirect to the download host.
class MockHub {
 public:
  struct State {
    std::string commit = std::string(40, 'a');
    std::map<std::string, std::string> files;
    std::map<std::string, std::string> listed_hashes;  // in place of the true ones
    std::string required_token;
    bool is_down = false;
    bool lists_only_branches = false;
    bool ignores_ranges = false;
    size_t most_bytes_per_answer = SIZE_MAX;  // of a file; then the connection breaks
    int signature = 0;                        // the download host refuses URLs that were made with another
    bool signs_each_range = false;
    std::vector<std::string> older_commits;  // which have the same files
    // May answer in the mock's place, or wait. It runs unlocked, on many threads. An empty answer drops the connection.
    std::function<std::optional<std::string>(const MockRequest&)> intercept;

    std::vector<MockRequest> requests;
    uint64_t weight_bytes_sent = 0;
  };

  // Keeps the servers waiting until the end of the statement that uses it.
  struct LockedState {
    std::unique_lock<std::mutex> lock;
    State* state;
    State* operator->() const { return state; }
  };
  LockedState operator->() { return {std::unique_lock(mutex_), &state_}; }

  const std::string& url() const { return hub_.url(); }
  static std::string sha256(const std::string& bytes);

 private:
  std::string answer(MockRequest request, bool is_download_host);
  std::string answer_as_hub(const MockRequest& request);
  std::string signature_for(const MockRequest& request) const;
  std::string tree_page(size_t first) const;
  std::string file(const std::string& path, const MockRequest& request);

  std::mutex mutex_;
  State state_;
  LoopbackServer downloads_{[this](MockRequest request) { return answer(std::move(request), true); }};
  LoopbackServer hub_{[this](MockRequest request) { return answer(std::move(request), false); }};
};

}  // namespace plimsoll
