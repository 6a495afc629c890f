#include "cluster/mpi_cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "cli/terminal.h"

namespace plimsoll::cluster {

Status MpiCluster::connect(uint32_t ranks) {
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    TRY_ASSIGN(Channel channel, Channel::open(static_cast<int>(rank)));
    links_.push_back({{std::move(channel), fmt::format("rank {}", rank)}});
  }
  return {};
}

Status MpiCluster::start() {
  TRY_ASSIGN(thread_, Thread::start({"to talk to the other ranks", kStack, true}, [this] { carry(); }));
  return {};
}

void MpiCluster::stop() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  asked_.notify_one();
  thread_.join();
}

bool MpiCluster::dismiss() {
  stop();
  const auto stalled = std::ranges::find(links_, Phase::kStalled, &Link::phase);
  if (stalled != links_.end()) {
    cli::warn(fmt::format("mpirun may wait for {}, which has stalled; Ctrl-C ends that", stalled->name));
    return false;
  }
  bool is_whole = true;
  for (size_t rank = 1; rank < links_.size(); ++rank) is_whole &= links_[rank].channel.send({}).ok();
  return is_whole;
}

void MpiCluster::ask(uint32_t rank, std::span<const std::byte> request, std::span<std::byte> reply,
                     double most_seconds) {
  const std::lock_guard lock(mutex_);
  Link& link = links_[rank];
  link.phase = Phase::kAsked;
  link.request = request;
  link.reply = reply;
  link.seconds_left = most_seconds;
  asked_.notify_one();
}

bool MpiCluster::await(uint32_t rank) {
  Link& link = links_[rank];
  std::unique_lock lock(mutex_);
  answered_.wait(lock, [&] { return !link.is_busy(); });
  link.is_lost = link.phase != Phase::kIdle;
  if (!link.is_lost) return true;
  cli::warn(fmt::format("{} has {}, so the others take over its share", link.name,
                        link.phase == Phase::kStalled ? "stopped answering" : "failed"));
  return false;
}

void MpiCluster::advance(Link& link, double seconds) {
  using State = Channel::State;
  if (link.phase == Phase::kAsked) {
    link.channel.start_sending(link.request);
    link.phase = Phase::kSending;
  }
  if (link.phase == Phase::kSending && link.channel.poll() == State::kDone) {
    link.channel.start_receiving(link.reply);
    link.phase = Phase::kReceiving;
  }
  const State state = link.channel.poll();
  if (state == State::kFailed) {
    link.phase = Phase::kFailed;
  } else if (state == State::kDone && link.phase == Phase::kReceiving) {
    link.phase = link.channel.passed() == link.reply.size() ? Phase::kIdle : Phase::kFailed;
  } else if ((link.seconds_left -= seconds) < 0) {
    link.phase = Phase::kStalled;
  }
}

void MpiCluster::carry() {
  // A longer gap means that this process was suspended, which is no fault of a worker's.
  constexpr double kLongestTurn = 0.25;
  std::unique_lock lock(mutex_);
  for (Stopwatch turn; !stops_;) {
    if (std::ranges::none_of(links_, &Link::is_busy)) {
      asked_.wait(lock);
      turn = {};
    }
    const double seconds = std::min(std::exchange(turn, {}).seconds(), kLongestTurn);
    std::optional<double> quiet;
    for (Link& link : links_) {
      if (!link.is_busy()) continue;
      advance(link, seconds);
      link.is_busy() ? void(quiet = std::min(quiet.value_or(INFINITY), link.channel.quiet_seconds()))
                     : answered_.notify_one();
    }
    if (!quiet) continue;
    lock.unlock();
    nap_after(*quiet);
    lock.lock();
  }
}

}  // namespace plimsoll::cluster
