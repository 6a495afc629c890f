#pragma once

#include "compute/cpu/cpu_device.h"
#include "compute/ranks/exchange.h"
#include "plimsoll/cluster.h"

namespace plimsoll {

// Rank 0's device, which shares the trunk's routed experts with the other ranks.
//
// No expert has a fixed home, since every rank has all the files. Each goes where it would be done soonest, given what
// the ranks hold and how fast their disks, cores and links are. So the disks share the reads evenly. Where two are
// about as soon, a read goes to the cache that has turned over least, and so to the one with more memory. A step with
// more routes than the buffer has room for takes them in rounds.
class RootDevice final : public CpuDevice {
 public:
  static Bytes bytes_for(const Exchange& exchange, uint32_t ranks);
  static Bytes heap_bytes(const Exchange& exchange, uint32_t ranks);

  RootDevice(Cluster& cluster, uint32_t ranks, const ExpertSet& set, const ResidentWeights& weights, DenseCache& dense,
             ExpertCache& experts, DiskDispatcher& disk, ThreadPool& pool);

  Status allocate();

  Status run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) override;
  bool wants_foresight(uint32_t sublayer) override { return !has_workers() && CpuDevice::wants_foresight(sublayer); }

 private:
  // An expert's routes in this round.
  struct Share {
    uint32_t first_slot = 0, routes = 0;
    uint32_t rank = 0;
    float weight = 0;  // of its demand
    HostRows results;
  };

  struct Rank {
    std::vector<std::byte> held;  // as of its last reply
    double turnover = 0;          // how often its reads would have filled its cache
    // In this round.
    uint32_t routes = 0;
    double reading = 0, computing = 0;  // seconds
    std::byte* rows = nullptr;          // a message's other bytes lie before them
  };

  void note_demands(uint32_t sublayer, const Experts& experts, std::span<const ExpertDemand> demands) override;
  bool is_elsewhere(uint32_t sublayer, uint32_t expert) const override;
  bool reads_ahead() const override { return !is_shared_; }

  bool has_workers() const;
  bool holds(uint32_t rank, uint32_t expert) const;
  void plan_round(const Experts& experts, uint32_t first_slot);
  void assign(const StoredMlp& stored, uint32_t expert);
  void demand_own();
  void ask(uint32_t rank, const HostRows& input, uint32_t columns);
  // False if a rank was lost.
  Result<bool> run_round(const Experts& experts, const DeviceFloats& input, const Activations& rounded_input);
  void add_round(const Experts& experts, const HostRows& total);

  Cluster& cluster_;
  Exchange exchange_;
  uint32_t trunk_layers_;
  Mapping buffer_;
  std::vector<Rank> ranks_;
  std::vector<Share> shares_;  // by expert
  std::vector<ExpertDemand> own_demands_;
  std::vector<uint32_t> sent_rows_;
  uint32_t routed_sublayer_ = 0, round_end_ = 0;
  double sending_ = 0;  // seconds in this round, as every message passes rank 0's link
  bool is_shared_ = false;
};

}  // namespace plimsoll
