// A model as its headers describe it. Opening one reads no weights. Copies are cheap and safe to share between threads.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"
#include "plimsoll/result.h"
#include "plimsoll/sampling.h"

namespace plimsoll {

struct OpenOptions {
  std::optional<std::string> chat_template;  // a Jinja file, to use in place of the model's own template
};

// Which special tokens a text may yield by spelling them.
enum class Markup : uint8_t {
  kNone,
  kTags,  // those that have text of their own, such as <think>
  kAll,   // control tokens too; never for text from someone else
};

// Between text and tokens.
class Vocabulary {
 public:
  struct Parts;

  // Needs no weights, so it also opens a vocabulary-only GGUF.
  static Result<Vocabulary> open(const std::string& path, const OpenOptions& options = {});
  explicit Vocabulary(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  // With no BOS. Unless `markup` is kAll, it yields no control token, whatever it spells.
  Result<std::vector<Token>> tokenize(std::string_view text, Markup markup = Markup::kTags) const;
  // The same, after a BOS if the model expects one.
  Result<std::vector<Token>> raw_prompt(std::string_view text) const;
  // A prompt that the caller wrote whole: what spells a control token is that token. It starts with one BOS if the
  // model expects one. Never give it text from someone else.
  Result<std::vector<Token>> templated_prompt(std::string_view text) const;
  // The messages in the model's chat template, up to the opening of the assistant's turn. The reply to it is
  // plain text; prepare_chat() also tells reasoning and calls from the answer.
  Result<std::vector<Token>> chat_prompt(std::span<const Message> messages) const;
  // kBadUsage unless the model has tokens for it.
  Result<std::vector<Token>> infill_prompt(const Infill& infill) const;
  // The text between the tokens that an embedding model expects around it. Its end is cut if they come to more than
  // `truncate_to`.
  Result<std::vector<Token>> embedding_input(std::string_view text, std::optional<uint32_t> truncate_to = {}) const;
  // The bytes that a token adds to a text, which need not be whole characters.
  std::string_view piece(Token token) const;
  // How a token is written in a template, such as "<|im_end|>".
  std::string spelling(Token token) const;
  std::optional<Token> bos() const;
  // Whether a text's first token gets a leading space, which is no part of the text.
  bool adds_space_prefix() const;
  // Why it cannot chat: kBadUsage without a template, kBadModel with a broken one.
  Status check_chat_template() const;

  const Parts& parts() const { return *parts_; }  // for Plimsoll's own layers

 private:
  std::shared_ptr<const Parts> parts_;
};

// For people who choose between models.
struct ModelDetails {
  std::string family;
  std::string format;       // "gguf", "safetensors" or "colibri"
  std::string weight_type;  // the one that takes the most bytes
  uint64_t parameters = 0;
  Bytes weights;
  uint32_t layers = 0, width = 0, context = 0;
  uint32_t experts = 0, experts_used = 0;  // in a layer
  bool embeds = false, chats = false, calls_tools = false, thinks = false, infills = false;
};

class Model {
 public:
  struct Parts;

  // A GGUF file (any part of a split one) or a safetensors folder.
  static Result<Model> open(const std::string& path, const OpenOptions& options = {});
  explicit Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::string_view family() const;
  uint32_t vocabulary_size() const;
  uint32_t embedding_size() const;  // 0 unless it is an embedding model, which writes no text
  ModelDetails details() const;
  const Vocabulary& vocabulary() const;
  // False if its headers were read from the hub. It can then be planned, but not loaded.
  bool is_local() const;
  // The model's own recommendation.
  Sampling default_sampling() const;
  // An error once any of its files has been written to since it was opened.
  Status check_unchanged() const;

  const Parts& parts() const { return *parts_; }  // for Plimsoll's own layers

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace plimsoll
