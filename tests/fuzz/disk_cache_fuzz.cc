// Saves and restores prefixes while their files are damaged: whatever comes back must be what was saved.
//
// The input is a list of steps of four bytes each: the action, and three operands.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "fuzz/fuzz_target.h"
#include "store/disk_cache.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;

constexpr Bytes kPageBytes = KiB(8), kLimit = KiB(100);
constexpr size_t kMostSteps = 16;
constexpr auto kLogits = DiskCache::Attachment::kLogits;

// Conversations share their tokens up to `fork`.
std::vector<Token> conversation(uint8_t length, uint8_t fork, uint8_t branch) {
  std::vector<Token> tokens(length + 1);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i < fork ? i : i + 256 * (branch % 4));
  return tokens;
}

// Each row's contents depend on all tokens up to it, as a model's do.
void for_each_row(const PageTable& context, FunctionRef<void(Digest& stored, Digest right)> visit) {
  Digest right;
  for (uint32_t row = 0; row < context.rows(); ++row) {
    right = right.then(context.token(row));
    std::byte* place = context.pages()[row / kPageRows] + sizeof(PageHeader) + size_t{112} * (row % kPageRows);
    visit(*reinterpret_cast<Digest*>(place), right);
  }
}

class Task final : public CacheTask {
  bool advance(std::span<std::byte>) override { return false; }
};

class Script {
 public:
  void step(uint8_t action, uint8_t a, uint8_t b, uint8_t c) {
    if (action % 8 < 2) return save(conversation(a, b, c));
    if (action % 8 < 4) return restore(conversation(a, b, c));
    // The ledger and the list of oldest entries are damaged like the entries.
    std::vector<fs::path> files(fs::recursive_directory_iterator(scratch_.path()), {});
    std::erase_if(files, [](const fs::path& path) { return !fs::is_regular_file(fs::symlink_status(path)); });
    if (files.empty()) return;
    std::ranges::sort(files);
    const fs::path &file = files[action / 8 % files.size()], &other = files[a % files.size()];
    const size_t offset = (a + 256 * b) % (kPageBytes + KiB(5)).count();
    if (action % 8 == 4) {
      std::fstream(file, std::ios::in | std::ios::out)
          .seekp(static_cast<std::streamoff>(offset))
          .put(static_cast<char>(c));
    } else if (action % 8 == 5) {
      fs::resize_file(file, offset);
    } else if (action % 8 == 6) {
      fs::rename(other, file);
    } else {
      std::string name = file.filename();
      name.replace(a % name.size(), b % 3, b / 3 % 3, "0123456789abcdef"[c % 16]);
      fs::rename(file, file.parent_path() / name);
    }
  }

 private:
  void save(const std::vector<Token>& tokens) {
    PageTable context(pages_, Holder::kRequest);
    CHECK(context.append(tokens, 0).ok());
    for_each_row(context, [](Digest& stored, Digest right) { stored = right; });
    const Mapping logits = *Mapping::create(KiB(4));
    std::ranges::fill(logits.bytes(), static_cast<std::byte>(tokens.size()));
    const DiskCache::Prefix prefix{.pages = {context.pages().begin(), context.pages().end()}, .logits = logits.bytes()};
    CHECK(cache_.save(cache_.chain(tokens), prefix, worker()).ok());
  }

  void restore(const std::vector<Token>& tokens) {
    const DiskCache::Chain chain = cache_.chain(tokens);
    const DiskCache::Match match = cache_.find(chain, task_);
    CHECK(match.rows <= tokens.size());
    PageTable context(pages_, Holder::kRequest);
    CHECK(context.append(std::span(tokens).first(match.rows), 0).ok());
    for (uint32_t page = 0; page < context.pages().size(); ++page) {
      if (!cache_.read_page(chain, match, page, context.pages()[page], worker())) context.truncate(page * kPageRows);
    }
    for_each_row(context, [](Digest& stored, Digest right) { CHECK(stored == right); });
    const Mapping logits = *Mapping::create(KiB(4));
    if (context.rows() == 0 || !cache_.read_attachment(kLogits, chain, context.rows(), logits.bytes(), worker()))
      return;
    CHECK(std::ranges::count(logits.bytes(), static_cast<std::byte>(context.rows())) == std::ssize(logits.bytes()));
  }

  DiskCache::Worker worker() { return {task_, buffer_.bytes()}; }

  ScratchFolder scratch_;
  PagePool pages_{kPageBytes};
  Task task_;
  Mapping buffer_ = *Mapping::create(KiB(4));
  DiskCache cache_{*DiskCacheFolder::open(scratch_.path()), {{{Digest(), kPageBytes}}, kPageBytes, kLimit}};
};

void run(std::string_view input) {
  Script script;
  for (size_t steps = 0; steps < kMostSteps && !input.empty(); ++steps) {
    const uint8_t action = take_byte(input), a = take_byte(input), b = take_byte(input), c = take_byte(input);
    script.step(action, a, b, c);
  }
}

}  // namespace
}  // namespace plimsoll

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plimsoll::run(plimsoll::as_text(data, size));
  return 0;
}
