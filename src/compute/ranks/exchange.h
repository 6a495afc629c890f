// The messages between rank 0 and a worker. The reply to a request is a bit for each expert that the worker now holds,
// padding, and an unweighted result for each route.
#pragma once

#include "compute/ranks/request.h"

namespace plimsoll {

// The sizes that follow from the trunk's experts, and so are the same on every rank.
class Exchange {
 public:
  explicit Exchange(const ExpertSet& set);

  uint32_t width() const { return width_; }  // of a row, in floats
  size_t row_bytes() const { return width_ * sizeof(float); }
  uint32_t most_routes() const { return most_routes_; }  // of all ranks at once
  uint32_t widest_layer() const { return widest_layer_; }
  RequestLimits limits() const { return {counts_, width_, most_routes_}; }
  size_t held_bytes() const { return round_up(divide_up(size_t{experts_}, 8), 64); }
  size_t most_bytes_before_rows() const;
  // For this many messages with most_routes() between them.
  Bytes room_for(uint32_t messages) const {
    return Bytes(most_bytes_before_rows()) * messages + Bytes(row_bytes()) * most_routes_;
  }

  bool holds(std::span<const std::byte> held, uint32_t sublayer, uint32_t expert) const;
  void write_held(const ExpertCache& cache, std::span<std::byte> held) const;

 private:
  std::vector<uint32_t> first_bits_, counts_;  // by sublayer
  uint32_t experts_ = 0, widest_layer_ = 0, width_ = 1, most_routes_ = 0;
};

}  // namespace plimsoll
