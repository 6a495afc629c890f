#include "cli/prompt.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/errors.h"

namespace plimsoll::cli {
namespace {

constexpr Bytes kLongestText = MiB(16);  // some four million tokens

}  // namespace

Result<std::string> read_text(const std::string& path) {
  const auto close = [](FILE* opened) {
    if (opened != stdin) std::fclose(opened);
  };
  const std::unique_ptr<FILE, decltype(close)> file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  if (!file) return bad_usage("cannot open the prompt file {}: {}", path, describe_errno(errno));
  std::string text;
  std::array<char, 16384> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    if (Bytes(text.size() + count) > kLongestText)
      return does_not_fit("{} is longer than {}; split it", path, kLongestText);
    text.append(buffer.data(), count);
  }
  if (std::ferror(file.get()) != 0) return bad_usage("cannot read the prompt file {}: {}", path, describe_errno(errno));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

Result<std::string> read_lines(const std::string& path) {
  TRY_ASSIGN(std::string text, read_text(path));
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) text[kept++] = text[i];
  }
  text.resize(kept);
  return text;
}

Result<std::optional<std::string>> given_prompt(const Arguments& arguments) {
  if (!arguments.prompt_file) return arguments.prompt;
  TRY_ASSIGN(std::string text, read_lines(*arguments.prompt_file));
  return std::optional(std::move(text));
}

std::vector<Message> opening_messages(const Arguments& arguments) {
  if (!arguments.system) return {};
  return {{"system", *arguments.system}};
}

Result<std::vector<Token>> prompt_tokens(const Model& model, const Arguments& arguments, const std::string& text) {
  if (arguments.raw) return model.vocabulary().raw_prompt(text);
  std::vector<Message> messages = opening_messages(arguments);
  messages.push_back({"user", text});
  return model.vocabulary().chat_prompt(messages);
}

}  // namespace plimsoll::cli
