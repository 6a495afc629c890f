// Checked reading of a model's settings, under the names of either container.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "formats/catalogue.h"

namespace plimsoll::modeling {

// What GGUF (without the family's or the layer's prefix) and a transformers checkpoint call one thing. Empty where a
// container has no such thing.
struct Name {
  std::string_view gguf;
  std::string_view checkpoint;
};

// What transformers takes for a key that config.json leaves out.
struct DefaultSetting {
  std::string_view key;
  double value;
};

// What some of a family's checkpoints call a setting, or the start of a tensor's name.
struct Spelling {
  std::string_view usual, other;
};

// Far beyond any published model, and small enough that a product of two sizes cannot overflow.
inline constexpr uint32_t kMostLayers = 1U << 10;
inline constexpr uint32_t kMostHeads = 1U << 10;
inline constexpr uint32_t kMostExpertsInAll = 1U << 18;
inline constexpr uint32_t kMostWidth = 1U << 20;
inline constexpr uint32_t kMostVocabulary = 1U << 22;
inline constexpr uint32_t kMostContext = 1U << 26;

// The first refusal is kept, and a getter that refuses returns a harmless value. So a family reads straight through,
// and describe_model() looks at status() before anything that was read is used.
class Settings {
 public:
  Settings(const Catalogue& catalogue, std::string_view gguf_family, std::span<const DefaultSetting> defaults = {},
           std::span<const Spelling> spellings = {});

  bool is_gguf() const { return catalogue_.container == Container::kGguf; }
  std::string_view pick(Name name) const { return is_gguf() ? name.gguf : name.checkpoint; }
  std::string key(Name name) const;
  bool has(Name name) const;
  // The keys inside an object of config.json, without its name.
  std::vector<std::string_view> members(std::string_view object) const;

  // From 1 to `most`. With a fallback of 0, the file may say 0 too.
  uint32_t count(Name name, uint32_t most);
  uint32_t count_or(Name name, uint32_t most, uint32_t fallback);
  // One count for all layers, or a list with each layer's.
  uint32_t count_of_layer(Name name, uint32_t layer, uint32_t most);
  // The same for a number that is not negative; 0 where there is none.
  float limit_of_layer(Name name, uint32_t layer);
  uint32_t multiple(Name name, uint32_t step, uint32_t most);
  // Positive, and finite as a float. GGUF writes 0 for "not set".
  double positive(Name name);
  double positive_or(Name name, double fallback);
  bool flag_or(Name name, bool fallback);
  std::string_view text_or(Name name, std::string_view fallback);
  // Empty if absent.
  std::vector<double> numbers(Name name);
  StringList strings(Name name);

  // Refuses a setting that is there with another value than `neutral`, which is all that the forward pass does.
  void require_neutral(Name name, double neutral, std::string_view feature);

  template <class... Args>
  void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
    keep(format_error(ErrorKind::kBadModel, format.str, fmt::make_format_args(arguments...)));
  }
  // Refuses with an error that does not name the model yet.
  void keep(const Error& error);
  const Status& status() const { return status_; }

 private:
  void require(Name name);
  // The file's, or else the defaults.
  const Metadata& holder(Name name) const;

  const Catalogue& catalogue_;
  // The family's name in a GGUF. In a multimodal config.json, the text model's object, which the outer keys stand
  // behind.
  std::string prefix_;
  Metadata defaults_;
  std::span<const Spelling> spellings_;
  Status status_;
};

// Text from a model file, short and plain enough for a message.
std::string printable(std::string_view text);

}  // namespace plimsoll::modeling
