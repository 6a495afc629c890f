#include "text/tokenizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "text/memory_folder.h"

namespace plimsoll {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<Token>;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

// These come from tools/oracles/tokenizer_fixtures.py.
Json fixture(const std::string& name) { return Json::parse(std::ifstream(PLIMSOLL_TEST_DATA "/tokenizers/" + name)); }

const Json& oracle() {
  static const Json kOracle = fixture("cases.json");
  return kOracle;
}

Json file_of(const std::string& style) {
  const auto found = std::ranges::find_if(oracle()["cases"], [&](const Json& one) { return one["name"] == style; });
  Json file = fixture((*found)["vocabulary"]);
  for (const auto& [key, part] : (*found)["patch"].items()) {
    if (key == "model") {
      file[key].update(part);
    } else {
      file[key] = part;
    }
  }
  return file;
}

Catalogue as_folder(const Json& file, const Json& config = Json::object()) {
  return folder_catalogue({{"tokenizer.json", file.dump()}, {"tokenizer_config.json", config.dump()}});
}

StringList string_list(const std::vector<std::string>& strings) {
  StringList list;
  for (const std::string& text : strings) list.ends.push_back((list.text += text).size());
  return list;
}

Catalogue gguf_with(const std::string& model, const std::vector<std::string>& tokens, std::vector<double> types) {
  Catalogue catalogue{.source = local_files(), .path = "model.gguf"};
  catalogue.metadata.set("tokenizer.ggml.model", model);
  catalogue.metadata.set("tokenizer.ggml.tokens", string_list(tokens));
  catalogue.metadata.set("tokenizer.ggml.token_type", std::move(types));
  return catalogue;
}

Catalogue byte_level_gguf(const std::string& pre, bool with_merges = true) {
  const Json file = fixture("bytes.json");
  std::vector<std::string> tokens(file["model"]["vocab"].size());
  std::vector<double> types(tokens.size(), 1);
  for (const auto& [spelling, id] : file["model"]["vocab"].items()) tokens[id] = spelling;
  for (const Json& added : file["added_tokens"]) {
    tokens.push_back(added["content"]);
    types.push_back(added["special"] ? 3 : 4);
  }
  Catalogue catalogue = gguf_with("gpt2", tokens, types);
  std::vector<std::string> merges;
  for (const Json& pair : file["model"]["merges"]) merges.push_back(std::string(pair[0]) + " " + std::string(pair[1]));
  if (with_merges) catalogue.metadata.set("tokenizer.ggml.merges", string_list(merges));
  catalogue.metadata.set("tokenizer.ggml.pre", pre);
  return catalogue;
}

Catalogue sentencepiece_gguf() {
  const Json model = fixture("sentencepiece.json");
  Catalogue catalogue = gguf_with("llama", model["tokens"], model["token_type"]);
  catalogue.metadata.set("tokenizer.ggml.scores", model["scores"].get<std::vector<double>>());
  return catalogue;
}

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

Tokenizer load(const Catalogue& catalogue) { return value_of(Tokenizer::load(catalogue)); }

std::string refusal(const Catalogue& catalogue) {
  const Result<Tokenizer> tokenizer = Tokenizer::load(catalogue);
  if (tokenizer.ok()) return "it loaded";
  EXPECT_EQ(tokenizer.error().kind, ErrorKind::kBadModel);
  return tokenizer.error().message;
}

Token id_of(const Tokenizer& tokenizer, const std::string& spelling) {
  for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
    if (tokenizer.spelling(token) == spelling) return token;
  }
  throw std::runtime_error("no token " + spelling);
}

std::string decode(const Tokenizer& tokenizer, const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

void expect_ids_of_texts(const Tokenizer& tokenizer, const Json& ids) {
  for (size_t i = 0; i < oracle()["texts"].size(); ++i) {
    const std::string text = oracle()["texts"][i];
    EXPECT_EQ(value_of(tokenizer.encode(text)), ids[i].get<Tokens>()) << text;
  }
}

TEST(Tokenizer, GivesTheOraclesIdsFromTokenizerJson) {
  const std::string chat = oracle()["chat"];
  ASSERT_FALSE(oracle()["cases"].empty());
  for (const Json& style : oracle()["cases"]) {
    SCOPED_TRACE(std::string(style["name"]));
    const Tokenizer tokenizer = load(as_folder(file_of(style["name"])));
    expect_ids_of_texts(tokenizer, style["ids"]);
    EXPECT_EQ(value_of(tokenizer.encode(chat)), style["ids"].back().get<Tokens>());
    EXPECT_EQ(value_of(tokenizer.encode(MarkedText{{chat, true}})), style["chat_ids"].get<Tokens>());
  }
}

TEST(Tokenizer, GivesTheOraclesIdsFromGgufForEachNamedStyle) {
  for (const Json& style : oracle()["cases"]) {
    if (!style.contains("gguf_pre")) continue;
    SCOPED_TRACE(std::string(style["name"]));
    expect_ids_of_texts(load(byte_level_gguf(style["gguf_pre"])), style["ids"]);
  }
}

TEST(Tokenizer, ComposesFromGgufOnlyWhereTheFileAsks) {
  Catalogue catalogue = byte_level_gguf("qwen2");
  const Tokenizer plain = load(catalogue);
  EXPECT_EQ(decode(plain, value_of(plain.encode("e\u0301"))), "e\u0301");
  catalogue.metadata.set("tokenizer.ggml.normalizer.nfc", true);
  const Tokenizer composing = load(catalogue);
  EXPECT_EQ(decode(composing, value_of(composing.encode("e\u0301"))), "\u00E9");
}

TEST(Tokenizer, GivesSentencePiecesIdsFromGguf) {
  const Tokenizer tokenizer = load(sentencepiece_gguf());
  expect_ids_of_texts(tokenizer, fixture("sentencepiece.json")["ids"]);
  EXPECT_TRUE(tokenizer.adds_bos());
  EXPECT_TRUE(tokenizer.adds_space_prefix());
  EXPECT_EQ(tokenizer.bos(), id_of(tokenizer, "<s>"));
  EXPECT_TRUE(tokenizer.ends_reply(id_of(tokenizer, "</s>")));
}

// The merges, and not the scores, make "ab c" of "abc".
Catalogue gemma4_gguf() {
  Catalogue catalogue = gguf_with("gemma4",
                                  {"<eos>", "<bos>", "<turn|>", "<|tool_response>", "<think>", "a", "b", "c", "\u2581",
                                   "bc", "ab", "\u2581c", "\n", "\n\n", "<0xC3>", "<0xA9>"},
                                  {3, 3, 3, 4, 4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 6, 6});
  catalogue.metadata.set("tokenizer.ggml.merges", string_list({"\n \n", "a b", "b c", "\u2581 c"}));
  catalogue.metadata.set("tokenizer.ggml.scores", std::vector<double>{0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0});
  catalogue.metadata.set("tokenizer.ggml.bos_token_id", int64_t{1});
  catalogue.metadata.set("tokenizer.ggml.add_bos_token", false);
  return catalogue;
}

TEST(Tokenizer, MergesCharactersByTheListOfGemma4) {
  const Tokenizer tokenizer = load(gemma4_gguf());
  const Tokens tokens = {10, 7, 11, 13, 12, 14, 15};
  EXPECT_EQ(value_of(tokenizer.encode("abc c\n\n\n\u00e9")), tokens);
  EXPECT_EQ(decode(tokenizer, tokens), "abc c\n\n\n\u00e9");
  EXPECT_TRUE(tokenizer.ends_reply(0) && tokenizer.ends_reply(2) && tokenizer.ends_reply(3));
  EXPECT_EQ(decode(tokenizer, {3, 4}), "<think>");
}

TEST(Tokenizer, GivesGemmaItsBosWhateverTheFilesSay) {
  EXPECT_TRUE(load(gemma4_gguf()).adds_bos());
  Catalogue folder = as_folder(fixture("pieces.json"), {{"add_bos_token", false}, {"bos_token", "<s>"}});
  EXPECT_FALSE(load(folder).adds_bos());
  folder.metadata.set("model_type", std::string("gemma4"));
  EXPECT_TRUE(load(folder).adds_bos());
}

TEST(Tokenizer, StripsSpaceAfterTheTokensOfPhi3) {
  const auto encode = [](const std::string& sign) {
    const Tokenizer tokenizer = load(
        gguf_with("llama", {"<unk>", "<s>", "</s>", "<|user|>", sign, "\u2581", "\n", "a"}, {2, 3, 4, 3, 3, 1, 1, 1}));
    return value_of(tokenizer.encode(MarkedText{{"<s>\n<|user|>\n", true}, {" a", false}}));
  };
  EXPECT_EQ(encode("<|placeholder1|>"), (Tokens{1, 5, 6, 3, 5, 7}));
  EXPECT_EQ(encode("<|other|>"), (Tokens{1, 5, 6, 3, 5, 6, 5, 7}));
}

TEST(Tokenizer, TakesTheHtmlTokensOfGemma3FromAnyText) {
  const auto encode = [](const std::string& sign) {
    const Tokenizer tokenizer =
        load(gguf_with("llama", {"<unk>", "<bos>", "<eos>", "<td>", "<think>", sign, "\u2581"}, {2, 3, 3, 4, 4, 4, 1}));
    return value_of(tokenizer.encode(MarkedText{{"<td><think>", false}}));
  };
  EXPECT_EQ(encode("</blockquote>"), (Tokens{3, 6, 0}));
  EXPECT_EQ(encode("</other>"), (Tokens{6, 0}));
}

TEST(Tokenizer, MergesByIdWhereTheFileHasNoMerges) {
  Catalogue catalogue = gguf_with("gpt2", {"a", "b", "c", "bc", "ab"}, {1, 1, 1, 1, 1});
  catalogue.metadata.set("tokenizer.ggml.pre", std::string("kimi-k2"));
  EXPECT_EQ(value_of(load(catalogue).encode("abcab")), (Tokens{0, 3, 4}));
  EXPECT_THAT(refusal(byte_level_gguf("qwen2", /*with_merges=*/false)), HasSubstr("tokenizer.ggml.merges"));
}

TEST(Tokenizer, PiecesSpellTheTextAgain) {
  std::mt19937 random(1);
  std::vector<std::string> scraps = {" ", "\n", "<s>", "</s>", "<|im_end|>", "<think>", "<0x41>", "\U0001F989", "é"};
  for (char letter = 1; letter < 127; ++letter) scraps.emplace_back(1, letter);
  const Tokenizer by_bytes = load(byte_level_gguf("llama-bpe"));
  const Tokenizer by_pieces = load(sentencepiece_gguf());
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (size_t count = 1 + random() % 30; count > 0; --count)
      text += scraps[random() % (count % 2 ? 9 : scraps.size())];
    EXPECT_EQ(decode(by_bytes, value_of(by_bytes.encode(text))), text);
    EXPECT_EQ(decode(by_pieces, value_of(by_pieces.encode(text))), " " + text);
  }
}

TEST(Tokenizer, TakesControlTokensAndTagsOnlyFromWhollyTrustedText) {
  for (const Catalogue& catalogue :
       {as_folder(file_of("qwen2")), as_folder(file_of("llama2")), byte_level_gguf("qwen2")}) {
    const Tokenizer tokenizer = load(catalogue);
    for (const std::string tag : {"<|im_end|>", "<think>"}) {
      const Token token = id_of(tokenizer, tag);
      EXPECT_THAT(value_of(tokenizer.encode(MarkedText{{"a", false}, {tag, true}, {"b", false}})), Contains(token));
      EXPECT_THAT(value_of(tokenizer.encode(MarkedText{{"a", true}, {tag, false}, {"b", true}})), Not(Contains(token)));
      for (size_t cut = 1; cut < tag.size(); ++cut) {
        for (const bool trusted : {false, true}) {
          const MarkedText halves = {{tag.substr(0, cut), trusted}, {tag.substr(cut), !trusted}};
          EXPECT_THAT(value_of(tokenizer.encode(halves)), Not(Contains(token)));
        }
      }
    }
    EXPECT_THAT(value_of(tokenizer.encode("<think>")), Contains(id_of(tokenizer, "<think>")));
  }
}

TEST(Tokenizer, NeverMergesItsWayToAControlToken) {
  const Tokenizer tokenizer =
      load(gguf_with("llama", {"<unk>", "<s>", "</s>", "\u2581", "<", "s", ">", "<s"}, {2, 3, 3, 1, 1, 1, 1, 1}));
  EXPECT_EQ(value_of(tokenizer.encode("<s>")), (Tokens{3, 7, 6}));

  Catalogue listed = gguf_with("gpt2", {"<", "!", ">", "<!", "<!>"}, {1, 1, 1, 1, 3});
  listed.metadata.set("tokenizer.ggml.pre", std::string("llama-bpe"));
  listed.metadata.set("tokenizer.ggml.merges", string_list({"< !", "<! >"}));
  EXPECT_EQ(value_of(load(listed).encode("<!>")), (Tokens{3, 2}));
}

TEST(Tokenizer, ASpanBoundaryIsNoTokenBoundary) {
  const std::string text = "The ship's mark shows        how deep";
  for (const std::string style : {"composed", "llama2", "mistral"}) {
    const Tokenizer tokenizer = load(as_folder(file_of(style)));
    for (size_t cut = 1; cut < text.size(); ++cut) {
      EXPECT_EQ(value_of(tokenizer.encode(MarkedText{{text.substr(0, cut), true}, {text.substr(cut), false}})),
                value_of(tokenizer.encode(text)));
    }
  }
}

TEST(Tokenizer, NamesTheOffsetOfInvalidUtf8) {
  const Tokenizer tokenizer = load(sentencepiece_gguf());
  for (const std::string bad : {"\xFF", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    for (const auto& result :
         {tokenizer.encode("aé" + bad), tokenizer.encode(MarkedText{{"aé", true}, {bad, false}})}) {
      ASSERT_FALSE(result.ok());
      EXPECT_EQ(result.error().kind, ErrorKind::kBadUsage);
      EXPECT_THAT(result.error().message, HasSubstr("offset 3"));
    }
  }
}

// Sorting the marks by swapping neighbours would take minutes.
TEST(Tokenizer, ComposesALongRunOfMarks) {
  const Tokenizer tokenizer = load(as_folder(file_of("composed")));
  std::string alternating;
  std::string lower;
  std::string upper;
  for (int i = 0; i < 100'000; ++i) {
    alternating += "\u0307\u0323";
    lower += "\u0323";
    upper += "\u0307";
  }
  EXPECT_TRUE(decode(tokenizer, value_of(tokenizer.encode(alternating))) == lower + upper);
}

// Quadratic work on these would take minutes, and a search that kept a stack frame for each character would fail.
TEST(Tokenizer, TakesLongRunsOfOneCharacter) {
  for (const std::string pre : {"gpt-2", "qwen2", "gpt-4o", "kimi-k2", "deepseek-llm"}) {
    const Tokenizer tokenizer = load(byte_level_gguf(pre));
    for (const std::string unit : {"\t", "\n", "A", "中", "\u0301"}) {
      std::string text;
      while (text.size() < 200'000) text += unit;
      text += "1";
      EXPECT_EQ(decode(tokenizer, value_of(tokenizer.encode(text))).size(), text.size()) << pre << " " << unit;
    }
  }
}

TEST(Tokenizer, StopsAPatternThatExplodes) {
  Json file = file_of("qwen2");
  file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "(a|aa)+$";
  const Result<Tokens> result = load(as_folder(file)).encode(std::string(100, 'a') + "b");
  ASSERT_FALSE(result.ok());
  EXPECT_THAT(result.error().message, HasSubstr("pattern"));
}

TEST(Tokenizer, FindsBosAndEndingsInAFolder) {
  Json file = file_of("gpt-2");
  const Tokenizer bare = load(as_folder(file));
  EXPECT_FALSE(bare.adds_bos() || bare.adds_space_prefix() || bare.bos() || bare.eos());
  EXPECT_TRUE(bare.ends_reply(id_of(bare, "<|im_end|>")));
  EXPECT_EQ(bare.piece(id_of(bare, "<|im_end|>")), "");
  EXPECT_EQ(bare.piece(-1), "");
  EXPECT_EQ(bare.piece(static_cast<Token>(bare.size())), "");

  EXPECT_TRUE(load(as_folder(file, {{"add_bos_token", true}, {"bos_token", "<s>"}})).adds_bos());

  file["post_processor"] = Json::parse(R"({"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]})");
  Catalogue catalogue = as_folder(file, {{"eos_token", {{"content", "</s>"}}}});
  catalogue.metadata.set("eos_token_id", int64_t{5});
  catalogue.metadata.set("generation.eos_token_id", std::vector<double>{6, 7, 1e9});
  const Tokenizer tokenizer = load(catalogue);
  EXPECT_TRUE(tokenizer.adds_bos());
  EXPECT_EQ(tokenizer.bos(), id_of(tokenizer, "<s>"));
  EXPECT_EQ(tokenizer.eos(), id_of(tokenizer, "</s>"));
  for (const Token token : {5, 6, 7, id_of(tokenizer, "</s>")}) EXPECT_TRUE(tokenizer.ends_reply(token));
  EXPECT_FALSE(tokenizer.ends_reply(8));
}

TEST(Tokenizer, AddBosTokenGoesOverThePostProcessor) {
  const auto adds = [](const Json& flag, bool in_post_processor) {
    Json file = file_of("gpt-2");
    if (in_post_processor) file["post_processor"] = Json::parse(R"({"single": [{"SpecialToken": {"id": "<s>"}}]})");
    return load(as_folder(file, Json{{"add_bos_token", flag}, {"bos_token", "<s>"}})).adds_bos();
  };
  EXPECT_TRUE(adds(true, false));
  EXPECT_FALSE(adds(false, true));
  EXPECT_TRUE(adds(nullptr, true));
  EXPECT_FALSE(adds(nullptr, false));
}

TEST(Tokenizer, FindsTokensThatOnlyOlderFilesName) {
  const Tokenizer tokenizer =
      load(folder_catalogue({{"tokenizer.json", file_of("gpt-2").dump()},
                             {"tokenizer_config.json", R"({"add_bos_token": true, "eot_token": "b"})"},
                             {"special_tokens_map.json", R"({"bos_token": {"content": "<s>"}, "eos_token": "a"})"}}));
  EXPECT_TRUE(tokenizer.adds_bos());
  EXPECT_EQ(tokenizer.bos(), id_of(tokenizer, "<s>"));
  EXPECT_EQ(tokenizer.eos(), id_of(tokenizer, "a"));
  EXPECT_TRUE(tokenizer.ends_reply(id_of(tokenizer, "b")));
}

// Of tokens that all have one GGUF type, those that end a reply.
std::vector<std::string> endings_among(const std::vector<std::string>& tokens, double type,
                                       const std::map<std::string, MetadataValue>& keys = {}) {
  Catalogue catalogue = gguf_with("gpt2", tokens, std::vector(tokens.size(), type));
  catalogue.metadata.set("tokenizer.ggml.pre", std::string("kimi-k2"));
  for (const auto& [key, value] : keys) catalogue.metadata.set("tokenizer.ggml." + key, value);
  const Tokenizer tokenizer = load(catalogue);
  std::vector<std::string> endings;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokenizer.ends_reply(static_cast<Token>(id))) endings.push_back(tokens[id]);
  }
  return endings;
}

TEST(Tokenizer, EndsWhereLlamaCppDoes) {
  using Names = std::vector<std::string>;
  constexpr double kNormal = 1, kControl = 3, kUserDefined = 4;
  const Names known{"<|file_sep|>", "<|fim_pad|>", "<|repo_name|>", "[EOS]", "[EOT]", "<reponame>", "<|end|>", "<eos>"};
  EXPECT_EQ(endings_among(known, kControl), known);
  EXPECT_EQ(endings_among(known, kUserDefined), known);
  EXPECT_EQ(endings_among({"<|im_start|>", "<|fim_prefix|>", "</s>"}, kControl), Names{"</s>"});
  EXPECT_EQ(endings_among({"</s>"}, kUserDefined), Names{});
  EXPECT_EQ(endings_among({"</s>", "[EOS]", "<|im_end|>"}, kNormal), Names{"<|im_end|>"});
  EXPECT_EQ(endings_among({"<|end|>", "<|return|>", "<|call|>"}, kControl, {{"eot_token_id", int64_t{0}}}),
            (Names{"<|return|>", "<|call|>"}));
  EXPECT_EQ(endings_among({"a", "b", "c", "d", "e"}, kNormal,
                          {{"fim_sep_token_id", int64_t{1}},
                           {"fim_pad_token_id", int64_t{99}},
                           {"eos_token_ids", std::vector<double>{3, 4}}}),
            (Names{"b", "d", "e"}));
}

TEST(Tokenizer, TakesAddedTokensThatOnlyTheConfigLists) {
  const Json config = Json::parse(R"({"added_tokens_decoder": {"900": {"content": "<|tool|>", "special": true}}})");
  const Tokenizer tokenizer = load(as_folder(file_of("gpt-2"), config));
  EXPECT_EQ(value_of(tokenizer.encode(MarkedText{{"<|tool|>", true}})), Tokens{900});
  EXPECT_EQ(tokenizer.piece(899), "");
}

TEST(Tokenizer, ReadsAFileAsEditorsSaveIt) {
  std::string saved = "\xEF\xBB\xBF";
  Json file = file_of("gpt-2");
  file["comment"] = {{"unknown", {1, 2.5, nullptr}}};
  for (const char byte : file.dump(2, ' ', /*ensure_ascii=*/true))
    saved += byte == '\n' ? "\r\n" : std::string(1, byte);
  expect_ids_of_texts(load(folder_catalogue({{"tokenizer.json", saved}})), oracle()["cases"][0]["ids"]);
}

TEST(Tokenizer, RefusesABadTokenizerJsonByCause) {
  const std::vector<std::tuple<std::string, Json, std::string>> faults = {
      {"/model/type", "WordPiece", "WordPiece"},
      {"/model/vocab", Json::array(), "Unigram"},
      {"/model/vocab", nullptr, "no model.vocab"},
      {"/model/vocab/a", 1 << 30, "1073741824"},
      {"/model/vocab/a", 0, "two tokens"},
      {"/model/vocab/a", "b", "malformed"},
      {"/model/merges/3", "abc", "merge 3"},
      {"/model/merges/3", "qqq zzz", "vocabulary lacks"},
      {"/model/merges/3", Json::array({"a"}), "malformed"},
      {"/model/end_of_word_suffix", "</w>", "end_of_word_suffix"},
      {"/normalizer/type", "NFKC", "NFKC"},
      {"/pre_tokenizer/pretokenizers/0/type", "Whitespace", "Whitespace"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", "(a", "invalid"},
      {"/pre_tokenizer", nullptr, "byte-level"},
      {"/added_tokens/0/id", -4, "needs an id"},
      {"/added_tokens/0/single_word", true, "single_word"},
      {"/added_tokens/0/content", std::string(5000, 'a'), "5000 bytes"},
      {"/comment", std::string(4 << 20, 'a'), "a value of more than"},
      {"/comment", Json::parse(std::string(40, '[') + std::string(40, ']')), "nests over"},
  };
  const Json clean = file_of("qwen2");
  for (const auto& [pointer, value, cause] : faults) {
    Json file = clean;
    file[Json::json_pointer(pointer)] = value;
    EXPECT_THAT(refusal(as_folder(file)), HasSubstr(cause)) << pointer;
  }
  EXPECT_THAT(refusal(folder_catalogue({})), HasSubstr("no tokenizer.json"));
  EXPECT_THAT(refusal(folder_catalogue({{"tokenizer.json", clean.dump().substr(0, 999)}})), HasSubstr("cut short"));
  EXPECT_THAT(refusal(folder_catalogue({{"tokenizer.json", "[]"}})), HasSubstr("not a JSON object"));
}

TEST(Tokenizer, RefusesBadGgufMetadataByCause) {
  const std::vector<std::tuple<std::string, MetadataValue, std::string>> faults = {
      {"model", std::string("t5"), "t5"},
      {"pre", std::string("falcon"), "falcon"},
      {"eos_token_id", int64_t{5000}, "eos_token_id is 5000"},
      {"token_type", std::vector<double>{1, 1}, "2 entries"},
      {"tokens", int64_t{1}, "tokens"},
      {"merges", LongArray{.count = 1 << 23}, "8388608 entries"},
  };
  const Catalogue clean = byte_level_gguf("qwen2");
  for (const auto& [key, value, cause] : faults) {
    Catalogue catalogue = clean;
    catalogue.metadata.set("tokenizer.ggml." + key, value);
    EXPECT_THAT(refusal(catalogue), HasSubstr(cause)) << key;
  }
}

TEST(Tokenizer, LoadsOrRefusesADamagedFile) {
  std::mt19937 random(1);
  const std::string clean = file_of("llama2").dump();
  const std::string_view replacements = "0129-{}[]\":, ae";
  int loaded = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = clean;
    damaged[random() % damaged.size()] = replacements[random() % replacements.size()];
    const Result<Tokenizer> tokenizer = Tokenizer::load(folder_catalogue({{"tokenizer.json", damaged}}));
    if (!tokenizer.ok()) continue;
    ++loaded;
    for (const Token token : value_of(tokenizer->encode(std::string(oracle()["chat"])))) {
      EXPECT_LT(static_cast<uint32_t>(token), tokenizer->size());
    }
  }
  EXPECT_GT(loaded, 0);
  EXPECT_LT(loaded, 300);
}

}  // namespace
}  // namespace plimsoll
