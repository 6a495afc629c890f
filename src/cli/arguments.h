#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plimsoll/forecast.h"
#include "plimsoll/library.h"
#include "plimsoll/model.h"
#include "plimsoll/plan.h"
#include "plimsoll/reason.h"
#include "plimsoll/sampling.h"
#include "server/settings.h"

namespace plimsoll::cli {

// Each one that is left out is the model's own.
struct SamplingFlags {
  std::optional<float> temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<uint32_t> top_k;
  std::optional<uint64_t> seed;

  Sampling over(Sampling defaults) const;
};

struct OtherRank {
  std::string name;
  Plan plan;
  std::optional<RankFacts> facts;
};

struct Arguments {
  Status (*command)(const Arguments&) = nullptr;
  std::string model;       // a path or an "hf:" name; for `rm`, as it was typed
  std::string model_name;  // what it goes by
  OpenOptions opening;
  Options options;
  bool json = false;

  std::optional<std::string> prompt, prompt_file, system;
  std::optional<uint32_t> max_tokens;
  SamplingFlags sampling;
  std::vector<std::string> stop;
  bool raw = false;
  bool ignore_eos = false;
  std::optional<bool> thinking;
  std::string effort;
  std::optional<std::string> schema;  // its text
  bool quiet = false;

  std::optional<ReasonSettings> reason;
  bool fits_chunk = false;  // whether its chunk is the default, which shrinks to fit

  bool serves = false;
  server::Settings server;
  std::vector<NamedModel> served;  // unless there is just one

  std::string batch_file;
  std::optional<std::string> output;
  bool chooses_width = false;  // for `batch`, without --parallel

  uint32_t prompt_tokens = 512, decode_tokens = 64, depth = 0;
  std::optional<std::string> instruction_set;
  bool profile = false;
  bool probe = false;

  // For `plan`: a cluster to imagine, and the ranks of that or of the real one.
  std::optional<uint32_t> machines;
  double link_bits = 1e9;
  std::optional<Bytes> disk_speed;
  std::vector<OtherRank> ranks;
  std::optional<RankFacts> own_facts;
};

inline constexpr const char* kThinkingWords = "on, off, minimal, low, medium, high, xhigh or max";
// False if it is none of those.
bool set_thinking_to(std::string_view word, Arguments& arguments);

// Nothing if help or the version was asked for, and has been printed.
Result<std::optional<Arguments>> parse_arguments(int count, char** words);

}  // namespace plimsoll::cli
