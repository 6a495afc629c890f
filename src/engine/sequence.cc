#include "plimsoll/sequence.h"

#include "engine/engine_parts.h"

namespace plimsoll {

Sequence Engine::new_sequence() {
  return Sequence(
      std::make_unique<Sequence::Parts>(*parts_, PageTable(parts_->runner->memory().pages(), Holder::kCaller)));
}

Sequence::Sequence(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

Sequence Sequence::fork() const {
  const PageTable& context = parts_->context;
  return Sequence(
      std::make_unique<Parts>(parts_->engine, context.share(context.rows(), Holder::kCaller), parts_->next_position));
}

void Sequence::truncate(uint32_t count) {
  if (count >= tokens()) return;
  parts_->context.truncate(count);
  parts_->next_position = count == 0 ? 0 : parts_->context.position(count - 1) + 1;
}

uint32_t Sequence::tokens() const { return parts_->context.rows(); }

}  // namespace plimsoll
