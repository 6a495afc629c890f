#include "cli/prompt.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/errors.h"
#include "base/utf8.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

constexpr Bytes kLongestText = MiB(16);  // some four million tokens
constexpr int kPatienceMilliseconds = 3000;

std::string name_of_file(const std::string& path) { return path == "-" ? "standard input" : path; }

Error not_text(const std::string& path, size_t offset) {
  return bad_usage(
      "{} is not UTF-8 text (see byte {}). It was probably saved as UTF-16 or in a legacy encoding, or is no text at "
      "all; save it as UTF-8",
      name_of_file(path), offset);
}

bool has_other_input(const Arguments& arguments) {
  std::error_code ignored;
  const std::string file = arguments.prompt_file.value_or("");
  return isatty(STDIN_FILENO) == 0 && file != "-" && !std::filesystem::equivalent(file, "/dev/stdin", ignored);
}

// A pipe that a parent left open cannot be told from a slow one.
Result<std::string> read_piped_input() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, kPatienceMilliseconds) == 0)
    tell("Waiting for standard input; add </dev/null if there is none.\n");
  const bool is_closed = (input.revents & POLLNVAL) != 0;
  return is_closed ? std::string() : read_lines("-");
}

void append_part(std::string& prompt, std::string part, bool raw) {
  if (part.empty()) return;
  if (prompt.empty()) {
    prompt = std::move(part);
    return;
  }
  while (!raw && !prompt.ends_with("\n\n")) prompt += '\n';
  prompt += part;
}

}  // namespace

Result<std::string> read_text(const std::string& path) {
  const auto close = [](FILE* opened) {
    if (opened != stdin) std::fclose(opened);
  };
  const std::unique_ptr<FILE, decltype(close)> file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  if (!file) return bad_usage("cannot open the file {}: {}", path, describe_errno(errno));
  std::string text;
  std::array<char, 16384> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    if (Bytes(text.size() + count) > kLongestText)
      return does_not_fit("{} is longer than {}; split it", name_of_file(path), kLongestText);
    text.append(buffer.data(), count);
  }
  if (std::ferror(file.get()) != 0) return bad_usage("cannot read {}: {}", name_of_file(path), describe_errno(errno));
  if (const size_t valid = valid_utf8_size(text); valid < text.size()) return not_text(path, valid);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

Result<std::string> read_lines(const std::string& path) {
  TRY_ASSIGN(std::string text, read_text(path));
  if (const size_t nul = text.find('\0'); nul != std::string::npos) return not_text(path, nul);
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) text[kept++] = text[i];
  }
  text.resize(kept);
  return text;
}

bool names_prompt(const Arguments& arguments) { return arguments.prompt || arguments.prompt_file; }

Result<std::string> read_prompt(const Arguments& arguments) {
  TRY_ASSIGN(std::string from_file, arguments.prompt_file ? read_lines(*arguments.prompt_file) : std::string());
  TRY_ASSIGN(std::string prompt, has_other_input(arguments) ? read_piped_input() : std::string());
  append_part(prompt, std::move(from_file), arguments.raw);
  append_part(prompt, arguments.prompt.value_or(""), arguments.raw);
  if (prompt.empty()) return bad_usage("the prompt is empty; give PROMPT or --prompt-file");
  return prompt;
}

}  // namespace plimsoll::cli
