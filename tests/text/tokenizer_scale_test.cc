// The tokenizer on vocabularies of real size: published ones where they are at hand, and its use of the heap.
#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>

#include "text/heap_meter.h"
#include "text/memory_folder.h"
#include "text/tokenizer.h"

namespace plimsoll {
namespace {

// Every word of up to three letters, merged from the left.
Catalogue large_folder() {
  const std::string letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN";
  std::vector<std::string> words = {""};
  std::string vocabulary;
  std::string merges;
  for (size_t i = 0; words[i].size() < 3; ++i) {
    for (const char letter : letters) {
      vocabulary += ",\"" + words[i] + letter + "\":" + std::to_string(words.size() - 1);
      if (i > 0) merges += ",\"" + words[i] + " " + letter + "\"";
      words.push_back(words[i] + letter);
    }
  }
  return folder_catalogue({{"tokenizer.json", R"({"normalizer": {"type": "NFC"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"vocab": {)" + vocabulary.substr(1) +
                                                  R"(}, "merges": [)" + merges.substr(1) + "]}}"}});
}

void expect_tight_heap_bounds(const Catalogue& catalogue) {
  const HeapMeter meter;
  const Result<Tokenizer> tokenizer = Tokenizer::load(catalogue);
  const uint64_t held = meter.held();
  const uint64_t peak = meter.peak();
  ASSERT_TRUE(tokenizer.ok()) << tokenizer.error().message;
  EXPECT_LE(held, tokenizer->heap_bytes().count());
  EXPECT_LE(peak, tokenizer->loading_heap_bytes().count());
  EXPECT_LE(tokenizer->heap_bytes().count(), held * 3 / 2);
  EXPECT_LE(tokenizer->loading_heap_bytes().count(), peak * 2);
}

TEST(TokenizerHeap, BoundsAreTrueAndTight) { expect_tight_heap_bounds(large_folder()); }

TEST(TokenizerHeap, EncodingOneLongWordStaysWithinItsBound) {
  const Result<Tokenizer> tokenizer = Tokenizer::load(large_folder());
  ASSERT_TRUE(tokenizer.ok());
  const MarkedText text = {{std::string(1 << 20, 'a'), false}};
  const HeapMeter meter;
  const Result<std::vector<Token>> tokens = tokenizer->encode(text);
  EXPECT_LE(meter.peak(), 15 * text[0].text.size());
  ASSERT_TRUE(tokens.ok());
  EXPECT_EQ(tokens->size(), text[0].text.size() / 2);
}

std::string contents(const std::string& path) {
  const Result<std::string> text = read_text_file(*local_files(), path, 1 << 20);
  EXPECT_TRUE(text.ok()) << path;
  return text.ok() ? *text : "";
}

// NAME.gguf.inp holds texts, and NAME.gguf.out a line of ids for each, as llama.cpp writes them.
void expect_published_ids(const std::string& path) {
  SCOPED_TRACE(path);
  const Result<Catalogue> catalogue = read_catalogue(local_files(), path);
  ASSERT_TRUE(catalogue.ok()) << catalogue.error().message;
  const Result<Tokenizer> tokenizer = Tokenizer::load(*catalogue);
  ASSERT_TRUE(tokenizer.ok()) << tokenizer.error().message;
  expect_tight_heap_bounds(*catalogue);

  const std::string separator = "\n__ggml_vocab_test__\n";
  const std::string texts = contents(path + ".inp");
  std::istringstream lines(contents(path + ".out"));
  size_t begin = 0;
  for (std::string line; std::getline(lines, line);) {
    ASSERT_LT(begin, texts.size());
    const size_t end = std::min(texts.find(separator, begin), texts.size());
    const std::string text = texts.substr(begin, end - begin);
    begin = end + separator.size();
    std::istringstream numbers(line);
    std::vector<Token> expected;
    for (Token token = 0; numbers >> token;) expected.push_back(token);
    const Result<std::vector<Token>> tokens = tokenizer->encode(text);
    ASSERT_TRUE(tokens.ok()) << tokens.error().message;
    EXPECT_EQ(*tokens, expected) << text;
  }
  EXPECT_GE(begin, texts.size());
}

TEST(PublishedVocabularies, GiveEveryId) {
  const char* folder = std::getenv("PLIMSOLL_VOCABULARIES");
  if (folder == nullptr) GTEST_SKIP() << "set PLIMSOLL_VOCABULARIES to a folder of NAME.gguf with its .inp and .out";
  const Result<std::vector<std::string>> names = local_files()->list(folder);
  ASSERT_TRUE(names.ok()) << names.error().message;
  int checked = 0;
  for (const std::string& name : *names) {
    if (!name.ends_with(".gguf")) continue;
    expect_published_ids(std::string(folder) + "/" + name);
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace plimsoll
