#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/catalogue.h"
#include "plimsoll/bytes.h"
#include "text/marked_text.h"

namespace plimsoll {

struct TemplateHabits;

// The model's own Jinja chat template, rendered as transformers renders it. Safe to share between threads.
//
// Limits: 256 KiB of source, with 100,000 parts nested 64 deep; variables nested 128 deep; recursion 400 deep, which
// fits a 512 KiB stack; ranges of 100,000; steps that grow with `most_output` and with the square of the messages.
class ChatTemplate {
 public:
  static constexpr Bytes kMostProbeBytes = KiB(32);

  // How the model spells them; the template sees them as trusted `bos_token` and `eos_token`.
  struct SpecialTokens {
    std::string bos;
    std::string eos;
    bool needs_bos = false;  // a prompt that the template does not begin with `bos` is given one
  };

  // The template's text from GGUF metadata, chat_template.jinja or tokenizer_config.json; nothing if there is none.
  static Result<std::optional<std::string>> find_source(const Catalogue& catalogue);
  static Result<ChatTemplate> parse(std::string_view source, SpecialTokens special_tokens);
  // From a local file that the user names.
  static Result<ChatTemplate> read(const std::string& path, SpecialTokens special_tokens);

  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;
  ~ChatTemplate();

  // `variables` is an object: messages, tools, add_generation_prompt, enable_thinking and so on. Its strings are
  // untrusted, except a message's role when that is one of the usual ones. `tools` and `documents` default to null.
  // Errors: kDoesNotFit once any one string passes `most_output`, or the template's steps or heap run out; kBadUsage
  // when the template raises an exception; kBadModel when it does something meaningless.
  Result<MarkedText> render(const nlohmann::ordered_json& variables, Bytes most_output) const;
  // A string for `variables` whose first bytes are trusted. No JSON text parses to one.
  static nlohmann::ordered_json with_trusted_start(std::string_view text, size_t trusted_bytes);
  // Found by the first call, which opening a model makes.
  const TemplateHabits& habits() const;
  // The most heap that finding them takes.
  static Bytes probing_heap_bytes() { return rendering_heap_bytes(kMostProbeBytes) + kMostProbeBytes * 8; }
  // The text of a small conversation, to learn the template's ways by; empty if it refuses.
  std::string probe(const nlohmann::ordered_json& variables) const;
  // Whether it fails on null `tools` and not on an empty list, as those do that are published for tool use alone.
  bool needs_tool_list() const;

  // The names of its variables that are `wanted`, in order and each once.
  std::vector<std::string_view> names(bool (*wanted)(std::string_view)) const;
  bool has_name(std::string_view name) const;
  // Whether one of its strings is just this.
  bool has_literal(std::string_view text) const;
  // Whether one of its strings holds this.
  bool mentions(std::string_view text) const;

  // An upper bound on the heap that the parsed template holds.
  Bytes heap_bytes() const;
  // The most heap that one rendering takes, its result included: 8 times `most_output`, and 2 MiB.
  static Bytes rendering_heap_bytes(Bytes most_output);

 private:
  struct Parts;
  explicit ChatTemplate(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll
