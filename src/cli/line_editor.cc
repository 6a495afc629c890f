#include "cli/line_editor.h"

#include <histedit.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>

#include "base/errors.h"
#include "cli/keyboard.h"

namespace plimsoll::cli {
namespace {

constexpr int kHistoryLines = 100;
constexpr const char *kMarkPastes = "\033[?2004h", *kStopMarkingPastes = "\033[?2004l";

constexpr std::string_view kQuotes = R"(""")";

}  // namespace

struct LineEditor::Parts {
  explicit Parts(FILE* output) : screen(output) {
    tcgetattr(STDIN_FILENO, &original);
    std::setlocale(LC_CTYPE, "C.UTF-8");  // in a plain C locale libedit would drop all but ASCII
    // The bundled terminfo library would look only where it was built.
    setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", 0);
    editor = el_init("plimsoll", stdin, screen, stderr);
    HistEvent event;
    history(lines, &event, H_SETSIZE, kHistoryLines);
    el_set(editor, EL_HIST, history, lines);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_PROMPT, prompt);
    el_set(editor, EL_CLIENTDATA, this);
    el_wset(editor, EL_GETCFN, next_key);
    el_set(editor, EL_SETTY, "-x", "-icanon", nullptr);
    termios between_messages = original;
    between_messages.c_lflag &= ~static_cast<tcflag_t>(ICANON);
    between_messages.c_cc[VMIN] = 1;
    between_messages.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &between_messages);
    std::fputs(kMarkPastes, screen);
    std::fflush(screen);
  }
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() {
    el_end(editor);
    history_end(lines);
    std::fputs(kStopMarkingPastes, screen);
    std::fclose(screen);
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
  }

  static char* prompt(EditLine* asking) {
    Parts* parts = nullptr;
    el_get(asking, EL_CLIENTDATA, &parts);
    return const_cast<char*>(parts->goes_on ? ". " : "> ");
  }

  static int next_key(EditLine* asking, wchar_t* key) {
    Parts* parts = nullptr;
    el_get(asking, EL_CLIENTDATA, &parts);
    const std::optional<wchar_t> next = parts->keyboard.next(*parts->interrupt);
    *key = next.value_or(L'\0');
    return next ? 1 : 0;
  }

  Keyboard keyboard;
  FILE* screen;
  termios original{};
  History* lines = history_init();
  EditLine* editor = nullptr;
  const InterruptGuard* interrupt = nullptr;  // while reading
  bool goes_on = false;                       // with a message of several lines
};

// The editor draws on the terminal itself, wherever the replies and the statistics go.
Result<LineEditor> LineEditor::open() {
  FILE* screen = fdopen(dup(STDIN_FILENO), "w");
  if (screen == nullptr) {
    return failed("cannot write to the terminal: {}; give PROMPT or --prompt-file", describe_errno(errno));
  }
  return LineEditor(std::make_unique<Parts>(screen));
}

LineEditor::LineEditor(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
LineEditor::LineEditor(LineEditor&&) noexcept = default;
LineEditor::~LineEditor() = default;

Result<std::optional<LineEditor::Message>> LineEditor::read(Bytes most_bytes) {
  const InterruptGuard interrupt;
  parts_->interrupt = &interrupt;
  parts_->goes_on = false;
  std::fputc('\n', parts_->screen);
  std::string text;
  do {
    TRY_ASSIGN(const std::optional<std::string> line, read_line(most_bytes - Bytes(text.size())));
    if (!line) return interrupt.fired() && !asked_to_end() ? std::optional(Message()) : std::nullopt;
    text += (parts_->goes_on ? "\n" : "") + *line;
    parts_->goes_on = text.starts_with(kQuotes) && (text.size() < 2 * kQuotes.size() || !text.ends_with(kQuotes));
  } while (parts_->goes_on);
  const bool is_quoted = text.starts_with(kQuotes), is_one_line = !is_quoted && !parts_->keyboard.has_pastes();
  if (is_quoted) {
    text = text.substr(kQuotes.size(), text.size() - 2 * kQuotes.size());
    if (text.ends_with('\n')) text.pop_back();
    if (text.starts_with('\n')) text.erase(0, 1);
  }
  return std::optional(Message{std::move(text), is_one_line});
}

Result<std::optional<std::string>> LineEditor::read_line(Bytes most_bytes) {
  const InterruptGuard& interrupt = *parts_->interrupt;
  parts_->keyboard.start_message(most_bytes);
  int size = 0;
  const char* typed = el_gets(parts_->editor, &size);
  if (typed == nullptr || interrupt.fired()) {
    std::fputc('\n', parts_->screen);
    return std::optional<std::string>();
  }
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  // A label that was recalled would stand for nothing.
  if (!line.empty() && !parts_->keyboard.has_pastes()) {
    HistEvent event;
    history(parts_->lines, &event, H_ENTER, line.c_str());
  }
  TRY_ASSIGN(std::string message, parts_->keyboard.expand(std::move(line)));
  return std::optional(std::move(message));
}

}  // namespace plimsoll::cli
