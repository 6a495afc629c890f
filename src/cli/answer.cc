#include "cli/answer.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/json_output.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "server/wording.h"

namespace plimsoll::cli {
namespace {

double per_second(size_t tokens, double seconds) { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }
double prefill_speed(const Reply& reply) {
  return per_second(reply.prompt_tokens - reply.cached_tokens, reply.prefill_seconds);
}
double decode_speed(const Reply& reply) {
  return per_second(std::max<size_t>(reply.tokens.size(), 1) - 1, reply.decode_seconds);
}

void print_summary(const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  const std::string experts = statistics.expert_demands == 0
                                  ? ""
                                  : fmt::format(" | expert hit rate {:.0f}%", 100 * statistics.expert_hit_rate());
  const char* ending = reply.finish == Finish::kCancelled ? " (interrupted)"
                       : reply.finish == Finish::kLength  ? " (at the limit)"
                                                          : "";
  tell(fmt::format(
      "prompt {} tokens, {} cached, {:.1f} tok/s | reply {} tokens{}, {:.1f} tok/s | peak {} of limit {}{}\n",
      reply.prompt_tokens, reply.cached_tokens, prefill_speed(reply), reply.tokens.size(), ending, decode_speed(reply),
      peak_resident_bytes(), engine.plan().limit, experts));
}

// Prints a reply's text as it comes, bare or as the first member of a JSON object, so that no end can lose it.
class ReplyPrinter {
 public:
  explicit ReplyPrinter(bool json) {
    if (json) json_.emplace(json_printer()).object().key("text").string();
  }

  void add(std::string_view text) {
    if (text.empty()) return;
    begun_ = true;
    if (json_) {
      json_->append(text).flush();
    } else {
      std::fwrite(text.data(), 1, text.size(), stdout);
    }
    ends_line_ = text.ends_with('\n');
    std::fflush(stdout);
  }

  void end(const Engine& engine, const Reply& reply) {
    if (json_) write_figures(json_->end(), engine, reply);
    end_line();
  }

  void fail(const Error& error) {
    if (!begun_) return;
    if (json_) json_->end().field("finish_reason", "error").field("error", server::in_flags(error.message));
    end_line();
  }

 private:
  static void write_figures(JsonWriter& json, const Engine& engine, const Reply& reply);

  void end_line() {
    if (json_) {
      json_->end_line();
    } else if (!ends_line_) {
      std::fputc('\n', stdout);
    }
    std::fflush(stdout);
  }

  std::optional<JsonWriter> json_;
  bool begun_ = false, ends_line_ = false;
};

void ReplyPrinter::write_figures(JsonWriter& json, const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  json.list_of("tokens", reply.tokens)
      .list_of("logprobs", reply.logprobs)
      .field("finish_reason", name_of(reply.finish))
      .field("prompt_tokens", reply.prompt_tokens)
      .field("cached_tokens", reply.cached_tokens)
      .field("prefill_seconds", reply.prefill_seconds)
      .field("prefill_tps", prefill_speed(reply))
      .field("decode_tps", decode_speed(reply))
      .field("expert_hit_rate", statistics.expert_hit_rate())
      .field("drafted_tokens", statistics.drafted)
      .field("accepted_tokens", statistics.accepted)
      .field("gpu_launches", statistics.gpu_launches)
      .field("read_bytes", statistics.read)
      .field("limit_bytes", engine.plan().limit)
      .field("planned_bytes", engine.plan().planned)
      .field("peak_bytes", peak_resident_bytes());
}

}  // namespace

Result<ChatReply> answer(Engine& engine, const Arguments& arguments, ChatTurn& turn) {
  const InterruptGuard interrupt;
  ProgressLine line;
  const size_t prompt_length = turn.request().prompt.size();
  const std::string activity = fmt::format("Reading {} tokens", prompt_length);
  turn.request().keep_going = [&](uint32_t done) {
    if (done < prompt_length) line.show(activity, done, prompt_length);
    return !interrupt.fired() && std::ferror(stdout) == 0;
  };
  ReplyPrinter printer(arguments.json);
  const auto show = [&](std::string_view text) {
    line.clear();
    printer.add(text);
  };
  Result<ChatReply> done = turn.generate(engine, show);
  line.clear();
  if (!done.ok()) {
    printer.fail(done.error());
    return done.error();
  }
  printer.end(engine, done->reply);
  if (!arguments.quiet) print_summary(engine, done->reply);
  return done;
}

}  // namespace plimsoll::cli
