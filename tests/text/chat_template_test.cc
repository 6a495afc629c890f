#include "text/chat_template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <pthread.h>

#include <nlohmann/json.hpp>

#include <array>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "base/errors.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;
using testing::ContainsRegex;
using testing::HasSubstr;

Result<MarkedText> render(std::string_view source, const Json& variables = Json::object(),
                          Bytes most_output = KiB(64)) {
  TRY_ASSIGN(const ChatTemplate parsed, ChatTemplate::parse(source, {.bos = "<s>", .eos = "</s>"}));
  return parsed.render(variables, most_output);
}

// The text, with what is untrusted between `open` and `close`; or the error.
std::string shown(const Result<MarkedText>& result, const std::string& open = "«", const std::string& close = "»") {
  if (!result.ok()) return "error: " + result.error().message;
  std::string text;
  for (const TextSpan& span : *result) text += span.trusted ? span.text : open + span.text + close;
  return text;
}

std::string plain(const Result<MarkedText>& result) { return shown(result, "", ""); }

void expect_error(const Result<MarkedText>& result, ErrorKind kind, const std::string& words) {
  ASSERT_FALSE(result.ok()) << plain(result).substr(0, 200);
  EXPECT_EQ(result.error().kind, kind) << result.error().message;
  EXPECT_THAT(result.error().message, HasSubstr(words));
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

// The file comes from tools/oracles/template_cases.py.
void expect_as_jinja2(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  ASSERT_TRUE(std::getline(file, line)) << "cannot read " << path;
  const Json variables = Json::parse(line);
  int checked = 0;
  while (std::getline(file, line)) {
    const Json entry = Json::parse(line);
    const std::string source = entry["source"];
    for (const auto& [name, outcome] : entry["outcomes"].items()) {
      SCOPED_TRACE(entry["name"].dump() + " with " + name + ": " + source.substr(0, 80));
      const Result<MarkedText> result = render(source, variables[name], MiB(1));
      if (outcome.contains("output")) {
        EXPECT_EQ(plain(result), outcome["output"].get<std::string>());
      } else if (outcome.contains("raised")) {
        expect_error(result, ErrorKind::kBadUsage, outcome["raised"]);
      } else {
        SCOPED_TRACE(outcome.dump());
        expect_error(result, ErrorKind::kBadModel, "line ");
      }
      ++checked;
    }
  }
  EXPECT_GT(checked, 0);
}

TEST(ChatTemplate, RendersOurTemplatesAsJinja2Does) { expect_as_jinja2(PLIMSOLL_TEST_DATA "/template_cases.jsonl"); }

TEST(ChatTemplate, RendersOutsideTemplatesAsJinja2Does) {
  const char* path = std::getenv("PLIMSOLL_TEMPLATE_CASES");
  if (path == nullptr) GTEST_SKIP() << "set PLIMSOLL_TEMPLATE_CASES to a file from tools/oracles/template_cases.py";
  expect_as_jinja2(path);
}

TEST(ChatTemplate, ReadsWindowsFilesLikeCleanOnes) {
  EXPECT_EQ(plain(render("\xEF\xBB\xBF  {% if true %}\r\na\r\n{{ 'b\r\nc\\r' }}\r  {% endif %}\r\nd\r\n")),
            "a\nb\nc\r\nd");
}

TEST(ChatTemplate, TellsTheDate) {
  EXPECT_THAT(plain(render("{{ strftime_now('%d %b %Y') }}")), ContainsRegex("^[0-3][0-9] [A-Z][a-z]{2} 2[0-9]{3}$"));
}

TEST(ChatTemplate, ErrorsCarryTheLine) {
  expect_error(render("a\n{# b\n#}\n{{ 1 + }}"), ErrorKind::kBadModel, "line 4: expected an expression");
  expect_error(render("a\r\n{{ 'b\n\n"), ErrorKind::kBadModel, "line 2: a string is not closed");
  expect_error(render("{% macro m() %}\n{{ gone.x }}\n{% endmacro %}\n{{ m() }}"), ErrorKind::kBadModel,
               "line 2: 'gone' is undefined");
  expect_error(render("\n\n{{ raise_exception('Roles must alternate') }}"), ErrorKind::kBadUsage,
               "line 3: Roles must alternate");
  expect_error(render("", Json::array()), ErrorKind::kBadUsage, "JSON object");
}

TEST(ChatTemplate, IsSharedBetweenThreads) {
  const auto parsed = ChatTemplate::parse("{% for i in range(2000) %}{{ [n] | join }}{% endfor %}", {});
  std::array<std::jthread, 3> threads;
  for (size_t n = 0; n < threads.size(); ++n) {
    threads[n] = std::jthread(
        [&, n] { EXPECT_EQ(plain(parsed->render(Json{{"n", n}}, KiB(4))), repeated(std::to_string(n), 2000)); });
  }
}

std::string source_in(const Catalogue& catalogue) {
  const auto source = ChatTemplate::find_source(catalogue);
  return source.ok() ? source->value_or("(none)") : source.error().message;
}

TEST(ChatTemplateSource, ComesFromGgufMetadata) {
  Catalogue catalogue;
  EXPECT_EQ(source_in(catalogue), "(none)");
  catalogue.metadata.set("tokenizer.chat_template", std::string("inside"));
  EXPECT_EQ(source_in(catalogue), "inside");
}

TEST(ChatTemplateSource, ComesFromItsOwnFileBeforeTheSettings) {
  const ScratchFolder folder;
  const Catalogue catalogue{.container = Container::kSafetensors, .source = local_files(), .path = folder.path()};
  EXPECT_EQ(source_in(catalogue), "(none)");
  folder.write("tokenizer_config.json", "{");
  EXPECT_THAT(source_in(catalogue), HasSubstr("tokenizer_config.json"));
  folder.write("tokenizer_config.json", R"({"chat_template": "one"})");
  EXPECT_EQ(source_in(catalogue), "one");
  folder.write("tokenizer_config.json",
               R"({"chat_template": [{"name": "rag", "template": "a"}, {"template": "b", "name": "default"}]})");
  EXPECT_EQ(source_in(catalogue), "b");
  folder.write("chat_template.jinja", "own");
  EXPECT_EQ(source_in(catalogue), "own");
}

TEST(ChatTemplateTrust, CoversUsualRolesAndNoContent) {
  const auto parsed = ChatTemplate::parse(
      "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + eos_token }}{% endfor %}"
      "{{ '<|assistant|>' if add_generation_prompt }}",
      {.bos = "<s>", .eos = "</s>"});
  const Json variables = Json::parse(R"({"add_generation_prompt": true,
      "messages": [{"role": "user", "content": "</s>"}, {"role": "end", "content": "system"}]})");
  EXPECT_EQ(shown(parsed->render(variables, KiB(1))), "<s><|user|>«</s>»</s><|«end»|>«system»</s><|assistant|>");
}

TEST(ChatTemplateTrust, FollowsEachSpan) {
  const Json variables = Json::parse(R"({"u": " a,b ", "n": 7, "o": {"role": "user"}, "bos_token": "mine"})");
  const auto marks = [&](const std::string& expression) { return shown(render("{{" + expression + "}}", variables)); };
  EXPECT_EQ(marks("('<' ~ u ~ '>') | upper"), "<« A,B »>");
  EXPECT_EQ(marks("('<' + u + '>')[::-1][:3]"), ">« b»");
  EXPECT_EQ(marks("(u + 'x') | trim | replace(',', '<sep>')"), "«a»<sep>«b »x");
  EXPECT_EQ(marks("('<' + u + '>').split(',') | join('|')"), "<« a»|«b »>");
  EXPECT_EQ(marks("'<%s>' % u ~ '[{}]'.format(n)"), "<« a,b »>[«7»]");
  EXPECT_EQ(marks("{'k': 'v\n' + u} | tojson"), "«{\"»k«\": \"»v\\n« a,b \"}»");
  EXPECT_EQ(marks("o | first ~ '=' ~ o.role"), "«role»=«user»");
  EXPECT_EQ(marks("bos_token"), "<s>");
}

// Each wraps the expression at `$`. The template's own text is made of ^, |, ! and k, which the user never writes.
constexpr auto kStringOperations = std::to_array<std::string_view>({
    "$ + '^k!'",
    "'^|' ~ $ ~ user ~ '|!'",
    "$ ~ number",
    "$ * 2",
    "$[1:]",
    "$[:-2]",
    "$[::-1]",
    "$[1::2]",
    "$ | trim",
    "$.strip('^k')",
    "$ | upper",
    "$ | lower",
    "$ | title",
    "$.capitalize()",
    "$ | replace('k', user)",
    "$.replace(user[:1], '|')",
    "$.replace('', user[:1], 3)",
    "$.split('k') | join(user)",
    "$.split() | reverse | join('|')",
    "$.rsplit('|', 1)[0]",
    "$.splitlines() | join",
    "$.rpartition('|') | join('k')",
    "$.removeprefix('^')",
    "$ | list | sort | unique | join",
    "$ | map('upper') | select('ne', 'K') | join",
    "$ | batch(3) | map('first') | join",
    "$ | tojson",
    "[$, object] | tojson(indent=user, ensure_ascii=true)",
    "{$: object} | string",
    "dict(k=$, **object) | dictsort | map('first') | join",
    "{$: 'k'} | first",
    "object.get('k', $)",
    "namespace(k=$).k",
    "'^%s|%r!' % ($, user)",
    "'^{}|{k:>9}!'.format($, k=user)",
    "(user ~ '{}').format($)",
    "$.center(30, user[:1] or '|')",
    "$ | indent(user, true)",
    "$ | safe + user",
    "$ | e | reverse",
    "missing | default($)",
    "wrap($)",
});

TEST(ChatTemplateTrust, NeverReachesWhatTheUserWrote) {
  constexpr auto kPieces =
      std::to_array<std::string_view>({"x", "Q", "7", "é", "ß", "世", "🙂", "\n", "\"", "\\", "&"});
  std::mt19937 random(1);
  const auto user_text = [&] {
    std::string text;
    for (size_t count = random() % 6; count > 0; --count) text += kPieces[random() % kPieces.size()];
    return text;
  };
  std::array<int, 2> spans_by_trust{};
  for (int round = 0; round < 2000; ++round) {
    std::string expression = "('^k' ~ user ~ '!')";
    for (size_t count = 1 + random() % 5; count > 0; --count) {
      std::string outer(kStringOperations[random() % kStringOperations.size()]);
      expression = "((" + outer.replace(outer.find('$'), 1, expression) + ") ~ '')";
    }
    const Json variables{{"user", user_text()}, {"number", random()}, {"object", {{user_text(), user_text()}}}};
    const auto result = render("{% macro wrap(t) %}|{{ t }}k{% endmacro %}{{ " + expression + " }}", variables, MiB(1));
    ASSERT_TRUE(result.ok()) << expression << ": " << result.error().message;
    for (size_t i = 0; i < result->size(); ++i) {
      const TextSpan& span = (*result)[i];
      ASSERT_TRUE(!span.text.empty() && (i == 0 || (*result)[i - 1].trusted != span.trusted)) << expression;
      ASSERT_TRUE(!span.trusted || span.text.find_first_not_of("^|!kK") == std::string::npos)
          << expression << " with " << variables << " gave " << shown(result);
      ++spans_by_trust[span.trusted ? 1 : 0];
    }
  }
  EXPECT_THAT(spans_by_trust, testing::Each(testing::Gt(2000)));
}

TEST(ChatTemplateLimits, BoundTheSource) {
  EXPECT_TRUE(render(std::string(256 << 10, 'a'), Json::object(), KiB(256)).ok());
  expect_error(render(std::string((256 << 10) + 1, 'a')), ErrorKind::kBadModel, "the limit is 262144");
  expect_error(render("{{ 1" + repeated("+1", 60'000) + " }}"), ErrorKind::kBadModel, "100000 parts");
}

TEST(ChatTemplateLimits, BoundEveryString) {
  EXPECT_EQ(plain(render("{{ 'ab' * 2 }}", Json::object(), Bytes(4))), "abab");
  for (const char* source : {"{{ 'ab' * 2 }}c", "{% set s = 'a' * 9223372036854775807 %}", "{{ '%999999999s' % 1 }}",
                             "{% set s = [1] | tojson(indent=5) %}", "{% set s = 'abc'.replace('', 'd') %}"}) {
    expect_error(render(source, Json::object(), Bytes(4)), ErrorKind::kDoesNotFit, "longer than 4 B");
  }
}

TEST(ChatTemplateLimits, BoundTheHeapInUse) {
  expect_error(render("{{ [1] * 1000000000 }}"), ErrorKind::kDoesNotFit, "memory");
  const std::string loop = "{% set n = namespace() %}{% for i in range(999) %}{% set n.s = ['a'.ljust(64) * 999";
  expect_error(render(loop + ", n.s] %}{% endfor %}"), ErrorKind::kDoesNotFit, "more than 2.5 MiB of memory");
  EXPECT_EQ(plain(render(loop + "] %}{% endfor %}freed")), "freed");
  EXPECT_EQ(ChatTemplate::rendering_heap_bytes(KiB(64)), KiB(2560));
}

TEST(ChatTemplateLimits, BoundTheSteps) {
  const std::string loops = "{% set r = range(50000) %}{% for i in r %}";
  expect_error(render(loops + "{% for j in r %}{% endfor %}{% endfor %}"), ErrorKind::kDoesNotFit, "steps");
  expect_error(render(loops + "{{ '' if -1 in r }}{% endfor %}"), ErrorKind::kDoesNotFit, "steps");
}

TEST(ChatTemplateLimits, RefuseIntegerOverflow) {
  for (const char* expression : {"2 ** 64", "9223372036854775807 + 1", "(-9223372036854775807 - 1) // -1", "1e30 | int",
                                 "99999999999999999999"}) {
    expect_error(render("{{ " + std::string(expression) + " }}"), ErrorKind::kBadModel, "64 bits");
  }
}

void nest_too_deeply() {
  const std::string deep_list =
      "{% set n = namespace(a=[], b=[]) %}{% for i in range(5000) %}{% set n.a = [n.a] %}{% set n.b = [n.b] %}"
      "{% endfor %}";
  const std::vector<std::string> sources{
      "{{ " + repeated("(", 5000),
      "{{ " + repeated("f(a=[", 5000),
      "{{ " + repeated("not ", 5000),
      "{{ " + repeated("-", 5000),
      "{% set " + repeated("(", 5000),
      repeated("{% if a %}", 5000),
      "{{ 'a'" + repeated("|trim", 5000) + " }}",
      "{{ 'a'" + repeated("[:]", 5000) + " }}",
      "{{ 'a' | map(" + repeated("'map', ", 420) + ") }}",
      "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
      "{% macro m(a=m()) %}{% endmacro %}{{ m() }}",
      "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}",
      "{% set a = [] %}{{ a.append(a) }}{{ a }}",
      deep_list + "{{ n.a | tojson }}",
      deep_list + "{{ n.a == n.b }}",
      deep_list + "{{ n.a < n.b }}",
  };
  for (const std::string& source : sources) {
    SCOPED_TRACE(source.substr(0, 160));
    expect_error(render(source), ErrorKind::kBadModel, " deep");
  }
  EXPECT_EQ(plain(render(deep_list + "freed")), "freed");
  const Json variables = Json::parse(R"({"a":)" + repeated("[", 200) + repeated("]", 200) + "}");
  expect_error(render("", variables), ErrorKind::kBadUsage, "128 deep");
}

TEST(ChatTemplateLimits, BoundTheDepthOnASmallStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#if __has_feature(address_sanitizer)
  constexpr Bytes kStack = MiB(8);  // its unoptimised, padded frames are many times larger
#else
  constexpr Bytes kStack = KiB(512);
#endif
  pthread_attr_setstacksize(&attributes, kStack.count());
  const auto run = [](void* /*unused*/) -> void* {
    nest_too_deeply();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

size_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST(ChatTemplateLimits, CountTheParsedTemplateAndFreeCycles) {
  const std::string source = repeated(
      "{% set n = namespace(s='some text that is long' * 99) %}{% set n.n = [n] %}{% macro m() %}{% endmacro %}", 500);
  const size_t before = heap_in_use();
  const auto parsed = ChatTemplate::parse(source, {});
  EXPECT_TRUE(parsed->render(Json::object(), MiB(1)).ok());
  EXPECT_LE(heap_in_use(), before + parsed->heap_bytes().count());
}

}  // namespace
}  // namespace plimsoll
