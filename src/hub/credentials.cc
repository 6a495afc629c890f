#include "hub/credentials.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/source.h"
#include "hub/text.h"
#include "hub/variables.h"

namespace plimsoll {
namespace {

constexpr uint64_t kMostTokenBytes = 8192;

std::string saved_token(const std::string& path) {
  const auto text = read_text_file(*local_files(), path, kMostTokenBytes);
  return text.ok() ? std::string(without_blanks(*text)) : "";
}

bool fits_in_a_header(const std::string& token) {
  return std::ranges::all_of(token, [](unsigned char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Result<std::shared_ptr<Credentials>> Credentials::find(const std::string& token_file) {
  auto found = std::make_shared<Credentials>();
  if (means_yes(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return found;
  found->source_ = variable("HF_TOKEN").empty() ? "HUGGING_FACE_HUB_TOKEN" : "HF_TOKEN";
  found->token_ = without_blanks(variable(found->source_));
  if (found->token_.empty()) {
    found->source_ = token_file;
    found->is_from_file_ = true;
    found->token_ = saved_token(token_file);
  }
  if (!fits_in_a_header(found->token_)) {
    return bad_usage("the Hugging Face token in {} holds spaces or other stray characters", found->source_);
  }
  return found;
}

std::string Credentials::token() const {
  const std::scoped_lock lock(mutex_);
  return token_;
}

Credentials::Change Credentials::reject(const std::string& sent) {
  const std::scoped_lock lock(mutex_);
  if (sent != token_) return Change::kReplaced;  // by another connection
  if (!sent.empty()) rejected_.insert(sent);
  // huggingface_hub renews the token in the file before it expires, which may be in the middle of a download.
  token_ = is_from_file_ ? saved_token(source_) : "";
  if (rejected_.contains(token_) || !fits_in_a_header(token_)) token_.clear();
  if (!token_.empty()) return Change::kReplaced;
  return sent.empty() ? Change::kNone : Change::kDropped;
}

std::string Credentials::rejection() const {
  return "the hub rejects the token in " + source_ + ", which has expired or is wrong";
}

std::string Credentials::advice() const {
  const std::scoped_lock lock(mutex_);
  if (source_.empty()) return "a private or gated model needs a token, and HF_HUB_DISABLE_IMPLICIT_TOKEN forbids one";
  if (!token_.empty()) return "for a private or gated model, ask on its page for access for the token in " + source_;
  if (!rejected_.empty()) return rejection() + (is_from_file_ ? "; run `hf auth login` or set HF_TOKEN" : "; renew it");
  return "for a private or gated model, ask for access on its page and set HF_TOKEN";
}

}  // namespace plimsoll
