#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/thread.h"
#include "cluster/channel.h"
#include "plimsoll/cluster.h"

namespace plimsoll::cluster {

// MPI moves a message only while it is called, and the engine's thread is computing then. So a thread of its own does
// that, and sleeps when nothing is asked.
class MpiCluster final : public Cluster {
 public:
  static constexpr Bytes kStack = MiB(1);

  struct Peer {
    Channel channel;
    std::string name;
    RankFacts facts;
  };

  MpiCluster() = default;
  MpiCluster(const MpiCluster&) = delete;
  MpiCluster& operator=(const MpiCluster&) = delete;
  ~MpiCluster() override { stop(); }

  Status connect(uint32_t ranks);
  // By rank. Their channels are the caller's until start().
  Peer& peer(uint32_t rank) { return links_[rank]; }
  Status start();
  // Ends the workers. False if not all can finalize, for which the others would wait.
  bool dismiss();

  const RankFacts& facts(uint32_t rank) const override { return links_[rank].facts; }
  bool is_lost(uint32_t rank) const override { return links_[rank].is_lost; }
  void ask(uint32_t rank, std::span<const std::byte> request, std::span<std::byte> reply, double most_seconds) override;
  bool await(uint32_t rank) override;

 private:
  enum class Phase : uint8_t { kIdle, kAsked, kSending, kReceiving, kFailed, kStalled };

  struct Link : Peer {
    Phase phase = Phase::kIdle;
    std::span<const std::byte> request;
    std::span<std::byte> reply;
    double seconds_left = 0;
    bool is_lost = false;  // only for the engine's thread

    bool is_busy() const { return phase == Phase::kAsked || phase == Phase::kSending || phase == Phase::kReceiving; }
  };

  static void advance(Link& link, double seconds);
  void carry();
  void stop();

  std::vector<Link> links_;
  std::mutex mutex_;
  std::condition_variable asked_, answered_;
  bool stops_ = false;
  Thread thread_;
};

}  // namespace plimsoll::cluster
