// Operations on sequences in short, and a simple model of them.
#pragma once

#include <algorithm>
#include <sstream>

#include "base/rounding.h"
#include "engine/engine_parts.h"
#include "support/test_engine.h"

namespace plimsoll {

using Logits = std::vector<float>;

constexpr Token kProbe = 7;

inline Status feed(Engine& engine, Sequence& sequence, std::span<const Token> tokens, Logits* out = nullptr) {
  const Feed one{sequence, tokens, out != nullptr ? 1U : 0U};
  return engine.evaluate(
      {&one, 1}, [&](size_t, uint32_t, std::span<const float> logits) { out->assign(logits.begin(), logits.end()); });
}

inline std::string saved(const Sequence& sequence) {
  std::ostringstream out;
  must(sequence.save(out));
  return out.str();
}

inline Status load(Sequence& sequence, const std::string& state) {
  std::istringstream in(state);
  return sequence.load(in);
}

inline std::string message_of(const Status& status) { return status.ok() ? "it succeeded" : status.error().message; }

// The simple model of a sequence. With one layer, a row depends on nothing but its token and its position.
struct Twin {
  struct Row {
    Token token;
    int32_t position;
    bool moved = false;
  };
  std::vector<Row> rows;
  std::vector<std::shared_ptr<uint32_t>> pages;  // how far each has been filled

  int32_t next_position() const { return rows.empty() ? 0 : std::ranges::max(rows, {}, &Row::position).position + 1; }
  void own(size_t page) {
    pages[page] = pages[page].use_count() > 1 ? std::make_shared<uint32_t>(*pages[page]) : pages[page];
  }

  void append(Token token, int32_t position) {
    const auto row = static_cast<uint32_t>(rows.size() % kPageRows);
    if (row == 0) pages.push_back(std::make_shared<uint32_t>(0));
    if (*pages.back() != row) own(pages.size() - 1);
    *pages.back() = row + 1;
    rows.push_back({token, position});
  }
  void truncate(size_t count) {
    rows.resize(std::min(rows.size(), count));
    pages.resize(divide_up(rows.size(), kPageRows));
  }
  void remove(Positions range) {
    const auto goes = [&](const Row& row) { return range.contains(row.position); };
    const auto first = static_cast<size_t>(std::ranges::find_if(rows, goes) - rows.begin());
    std::erase_if(rows, goes);
    truncate(rows.size());
    for (size_t row = first; row < rows.size(); ++row) own(row / kPageRows);
  }
  // False, and nothing changes, if a position would fall below 0.
  bool move(Positions range, int32_t divisor, int32_t distance) {
    const auto target = [&](const Row& row) {
      return range.contains(row.position) ? row.position / divisor + distance : row.position;
    };
    if (std::ranges::any_of(rows, [&](const Row& row) { return target(row) < 0; })) return false;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (target(rows[i]) == rows[i].position) continue;
      rows[i] = {rows[i].token, target(rows[i]), true};
      own(i / kPageRows);
    }
    return true;
  }

  // Computes every row afresh at its position.
  Logits probe(Engine& engine) const {
    Runner& runner = *engine.parts().runner;
    PageTable context(runner.memory().pages(), Holder::kCaller);
    Logits out;
    const auto run = [&](std::span<const Token> tokens, int32_t position, uint32_t logit_rows) {
      const Work work{&context, tokens, position, logit_rows};
      const auto keep = [&](size_t, uint32_t, std::span<const float> logits) {
        out.assign(logits.begin(), logits.end());
      };
      must(runner.run({&work, 1}, Bytes(), [](float) { return true; }, keep));
    };
    for (const Row& row : rows) run({&row.token, 1}, row.position, 0);
    run({&kProbe, 1}, next_position(), 1);
    return out;
  }
};

}  // namespace plimsoll
