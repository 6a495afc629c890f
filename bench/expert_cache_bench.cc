// expert_cache_bench TRACE...: the expert cache's hit rates on recorded routing, beside LRU's and the best possible.
// Each line of a trace is a token, and ends with a JSON list that has a list of experts for each layer.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "support/routing_replay.h"

namespace plimsoll {
namespace {

// Empty if the file is no trace.
Trace read_trace(const char* path) {
  Trace trace;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find("[["), last = line.find("]]", first);
    if (last == std::string::npos) return {};
    const auto layers = nlohmann::json::parse(line.substr(first, last + 2 - first), nullptr, false);
    if (layers.is_discarded()) return {};
    trace.emplace_back();
    for (const auto& layer : layers) {
      const auto is_expert = [](const nlohmann::json& value) { return value.is_number_unsigned(); };
      if (!layer.is_array() || layer.empty() || !std::all_of(layer.begin(), layer.end(), is_expert)) return {};
      trace.back().push_back(layer.get<Choice>());
      if (trace.back().back().size() != trace[0][0].size()) return {};
    }
    if (trace.back().size() != trace[0].size()) return {};
  }
  return trace;
}

void report(const char* name, const Trace& trace) {
  uint32_t experts = 0;
  for (const auto& token : trace) {
    for (const Choice& choice : token) experts = std::max(experts, std::ranges::max(choice) + 1);
  }
  for (const double share : {0.06, 0.125, 0.25, 0.5}) {
    const auto slots = static_cast<size_t>(share * experts * static_cast<double>(trace[0].size()));
    if (slots < trace[0][0].size()) continue;
    std::printf("%s, %.1f%% cached: LRU %.1f, Plimsoll %.1f, clairvoyant %.1f\n", name, 100 * share,
                reference_hit_percent(trace, experts, slots, false), our_hit_percent(trace, experts, slots),
                reference_hit_percent(trace, experts, slots, true));
  }
}

}  // namespace
}  // namespace plimsoll

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: expert_cache_bench TRACE...\n", stderr);
    return 2;
  }
  for (const char* path : std::span(argv + 1, argv + argc)) {
    const plimsoll::Trace trace = plimsoll::read_trace(path);
    if (trace.empty()) {
      std::fprintf(stderr, "%s is no trace: each line must end with a list of experts for each layer\n", path);
      return 1;
    }
    plimsoll::report(path, trace);
  }
}
