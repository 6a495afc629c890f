#pragma once

#include <concepts>
#include <memory>

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll {

// A kind of block is a plain struct of settings and weights, with three members:
//
//   void needs(Needs&) const;                      what it asks for
//   Scratch carve(ScratchArena&) const;            its working rows
//   Status run(const Step&, const Scratch&) const; from step.input to step.output
//
// It may have two more, with run()'s parameters and no result. store() only puts the step's rows into the context.
// foresee() is given roughly the input that run() will get, and starts reading what that will need.
template <class Kind>
concept BlockKind = requires(const Kind kind, Needs needs, ScratchArena arena, const Step step) {
  kind.needs(needs);
  { kind.run(step, kind.carve(arena)) } -> std::same_as<Status>;
};

// A block of any kind. It never changes, so copies share it.
class Block {
 public:
  template <BlockKind Kind>
  Block(Kind kind) : held_(std::make_shared<Held<Kind>>(std::move(kind))) {}

  const Needs& needs() const { return held_->needs; }
  void measure(ScratchArena& arena) const { held_->measure(arena); }
  Status run(const Step& step) const { return held_->run(step); }
  Status store(const Step& step) const { return held_->store(step); }
  void foresee(const Step& step) const { held_->foresee(step); }

  // Null for another kind.
  template <BlockKind Kind>
  const Kind* as() const {
    const auto* held = dynamic_cast<const Held<Kind>*>(held_.get());
    return held != nullptr ? &held->kind : nullptr;
  }

 private:
  struct Any {
    virtual ~Any() = default;
    virtual void measure(ScratchArena& arena) const = 0;
    virtual Status run(const Step& step) const = 0;
    virtual Status store(const Step& step) const = 0;
    virtual void foresee(const Step& step) const = 0;

    Needs needs;
  };

  template <class Kind>
  struct Held final : Any {
    explicit Held(Kind given) : kind(std::move(given)) { kind.needs(needs); }

    auto scratch(const Step& step) const {
      ScratchArena arena(BufferId::kBlock, step.input.rows);
      return kind.carve(arena);
    }
    void measure(ScratchArena& arena) const override { kind.carve(arena); }
    Status run(const Step& step) const override { return kind.run(step, scratch(step)); }
    Status store(const Step& step) const override {
      if constexpr (requires { &Kind::store; }) {
        kind.store(step, scratch(step));
        return {};
      } else {
        return run(step);
      }
    }
    void foresee(const Step& step) const override {
      if constexpr (requires { &Kind::foresee; }) kind.foresee(step, scratch(step));
    }

    Kind kind;
  };

  std::shared_ptr<const Any> held_;
};

}  // namespace plimsoll
