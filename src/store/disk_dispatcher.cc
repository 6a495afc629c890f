#include "store/disk_dispatcher.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr int kTagBits = 32;  // those above name the reader

class ListReader final : public DiskDispatcher::Reader {
 public:
  ListReader(DiskDispatcher& dispatcher, std::span<const Read> reads, ReadProgress progress)
      : dispatcher_(dispatcher), reads_(reads), progress_(progress) {}

  bool done() const { return in_flight_ == 0 && (!status_.ok() || reads_.empty()); }
  const Status& status() const { return status_; }

  void start_reads() override {
    std::array<Read, kMostInFlight> pieces{};
    const size_t room = std::min<size_t>(kMostInFlight - in_flight_, dispatcher_.room());
    size_t count = 0;
    while (status_.ok() && !reads_.empty() && count < room) {
      if (rest_.size == 0) rest_ = reads_.front();
      Read& piece = pieces[count++];
      piece = take_piece(rest_);
      piece.tag = piece.needed;
      if (rest_.size == 0) reads_ = reads_.subspan(1);
    }
    in_flight_ += count;
    dispatcher_.submit(*this, std::span(pieces).first(count));
  }

  void finish_read(uint32_t bytes, const Status& status) override {
    --in_flight_;
    if (status_.ok()) status_ = status;
    if (status_.ok() && !progress_(Bytes(bytes))) status_ = cancelled();
  }

 private:
  static constexpr size_t kMostInFlight = 32;

  DiskDispatcher& dispatcher_;
  std::span<const Read> reads_;
  ReadProgress progress_;
  Read rest_{};  // of reads_.front()
  size_t in_flight_ = 0;
  Status status_;
};

}  // namespace

Read take_piece(Read& read) {
  Read piece = read;
  piece.size = std::min(MiB(2).count(), read.size);
  piece.needed = std::min(piece.size, read.needed);
  read = {read.file,
          read.offset + piece.size,
          read.size - piece.size,
          read.needed - piece.needed,
          read.destination + piece.size,
          read.tag};
  return piece;
}

DiskDispatcher::~DiskDispatcher() { CHECK(in_flight_ == 0); }

void DiskDispatcher::add(Reader& reader) {
  const auto place = std::ranges::find(readers_, nullptr);
  CHECK(place != readers_.end());
  *place = &reader;
}

void DiskDispatcher::remove(Reader& reader) { std::ranges::replace(readers_, &reader, nullptr); }

void DiskDispatcher::submit(Reader& reader, std::span<Read> reads) {
  if (reads.empty()) return;
  const auto index = static_cast<uint64_t>(std::ranges::find(readers_, &reader) - readers_.begin());
  CHECK(index < readers_.size() && reads.size() <= room());
  for (Read& read : reads) read.tag |= index << kTagBits;
  in_flight_ += static_cast<uint32_t>(reads.size());
  disk_.submit(reads);
}

void DiskDispatcher::take_finished(bool wait) {
  CHECK(!wait || in_flight_ > 0);
  const size_t finished = in_flight_ > 0 ? disk_.reap(completions_, wait) : 0;
  in_flight_ -= static_cast<uint32_t>(finished);
  for (const Completion& done : std::span(completions_).first(finished)) {
    readers_[done.tag >> kTagBits]->finish_read(static_cast<uint32_t>(done.tag), done.status);
  }
}

void DiskDispatcher::start_reads() {
  for (Reader* reader : readers_) {
    if (reader != nullptr) reader->start_reads();
  }
}

void DiskDispatcher::poll() {
  collect();
  start_reads();
}

void DiskDispatcher::wait() {
  start_reads();
  take_finished(true);
  start_reads();
}

Status DiskDispatcher::read(std::span<const Read> reads, ReadProgress progress) {
  ListReader reader(*this, reads, progress);
  add(reader);
  while (!reader.done()) wait();
  remove(reader);
  return reader.status();
}

}  // namespace plimsoll
