// Messages of any length between two ranks.
#pragma once

#include <mpi.h>

#include <span>
#include <string>

#include "base/mapping.h"
#include "base/stopwatch.h"

namespace plimsoll::cluster {

// One message at a time, either way. It passes in pieces through a buffer of the channel's own, since MPI cannot take
// back a buffer from a rank that has stalled. A piece that is not full ends the message.
class Channel {
 public:
  static constexpr Bytes kPiece = KiB(512);
  enum class State : uint8_t { kBusy, kDone, kFailed };

  static Result<Channel> open(int rank);

  void start_sending(std::span<const std::byte> message);
  void start_receiving(std::span<std::byte> room);
  State poll();
  size_t passed() const { return passed_; }
  double quiet_seconds() const { return since_progress_.seconds(); }

  // These wait, and fail only if the other rank has ended. Rank 0's end cancels a worker.
  Status send(std::span<const std::byte> message);
  Result<size_t> receive(std::span<std::byte> room);
  Status send_text(std::string_view text) { return send(std::as_bytes(std::span(text))); }
  Result<std::string> receive_text();

 private:
  Channel(int rank, Mapping piece) : rank_(rank), piece_(std::move(piece)) {}
  void start_piece();
  Status wait();

  int rank_;
  Mapping piece_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::span<const std::byte> outgoing_;
  std::span<std::byte> room_;
  bool sends_ = false;
  size_t passed_ = 0, piece_bytes_ = 0;
  State state_ = State::kDone;
  Stopwatch since_progress_;
};

// MPI's own waits spin. A nap is a small share of the wait so far, so it adds little, and an idle rank all but sleeps.
void nap_after(double quiet_seconds);

}  // namespace plimsoll::cluster
