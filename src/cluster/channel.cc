#include "cluster/channel.h"

#include <algorithm>
#include <thread>

#include "base/errors.h"

namespace plimsoll::cluster {

Result<Channel> Channel::open(int rank) {
  TRY_ASSIGN(Mapping piece, Mapping::create(kPiece));
  return Channel(rank, std::move(piece));
}

void Channel::start_sending(std::span<const std::byte> message) {
  outgoing_ = message;
  sends_ = true;
  passed_ = 0;
  start_piece();
}

void Channel::start_receiving(std::span<std::byte> room) {
  room_ = room;
  sends_ = false;
  passed_ = 0;
  start_piece();
}

void Channel::start_piece() {
  if (state_ == State::kFailed) return;
  piece_bytes_ = sends_ ? std::min<size_t>(kPiece.count(), outgoing_.size() - passed_) : kPiece.count();
  if (sends_) std::ranges::copy(outgoing_.subspan(passed_, piece_bytes_), piece_.data());
  const auto count = static_cast<int>(piece_bytes_);
  const int result = sends_ ? MPI_Isend(piece_.data(), count, MPI_BYTE, rank_, 0, MPI_COMM_WORLD, &request_)
                            : MPI_Irecv(piece_.data(), count, MPI_BYTE, rank_, 0, MPI_COMM_WORLD, &request_);
  state_ = result == MPI_SUCCESS ? State::kBusy : State::kFailed;
  since_progress_ = {};
}

Channel::State Channel::poll() {
  // One call makes one round of progress, and a message that has come may take a few.
  constexpr int kTries = 16;
  for (int tries = 0; state_ == State::kBusy && tries < kTries; ++tries) {
    int is_done = 0, count = 0;
    MPI_Status facts{};
    if (MPI_Test(&request_, &is_done, &facts) != MPI_SUCCESS) return state_ = State::kFailed;
    if (is_done == 0) continue;
    if (!sends_) {
      MPI_Get_count(&facts, MPI_BYTE, &count);
      piece_bytes_ = static_cast<size_t>(count);
      if (piece_bytes_ > room_.size() - passed_) return state_ = State::kFailed;
      std::copy_n(piece_.data(), piece_bytes_, room_.data() + passed_);
    }
    passed_ += piece_bytes_;
    state_ = State::kDone;
    if (piece_bytes_ == kPiece.count()) start_piece();
  }
  return state_;
}

Status Channel::wait() {
  while (poll() == State::kBusy) nap_after(quiet_seconds());
  if (state_ == State::kDone) return {};
  return rank_ == 0 ? cancelled() : failed("it has ended; see its messages");
}

Status Channel::send(std::span<const std::byte> message) {
  start_sending(message);
  return wait();
}

Result<size_t> Channel::receive(std::span<std::byte> room) {
  start_receiving(room);
  TRY(wait());
  return passed_;
}

Result<std::string> Channel::receive_text() {
  std::string text(kPiece.count(), '\0');
  TRY_ASSIGN(const size_t size, receive(std::as_writable_bytes(std::span(text))));
  return text.substr(0, size);
}

void nap_after(double quiet_seconds) {
  constexpr double kShare = 1.0 / 64, kShortest = 10e-6, kLongest = 0.02;
  std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(quiet_seconds * kShare, kShortest, kLongest)));
}

}  // namespace plimsoll::cluster
