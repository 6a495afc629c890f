#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/errors.h"
#include "base/machine.h"
#include "base/profile.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

struct ActivityName {
  Activity activity;
  std::string_view name;
};
constexpr auto kActivities = std::to_array<ActivityName>({{Activity::kDiskWait, "disk_wait"},
                                                          {Activity::kExperts, "experts"},
                                                          {Activity::kAttention, "attention"},
                                                          {Activity::kDenseProducts, "dense_products"},
                                                          {Activity::kRest, "rest"}});

struct Timing {
  double tokens_per_second = 0;
  std::array<double, kActivities.size()> milliseconds{};  // of one token
  double serial_milliseconds = 0, barriers = 0;           // the same; waiting for the disk is not serial work

  void write(JsonWriter& json) const {
    json.object();
    for (size_t i = 0; i < kActivities.size(); ++i) json.field(kActivities[i].name, milliseconds[i]);
    json.end();
  }
};

// Feeds seeded random tokens as llama-bench does: nothing is sampled, and only each feed's last logits are computed.
class Feeder {
 public:
  Feeder(LoadedModel& loaded, uint64_t seed) : loaded_(loaded), random_(seed) {}

  Result<Timing> time(Sequence& sequence, uint32_t feeds, uint32_t tokens_per_feed) {
    if (feeds == 0 || tokens_per_feed == 0) return Timing();
    std::vector<Token> tokens(tokens_per_feed);
    const Stopwatch stopwatch;
    Profile profile;
    for (uint32_t i = 0; i < feeds; ++i) {
      for (Token& token : tokens) token = static_cast<Token>(random_() % loaded_.model.vocabulary_size());
      const Feed feed{sequence, tokens};
      TRY(loaded_.engine.evaluate({&feed, 1}));
    }
    const double count = static_cast<double>(feeds) * tokens_per_feed;
    Timing timing{count / stopwatch.seconds()};
    for (size_t i = 0; i < kActivities.size(); ++i)
      timing.milliseconds[i] = 1000 * profile.seconds(kActivities[i].activity) / count;
    const double working = stopwatch.seconds() - profile.seconds(Activity::kDiskWait);
    timing.serial_milliseconds = 1000 * std::max(0.0, working - profile.shared_seconds()) / count;
    timing.barriers = static_cast<double>(profile.barriers()) / count;
    return timing;
  }

 private:
  LoadedModel& loaded_;
  std::mt19937_64 random_;
};

void print_profile(const Timing& prefill, const Timing& decode) {
  fmt::print("\n{:<16}{:>10}{:>10}\n", "ms a token", "prefill", "decode");
  for (size_t i = 0; i < kActivities.size(); ++i) {
    fmt::print("{:<16}{:>10.2f}{:>10.2f}\n", kActivities[i].name, prefill.milliseconds[i], decode.milliseconds[i]);
  }
  fmt::print("\nOf a decoded token, {:.2f} ms are serial, and the threads meet {:.0f} times.\n",
             decode.serial_milliseconds, decode.barriers);
}

}  // namespace

Status bench_command(const Arguments& arguments) {
  if (arguments.instruction_set) {
    const Status chosen = choose_instruction_set(*arguments.instruction_set);
    if (!chosen.ok()) return bad_usage("--instruction-set: {}", chosen.error().message);
  }
  const uint64_t longest = uint64_t{arguments.depth} + std::max(arguments.prompt_tokens, arguments.decode_tokens);
  const auto guard = [&](const Model&, const Plan& plan) -> Status {
    if (longest <= plan.options.context) return {};
    return does_not_fit(
        "the benchmark needs a context of {} tokens, and the context is {}; raise --context or --memory", longest,
        plan.options.context.value_or(0));
  };
  TRY_ASSIGN(LoadedModel loaded, load(arguments, arguments.options, guard));

  Feeder feeder(loaded, arguments.sampling.seed.value_or(0));
  Sequence sequence = loaded.engine.new_sequence();
  TRY(feeder.time(sequence, 1, arguments.depth));
  TRY_ASSIGN(const Timing prefill, feeder.time(sequence, 1, arguments.prompt_tokens));
  if (!sequence.truncate(arguments.depth).ok()) {  // a stateful model cannot go back
    sequence.clear();
    TRY(feeder.time(sequence, 1, arguments.depth));
  }
  const Statistics before = loaded.engine.statistics();
  TRY_ASSIGN(const Timing decode, feeder.time(sequence, arguments.decode_tokens, 1));

  Statistics decoding = loaded.engine.statistics();
  decoding.expert_demands -= before.expert_demands;
  decoding.expert_hits -= before.expert_hits;
  const Bytes read_per_token((decoding.read - before.read).count() / std::max(arguments.decode_tokens, 1U));
  const Plan& plan = loaded.engine.plan();
  if (arguments.json) {
    print_object([&](JsonWriter& json) {
      if (arguments.profile) {
        prefill.write(json.key("prefill_ms"));
        decode.write(json.key("decode_ms"));
        json.field("decode_serial_ms", decode.serial_milliseconds).field("decode_barriers", decode.barriers);
      }
      json.field("prefill_tps", prefill.tokens_per_second)
          .field("decode_tps", decode.tokens_per_second)
          .field("expert_hit_rate", decoding.expert_hit_rate())
          .field("read_bytes_per_token", read_per_token)
          .field("planned_bytes", plan.planned)
          .field("peak_bytes", peak_resident_bytes())
          .field("method", loaded.engine.method());
    });
    return {};
  }
  fmt::print("prefill  {:.2f} tok/s ({} tokens)\n", prefill.tokens_per_second, arguments.prompt_tokens);
  fmt::print("decode   {:.2f} tok/s ({} tokens), expert hit rate {:.1f}%, {} read a token\n", decode.tokens_per_second,
             arguments.decode_tokens, 100 * decoding.expert_hit_rate(), read_per_token);
  fmt::print("memory   peak {}, planned {}, limit {}\n", peak_resident_bytes(), plan.planned, plan.limit);
  fmt::print("method   {}; {} threads\n", loaded.engine.method(), plan.options.threads.value_or(0));
  if (arguments.profile) print_profile(prefill, decode);
  return {};
}

}  // namespace plimsoll::cli
