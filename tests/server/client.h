#pragma once

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <string>

namespace plimsoll::server {

// A connection to a server on the loopback address.
class Client {
 public:
  explicit Client(uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval only_if_broken{.tv_sec = 60};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &only_if_broken, sizeof only_if_broken);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  // With one request, in HTTP/1.0 so that the response has no chunks.
  Client(uint16_t port, const std::string& route, const std::string& body = "") : Client(port) {
    send(route + " HTTP/1.0\r\nHost: localhost\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body);
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  void send(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
      ASSERT_GT(count, 0);
      bytes.remove_prefix(count);
    }
  }

  // Reads on, to just past the next `text`.
  bool receives(std::string_view text) const {
    std::string seen;
    // The kernel interrupts a read when it closes an earlier test's io_uring.
    for (char byte = 0; !seen.ends_with(text) && TEMP_FAILURE_RETRY(read(socket_, &byte, 1)) == 1;) seen += byte;
    return seen.ends_with(text);
  }

  // All that is left, and then "[closed]", "[reset]" or "[silent]".
  std::string rest() const {
    std::string seen;
    std::array<char, 4096> buffer;
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(read(socket_, buffer.data(), buffer.size()))) > 0)
      seen.append(buffer.data(), count);
    return seen + (count == 0 ? "[closed]" : errno == ECONNRESET ? "[reset]" : "[silent]");
  }

 private:
  int socket_;
};

}  // namespace plimsoll::server
