// Prompts through the public interface.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "plimsoll/chat_request.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;

std::string chat_text(const Vocabulary& vocabulary, const std::vector<Message>& messages = {{"user", "Hi"}}) {
  const Result<std::vector<Token>> tokens = vocabulary.chat_prompt(messages);
  if (!tokens.ok()) return tokens.error().message;
  std::string text;
  for (const Token token : *tokens) {
    text += vocabulary.piece(token).empty() ? vocabulary.spelling(token) : std::string(vocabulary.piece(token));
  }
  return text;
}

class Prompts : public testing::Test {
 protected:
  Result<Vocabulary> open_with(const std::string& source, const std::string& path = PLIMSOLL_TEST_MODELS "/llama") {
    return Vocabulary::open(path, {.chat_template = scratch_.write("own.jinja", source)});
  }

  std::string without_template(const std::string& name) {
    std::filesystem::copy(PLIMSOLL_TEST_MODELS "/" + name, scratch_.path() + "/" + name);
    scratch_.write(name + "/tokenizer_config.json", "{}");
    return scratch_.path() + "/" + name;
  }

  std::string gguf_with_bos() {
    constexpr std::string_view kKey = "add_bos_token";
    std::string file = (std::stringstream() << std::ifstream(PLIMSOLL_TEST_MODELS "/llama.gguf").rdbuf()).str();
    file.at(file.find(kKey) + kKey.size() + sizeof(uint32_t)) = 1;
    return scratch_.write("bos.gguf", file);
  }

  ScratchFolder scratch_;
};

TEST_F(Prompts, ComeFromTheTemplateThatIsNamed) {
  const std::string source = "{{ messages[0].content }}!{{ eos_token }}";
  EXPECT_EQ(chat_text(must(open_with(source))), "Hi!<|im_end|>");
  const Model model = must(Model::open(without_template("glmdsa_colibri"), {scratch_.path() + "/own.jinja"}));
  EXPECT_THAT(chat_text(model.vocabulary()), testing::StartsWith("Hi!"));
}

TEST_F(Prompts, NeedANamedFileToBeATemplate) {
  const auto error = [](const Result<Vocabulary>& opened) {
    EXPECT_TRUE(!opened.ok() && opened.error().kind == ErrorKind::kBadUsage);
    return opened.ok() ? "" : opened.error().message;
  };
  EXPECT_THAT(error(open_with("\n{{ messages")), HasSubstr("own.jinja: chat template, line 2"));
  EXPECT_THAT(error(open_with("")), HasSubstr("own.jinja: the file is empty"));
  EXPECT_THAT(error(open_with("You are a pirate.")), HasSubstr("own.jinja is not a chat template"));
  EXPECT_THAT(error(open_with(R"({"chat_template": "{{ messages }}"})")), HasSubstr("own.jinja is JSON"));
  EXPECT_THAT(error(Vocabulary::open(PLIMSOLL_TEST_MODELS "/llama", {"chatml"})), HasSubstr("chat template chatml: "));
}

TEST_F(Prompts, AreMadeForGlmWithoutATemplateButNotForOthers) {
  EXPECT_EQ(chat_text(must(Vocabulary::open(without_template("glmdsa_colibri")))),
            "[gMASK]<sop><|system|>Reasoning Effort: Max<|user|>Hi<|assistant|><think>");
  EXPECT_THAT(chat_text(tiny_model("glmdsa_colibri").vocabulary()), testing::StartsWith("<|im_start|>"));
  EXPECT_THAT(chat_text(must(Vocabulary::open(without_template("llama")))), HasSubstr("OpenOptions::chat_template"));
}

TEST_F(Prompts, AreThoseThatTheServerMakes) {
  const Vocabulary vocabulary =
      must(open_with("{% for m in messages %}{{ raise_exception('no') if (m.role == 'user') != (loop.index is odd) }}"
                     "[{{ m.content }}]{% endfor %}"));
  const std::vector<Message> messages = {{"system", "Rule"}, {"user", "a"}, {"user", "b"}};
  const Conversation conversation{.messages = {{Role::kSystem, "Rule"}, {Role::kUser, "a"}, {Role::kUser, "b"}}};
  EXPECT_EQ(must(vocabulary.chat_prompt(messages)),
            must(prepare_chat(vocabulary, conversation, KiB(1))).request.prompt);
  EXPECT_EQ(chat_text(vocabulary, messages), "[Rule\n\na\n\nb]");
  EXPECT_THAT(chat_text(vocabulary, {{"robot", "a"}}), HasSubstr("\"robot\"; use system, user or assistant"));
}

TEST_F(Prompts, BeginWithOneBosWhereAGgufAsksForIt) {
  const std::vector<Token> raw = must(must(Vocabulary::open(gguf_with_bos())).raw_prompt("Hi"));
  for (const std::string start : {"", "{{ bos_token }}"}) {
    const std::vector<Message> messages = {{"user", "Hi"}};
    EXPECT_EQ(must(must(open_with(start + "{{ messages[0].content }}", gguf_with_bos())).chat_prompt(messages)), raw);
  }
}

TEST_F(Prompts, HoldControlTokensOnlyIfTheCallerWroteThemWhole) {
  const Vocabulary vocabulary = tiny_model("llama").vocabulary();
  const std::string text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n";
  const std::vector<Message> messages = {{"user", "Hi"}};
  EXPECT_EQ(must(vocabulary.templated_prompt(text)), must(vocabulary.chat_prompt(messages)));
  EXPECT_GT(must(vocabulary.raw_prompt(text)).size(), must(vocabulary.templated_prompt(text)).size());

  const Vocabulary with_bos = must(Vocabulary::open(gguf_with_bos()));
  const std::vector<Token> raw = must(with_bos.raw_prompt("Hi"));
  EXPECT_EQ(must(with_bos.templated_prompt("Hi")), raw);
  EXPECT_EQ(must(with_bos.templated_prompt(with_bos.spelling(raw[0]) + "Hi")), raw);
  EXPECT_EQ(must(with_bos.templated_prompt("")), std::vector{raw[0]});
}

}  // namespace
}  // namespace plimsoll
