#include "compute/ranks/root_device.h"

#include <algorithm>
#include <cmath>

#include "base/profile.h"

namespace plimsoll {
namespace {

constexpr double kShareOfPeak = 0.5;   // that the kernels reach on many rows
constexpr double kAboutAsSoon = 0.25;  // of a read
// A rank is lost after this long, and this many times what its work should take.
constexpr double kLeastPatienceSeconds = 10, kPatience = 10;

}  // namespace

Bytes RootDevice::bytes_for(const Exchange& exchange, uint32_t ranks) {
  return Mapping::cost(exchange.room_for(ranks));
}

Bytes RootDevice::heap_bytes(const Exchange& exchange, uint32_t ranks) {
  return Bytes(sizeof(Rank) + exchange.held_bytes()) * ranks +
         Bytes(sizeof(Share) + sizeof(ExpertDemand)) * exchange.widest_layer() +
         Bytes(sizeof(uint32_t)) * exchange.most_routes();
}

RootDevice::RootDevice(Cluster& cluster, uint32_t ranks, const ExpertSet& set, const ResidentWeights& weights,
                       DenseCache& dense, ExpertCache& experts, DiskDispatcher& disk, ThreadPool& pool)
    : CpuDevice(weights, dense, experts, disk, pool),
      cluster_(cluster),
      exchange_(set),
      trunk_layers_(set.trunk_layers),
      ranks_(ranks, {std::vector<std::byte>(exchange_.held_bytes())}) {
  shares_.reserve(exchange_.widest_layer());
  own_demands_.reserve(exchange_.widest_layer());
  sent_rows_.reserve(exchange_.most_routes());
}

Status RootDevice::allocate() {
  TRY_ASSIGN(buffer_, Mapping::create(bytes_for(exchange_, static_cast<uint32_t>(ranks_.size()))));
  return {};
}

bool RootDevice::has_workers() const {
  for (uint32_t rank = 1; rank < ranks_.size(); ++rank) {
    if (!cluster_.is_lost(rank)) return true;
  }
  return false;
}

bool RootDevice::holds(uint32_t rank, uint32_t expert) const {
  return rank == 0 ? cache_.holds(routed_sublayer_, expert)
                   : exchange_.holds(ranks_[rank].held, routed_sublayer_, expert);
}

void RootDevice::note_demands(uint32_t sublayer, const Experts& experts, std::span<const ExpertDemand> demands) {
  routed_sublayer_ = sublayer;
  is_shared_ = false;
  if (sublayer >= trunk_layers_ || !has_workers()) return;
  shares_.assign(experts.count(), {});
  for (const ExpertDemand& demand : demands) shares_[demand.expert].weight = demand.weight;
  plan_round(experts, 0);
  is_shared_ = ranks_.front().routes < round_end_;
}

bool RootDevice::is_elsewhere(uint32_t sublayer, uint32_t expert) const {
  return is_shared_ && sublayer == routed_sublayer_ && (shares_[expert].routes == 0 || shares_[expert].rank != 0);
}

void RootDevice::plan_round(const Experts& experts, uint32_t first_slot) {
  const RouteTable& routes = scratch_.routes;
  round_end_ = std::min(first_slot + exchange_.most_routes(), routes.first_slot(experts.count()));
  sending_ = 0;
  for (Rank& rank : ranks_) rank.reading = rank.computing = rank.routes = 0;
  // Those that somebody holds come first, and the reads then fill the gaps.
  for (const bool wants_held : {true, false}) {
    for (uint32_t expert = 0; expert < experts.count(); ++expert) {
      Share& share = shares_[expert];
      share.first_slot = std::clamp(routes.first_slot(expert), first_slot, round_end_);
      share.routes = std::clamp(routes.first_slot(expert + 1), first_slot, round_end_) - share.first_slot;
      bool is_held = false;
      for (uint32_t rank = 0; rank < ranks_.size() && share.routes > 0; ++rank) is_held |= holds(rank, expert);
      if (share.routes > 0 && is_held == wants_held) assign(experts.weights[expert], expert);
    }
  }
  std::byte* next = buffer_.data();
  for (Rank& rank : ranks_) {
    rank.rows = next + exchange_.most_bytes_before_rows();
    next = rank.rows + std::exchange(rank.routes, 0) * exchange_.row_bytes();
  }
  for (Share& share : shares_) {
    Rank& rank = ranks_[share.rank];
    share.results = HostRows{reinterpret_cast<float*>(rank.rows), exchange_.width()}.from(rank.routes);
    rank.routes += share.routes;
  }
}

void RootDevice::assign(const StoredMlp& stored, uint32_t expert) {
  struct Cost {
    double reading = 0, computing = 0, sending = 0, done = INFINITY;
  };
  Share& share = shares_[expert];
  const auto bytes = static_cast<double>((stored.gate.size() + stored.up.size() + stored.down.size()).count());
  const double products = 3.0 * stored.down.rows * stored.down.columns * share.routes;
  const double most_turnover = std::ranges::max_element(ranks_, {}, &Rank::turnover)->turnover;
  Cost best;
  share.rank = 0;
  for (uint32_t index = 0; index < ranks_.size(); ++index) {
    if (index > 0 && cluster_.is_lost(index)) continue;
    const auto& [machine, link_bytes, round_trip, memory] = cluster_.facts(index);
    Cost cost{holds(index, expert) ? 0 : bytes / machine.disk_bytes,
              std::max(bytes / machine.weight_bytes, products / (kShareOfPeak * machine.int8_products)),
              index == 0 ? 0 : 2.0 * static_cast<double>(share.routes * exchange_.row_bytes()) / link_bytes};
    // Reads and arithmetic overlap. One that is held waits for no read, and moving it would only add one.
    const Rank& rank = ranks_[index];
    cost.done = std::max(cost.reading > 0 ? rank.reading + cost.reading : 0, rank.computing) + cost.computing;
    if (index > 0) cost.done += sending_ + cost.sending + round_trip;
    if (most_turnover > 0) cost.done += kAboutAsSoon * cost.reading * rank.turnover / most_turnover;
    if (cost.done >= best.done) continue;
    best = cost;
    share.rank = index;
  }
  Rank& chosen = ranks_[share.rank];
  chosen.routes += share.routes;
  chosen.reading += best.reading;
  chosen.computing += best.computing;
  sending_ += best.sending;
  const Bytes cache = share.rank == 0 ? cache_.bytes() : cluster_.facts(share.rank).expert_cache;
  if (best.reading > 0) chosen.turnover += bytes / std::max(static_cast<double>(cache.count()), bytes);
}

void RootDevice::demand_own() {
  own_demands_.clear();
  for (uint32_t expert = 0; expert < shares_.size(); ++expert) {
    if (!is_elsewhere(routed_sublayer_, expert)) own_demands_.push_back({expert, shares_[expert].weight});
  }
  cache_.demand(routed_sublayer_, own_demands_);
}

// A row is sent once, however many of the rank's experts it chose. The results come back in the rows' place.
void RootDevice::ask(uint32_t index, const HostRows& input, uint32_t columns) {
  const Rank& rank = ranks_[index];
  const auto for_shares = [&](FunctionRef<void(uint32_t, const Share&, std::span<const uint32_t>)> work) {
    for (uint32_t expert = 0; expert < shares_.size(); ++expert) {
      const Share& share = shares_[expert];
      if (share.routes > 0 && share.rank == index)
        work(expert, share, {scratch_.routes.rows_from(share.first_slot), share.routes});
    }
  };
  RequestHead head{.sublayer = routed_sublayer_, .step_tokens = rows_, .routes = rank.routes};
  sent_rows_.clear();
  for_shares([&](uint32_t, const Share&, std::span<const uint32_t> rows) {
    ++head.experts;
    sent_rows_.insert(sent_rows_.end(), rows.begin(), rows.end());
  });
  std::ranges::sort(sent_rows_);
  sent_rows_.erase(std::ranges::unique(sent_rows_).begin(), sent_rows_.end());
  head.rows = static_cast<uint32_t>(sent_rows_.size());

  std::byte* const request = rank.rows - head.bytes_before_rows();
  *reinterpret_cast<RequestHead*>(request) = head;
  auto* asked = reinterpret_cast<AskedExpert*>(request + sizeof head);
  auto* picks = reinterpret_cast<uint32_t*>(asked + head.experts);
  for_shares([&](uint32_t expert, const Share& share, std::span<const uint32_t> rows) {
    *asked++ = {{expert, share.weight}, share.routes};
    for (const uint32_t row : rows)
      *picks++ = static_cast<uint32_t>(std::ranges::lower_bound(sent_rows_, row) - sent_rows_.begin());
  });
  const HostRows sent{reinterpret_cast<float*>(rank.rows), exchange_.width()};
  for (uint32_t i = 0; i < head.rows; ++i) std::copy_n(input[sent_rows_[i]], columns, sent[i]);
  cluster_.ask(index, {request, rank.rows + head.rows * exchange_.row_bytes()},
               {rank.rows - exchange_.held_bytes(), rank.rows + head.routes * exchange_.row_bytes()},
               kLeastPatienceSeconds + kPatience * (rank.reading + rank.computing + sending_));
}

Result<bool> RootDevice::run_round(const Experts& experts, const DeviceFloats& input,
                                   const Activations& rounded_input) {
  for (uint32_t rank = 1; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].routes > 0) ask(rank, host(input), input.size);
  }
  disk_.poll();
  const Status own = run_demanded(experts, rounded_input, [&](const ReadyExpert& ready) {
    const Share& share = shares_[ready.expert];
    return ExpertWork{ready, {scratch_.routes.rows_from(share.first_slot), share.routes}, share.results};
  });
  bool is_whole = true;
  for (uint32_t index = 1; index < ranks_.size(); ++index) {
    Rank& rank = ranks_[index];
    if (rank.routes == 0) continue;
    const bool answered = cluster_.await(index);
    if (answered) std::copy(rank.rows - exchange_.held_bytes(), rank.rows, rank.held.begin());
    is_whole &= answered;
  }
  TRY(own);
  return is_whole;
}

void RootDevice::add_round(const Experts& experts, const HostRows& total) {
  const RouteTable& routes = scratch_.routes;
  pool_.for_each(rows_, [&](uint32_t row) {
    for (const Route& route : std::span(routes.routes_of(row, experts), experts.used)) {
      if (route.expert == experts.count()) continue;
      const Share& share = shares_[route.expert];
      const uint32_t within = routes.slot_of(route) - share.first_slot;
      if (within < share.routes) add_result(experts, route, share.results[within], total[row]);
    }
  });
}

Status RootDevice::run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) {
  if (!is_shared_) return CpuDevice::run_experts(experts, input, total);
  const Profile::Scope computing(Activity::kExperts);
  const Activations rounded_input =
      rounded(input, {experts.weights.front().gate.type, experts.weights.front().up.type});
  for (uint32_t first = 0;;) {
    // A round in which a rank is lost is planned again without it.
    TRY_ASSIGN(const bool is_whole, run_round(experts, input, rounded_input));
    if (is_whole) {
      add_round(experts, host(total));
      first = round_end_;
    }
    if (first == scratch_.routes.first_slot(experts.count())) return {};
    if (rows_ > shape_.rows && !(*goes_on_)()) return cancelled();
    plan_round(experts, first);
    demand_own();
  }
}

}  // namespace plimsoll
