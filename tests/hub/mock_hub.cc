#include "hub/mock_hub.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr size_t kFilesPerPage = 3;

std::string text_between(const std::string& text, const std::string& before, const std::string& after) {
  const size_t found = text.find(before);
  if (found == std::string::npos) return "";
  const size_t begin = found + before.size();
  return text.substr(begin, text.find(after, begin) - begin);
}

MockRequest receive_request(int connection) {
  std::string head;
  for (char byte = 0; !head.ends_with("\r\n\r\n") && read(connection, &byte, 1) == 1;) head += byte;
  if (!head.ends_with("\r\n\r\n")) return {};
  return {text_between(head, "GET ", " "), text_between(head, "\nRange: bytes=", "\r"),
          text_between(head, "\nAuthorization: ", "\r")};
}

std::string percent_decoded(std::string text) {
  for (size_t at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1)) {
    text.replace(at, 3, 1, static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)));
  }
  return text;
}

std::string digest(const std::string& bytes, const EVP_MD* kind) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  CHECK(EVP_Digest(bytes.data(), bytes.size(), sum.data(), &size, kind, nullptr) == 1);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += {"0123456789abcdef"[sum[i] >> 4], "0123456789abcdef"[sum[i] & 15]};
  return hex;
}

bool is_in_lfs(const std::string& path) { return path.ends_with(".gguf") || path.ends_with(".safetensors"); }

}  // namespace

std::string response(int status, const std::string& body, const std::string& headers) {
  return "HTTP/1.1 " + std::to_string(status) + " -\r\nConnection: close\r\n" + headers +
         "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

LoopbackServer::LoopbackServer(std::function<std::string(MockRequest)> answer)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  CHECK(bind(listener_, generic, size) == 0 && listen(listener_, 64) == 0 &&
        getsockname(listener_, generic, &size) == 0);
  url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  thread_ = std::thread([this, answer = std::move(answer)] {
    std::vector<std::jthread> answering;
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      answering.emplace_back([&answer, connection] {
        const MockRequest request = receive_request(connection);
        const std::string bytes = request.target.empty() ? "" : answer(request);
        send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        close(connection);
      });
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::string MockHub::sha256(const std::string& bytes) { return digest(bytes, EVP_sha256()); }

std::string MockHub::signature_for(const MockRequest& request) const {
  return "?signature=" + std::to_string(state_.signature) + "/" + (state_.signs_each_range ? request.range : "");
}

std::string MockHub::answer(MockRequest request, bool is_download_host) {
  std::unique_lock lock(mutex_);
  request.to_download_host = is_download_host;
  state_.requests.push_back(request);
  if (const auto intercept = state_.intercept) {
    lock.unlock();
    if (const auto own = intercept(request)) return *own;
    lock.lock();
  }
  if (state_.is_down) return "";
  if (!is_download_host) return answer_as_hub(request);
  if (!request.target.ends_with(signature_for(request))) return response(403, "expired");
  return file(percent_decoded(text_between(request.target, "/", "?")), request);
}

std::string MockHub::answer_as_hub(const MockRequest& request) {
  if (!state_.required_token.empty() && request.authorization != "Bearer " + state_.required_token) {
    return response(401, "{}");
  }
  const std::string& target = request.target;
  const std::string api = "/api/models/owner/model";
  if (target == api + "/revision/main")
    return response(200, R"({"config": {"sha": 1}, "sha": ")" + state_.commit + "\"}");
  std::vector<std::string> commits = state_.older_commits;
  commits.push_back(state_.commit);
  for (const std::string& commit : commits) {
    if (target.starts_with(api + "/tree/" + (state_.lists_only_branches ? "main" : commit) + "?recursive=true")) {
      return tree_page(std::stoul("0" + text_between(target, "&cursor=", "&")));
    }
    const std::string resolve = "/owner/model/resolve/" + commit + "/";
    if (!target.starts_with(resolve)) continue;
    const std::string path = target.substr(resolve.size());
    if (!is_in_lfs(path)) return file(percent_decoded(path), request);
    return response(302, "moved", "Location: " + downloads_.url() + "/" + path + signature_for(request) + "\r\n");
  }
  return response(404);
}

std::string MockHub::tree_page(size_t first) const {
  std::string body = R"([{"type": "directory", "oid": "0", "size": 0, "path": "folder"})";
  size_t index = 0;
  for (const auto& [path, bytes] : state_.files) {
    if (const size_t position = index++; position < first || position >= first + kFilesPerPage) continue;
    const std::string size = std::to_string(bytes.size());
    const auto listed = [&](const std::string& true_hash) {
      return state_.listed_hashes.contains(path) ? state_.listed_hashes.at(path) : true_hash;
    };
    body += R"(, {"type": "file", "oid": ")" + listed(digest("blob " + size + '\0' + bytes, EVP_sha1())) +
            R"(", "size": )" + size;
    if (is_in_lfs(path)) body += R"(, "lfs": {"oid": ")" + listed(sha256(bytes)) + R"(", "size": )" + size + "}";
    body += R"(, "path": ")" + path + "\"}";
  }
  // As behind a mirror, the link names a host that is not the endpoint.
  const std::string link = "Link: <" + downloads_.url() +
                           "/tree?recursive=true&cursor=" + std::to_string(first + kFilesPerPage) +
                           ">; rel=\"next\"\r\n";
  return response(200, body + "]", first + kFilesPerPage < state_.files.size() ? link : "");
}

std::string MockHub::file(const std::string& path, const MockRequest& request) {
  if (!state_.files.contains(path)) return response(404, "");
  const std::string& whole = state_.files.at(path);
  const bool is_partial = !request.range.empty() && !state_.ignores_ranges;
  const size_t first = is_partial ? request.first_byte() : 0;
  const size_t end = is_partial ? request.end_byte() : whole.size();
  const std::string body = whole.substr(first, end - first);
  const std::string range = "Content-Range: bytes " + request.range + "/" + std::to_string(whole.size()) + "\r\n";
  const std::string full = is_partial ? response(206, body, range) : response(200, body);
  const size_t sent = std::min(body.size(), state_.most_bytes_per_answer);
  if (is_in_lfs(path)) state_.weight_bytes_sent += sent;
  return full.substr(0, full.size() - body.size() + sent);
}

}  // namespace plimsoll
