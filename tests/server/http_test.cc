// HTTP by itself, with limits small enough to reach.
#include "server/http.h"

#include <fmt/format.h>

#include <list>
#include <random>
#include <thread>

#include "server/client.h"
#include "support/test_engine.h"

namespace plimsoll::server {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;

HttpResponse text_response(int status, const std::string& text) {
  return {.status = status, .write_body = [text](ByteSink sink) { sink(text); }};
}

class Echo final : public HttpHandler {
  std::optional<HttpResponse> answer_head(HttpRequest& request) override {
    if (request.path == "/letters") {
      request.body_filter = [](std::string_view bytes, FunctionRef<void(std::string_view)> keep) {
        for (const char& byte : bytes) keep({&byte, byte == ' ' ? 0U : 1U});
      };
    }
    if (request.method == "POST" && request.path != "/early") return {};
    return text_response(200, fmt::format("<{} {}>", request.path, request.header("x-note")));
  }

  HttpResponse answer_fault(const HttpRequest&, HttpFault fault) override {
    constexpr std::array kNames{"malformed", "large head", "large body", "no room", "too slow"};
    return text_response(400, kNames.at(static_cast<size_t>(fault)));
  }

  HttpResponse answer(HttpRequest& request) override {
    if (request.path == "/throw") return {.write_body = [](ByteSink) { throw std::bad_alloc(); }};
    if (request.path != "/endless") return text_response(200, "<" + request.body + ">");
    return {.write_body = [](ByteSink sink) {
      while (sink(std::string(4096, 'x'))) continue;
    }};
  }
};

std::string post_head(size_t length, const char* path = "/") {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", path, length);
}

class Http : public testing::Test {
 protected:
  uint16_t start() {
    server = must(HttpServer::bind("127.0.0.1", 0, limits));
    EXPECT_TRUE(server->serve(echo).ok());
    return server->port();
  }
  bool answers() const { return Client(server->port(), "POST /", "well").receives("<well>"); }

  HttpLimits limits{.responders = 2, .body = KiB(64), .bodies = KiB(128), .tolerated_lag = 50ms};
  Echo echo;
  std::unique_ptr<HttpServer> server;
};

TEST_F(Http, GivesTheSameAnswersInOrderHoweverTheBytesAreSplit) {
  const std::string_view requests =
      "GET /a%20b%zz%4?query HTTP/1.1\r\nX-Note:  one \r\n\r\n"
      "POST / HTTP/1.1\r\nContent-Length: 3\r\n\r\ntwo"
      "HEAD /unseen HTTP/1.1\r\n\r\n"
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nth\r\n3\r\nree\r\n0\r\nLate: 1\r\n\r\n"
      "POST / HTTP/1.1\r\nConnection: close\r\n\r\n";
  const auto response = [](const char* length, const char* rest) {
    return fmt::format("HTTP/1.1 200 OK\r\n{}\r\nContent-Type: application/json\r\n{}", length, rest);
  };
  const char* chunked = "Transfer-Encoding: chunked";
  const std::string expected =
      response("Content-Length: 15", "\r\n</a b%zz%4 one>") + response(chunked, "\r\n5\r\n<two>\r\n0\r\n\r\n") +
      response("Content-Length: 10", "\r\n") + response(chunked, "\r\n7\r\n<three>\r\n0\r\n\r\n") +
      response(chunked, "Connection: close\r\n\r\n2\r\n<>\r\n0\r\n\r\n[closed]");
  const uint16_t port = start();
  std::mt19937 random(1);
  for (const size_t longest : {1, 2, 5, 17, 60, 200, 100000}) {
    const Client client(port);
    for (std::string_view rest = requests; !rest.empty(); std::this_thread::sleep_for(100us)) {
      const std::string_view piece = rest.substr(0, 1 + random() % longest);
      client.send(piece);
      rest.remove_prefix(piece.size());
    }
    EXPECT_EQ(client.rest(), expected) << longest;
  }
}

TEST_F(Http, RefusesWhatItCannotFrameAndReadsNoFurther) {
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", large(70 << 10, '0');
  const std::pair<std::string, const char*> cases[] = {
      {"\x16\x03\x01 TLS\r\n\r\n", "malformed"},
      {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "malformed"},
      {"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "malformed"},
      {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", "malformed"},
      {chunked + "1;" + large, "malformed"},
      {"GET / HTTP/1.1\r\nLong: " + large, "large head"},
      {post_head(large.size()), "large body"},
      {chunked + "11800\r\n" + large, "large body"},
      {post_head(large.size(), "/letters") + large, "large body"},
      {post_head(100, "/early"), "</early >"},
  };
  const uint16_t port = start();
  for (const auto& [request, answer] : cases) {
    const Client client(port);
    client.send(request + "GET /next HTTP/1.1\r\n\r\n");
    EXPECT_THAT(client.rest(), EndsWith(fmt::format("Connection: close\r\n\r\n{}[closed]", answer)));
  }
}

TEST_F(Http, CountsOnlyWhatAFilterKeeps) {
  EXPECT_TRUE(Client(start(), "POST /letters", "a" + std::string(200 << 10, ' ') + "b").receives("<ab>"));
}

TEST_F(Http, AsksForABodyThatIsHeldBack) {
  const Client client(start());
  client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  ASSERT_TRUE(client.receives("HTTP/1.1 100 Continue\r\n\r\n"));
  client.send("go");
  EXPECT_TRUE(client.receives("<go>"));
}

TEST_F(Http, ClosesTheLongestIdleForANewConnection) {
  limits.connections = 3;
  const uint16_t port = start();
  const Client first(port), second(port), third(port);
  for (const Client* client : {&third, &first}) {
    client->send("GET / HTTP/1.1\r\n\r\n");
    ASSERT_TRUE(client->receives("</ >"));
  }
  EXPECT_TRUE(answers());
  EXPECT_EQ(second.rest(), "[closed]");
  first.send("GET /again HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(first.receives("</again >"));
}

TEST_F(Http, TakesBuffersFromUnfinishedHeads) {
  limits.buffers = KiB(32);
  const uint16_t port = start();
  std::list<Client> stalled;
  for (int i = 0; i < 10; ++i) stalled.emplace_back(port).send("GET / HTTP/1.1\r\nLong: " + std::string(10000, 'x'));
  EXPECT_TRUE(answers());
  EXPECT_THAT(stalled.front().rest(), EndsWith("no room[closed]"));
}

TEST_F(Http, SparesANewRequestOnAnOldConnection) {
  limits.buffers = KiB(32);
  const uint16_t port = start();
  const Client kept(port), stalled(port);
  const std::string head = "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\nLong: ";
  for (const Client* client : {&stalled, &kept}) {
    client->send(head + std::string(client == &kept ? 15000 : 20000, 'x') + "\r\n\r\n");
    ASSERT_TRUE(client->receives("100 Continue"));
  }
  kept.send("go");
  EXPECT_TRUE(kept.receives("<go>"));
  EXPECT_THAT(stalled.rest(), EndsWith("no room[closed]"));
}

TEST_F(Http, TakesBodyRoomFromStalledSenders) {
  const uint16_t port = start();
  const std::string body(limits.body.count(), 'x');
  std::list<Client> stalled;
  for (int i = 0; i < 6; ++i) stalled.emplace_back(port).send(post_head(body.size()) + body.substr(1));
  EXPECT_TRUE(answers());
  EXPECT_TRUE(Client(port, "POST /", body).receives("x>"));
  EXPECT_THAT(stalled.front().rest(), EndsWith("no room[closed]"));
}

TEST_F(Http, LeavesASlowClientAloneWhileNobodyNeedsWhatItHolds) {
  const uint16_t port = start();
  const Client sender(port), reader(port, "POST /endless");
  sender.send(post_head(50001) + std::string(50000, 'x'));
  std::this_thread::sleep_for(400ms);
  sender.send("y");
  EXPECT_TRUE(sender.receives("xy>"));
  while (!server->drop_slowest_reader()) std::this_thread::sleep_for(10ms);
  EXPECT_THAT(reader.rest(), EndsWith("x[reset]"));
}

TEST_F(Http, TakesThreadsFromStalledReaders) {
  const uint16_t port = start();
  std::list<Client> stalled;
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(stalled.emplace_back(port, "POST /endless").receives(" 200 "));
  EXPECT_TRUE(answers());
}

TEST_F(Http, EndsEveryKindOfSilence) {
  limits.silence = 500ms;
  limits.responders = 1;
  limits.tolerated_lag = 1h;
  const uint16_t port = start();
  const Client idle(port), sender(port), reader(port, "POST /endless");
  sender.send(post_head(2) + "x");
  EXPECT_EQ(idle.rest(), "[closed]");
  EXPECT_THAT(sender.rest(), EndsWith("too slow[closed]"));
  EXPECT_TRUE(answers());
}

TEST_F(Http, ResetsAResponseThatThrows) {
  EXPECT_THAT(Client(start(), "POST /throw").rest(), EndsWith("[reset]"));
  EXPECT_TRUE(answers());
}

TEST_F(Http, FinishesWithoutWaitingForIdleClientsOrPastTheEnd) {
  const Client idle(start());
  ASSERT_TRUE(answers());
  server->finish(std::chrono::steady_clock::now() + 1h);

  const Client reader(start(), "POST /endless");
  ASSERT_TRUE(reader.receives(" 200 "));
  server->finish(std::chrono::steady_clock::now() + 10ms);
  server.reset();
  EXPECT_THAT(reader.rest(), EndsWith("[reset]"));
}

}  // namespace
}  // namespace plimsoll::server
