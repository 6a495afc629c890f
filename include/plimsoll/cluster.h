// Several machines as one. Rank 0 runs an Engine, and every other rank an ExpertWorker with its own copy of the model.
// This API says what they tell each other; the caller carries the messages.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "plimsoll/forecast.h"

namespace plimsoll {

// Rank 0's way to the others, for Options::cluster. The engine's thread makes every call.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // Of rank 0, only the machine's speeds count.
  virtual const RankFacts& facts(uint32_t rank) const = 0;
  virtual bool is_lost(uint32_t rank) const = 0;
  // Starts to send `request`, and then to receive a reply that fills `reply`. The two may overlap.
  virtual void ask(uint32_t rank, std::span<const std::byte> request, std::span<std::byte> reply,
                   double most_seconds) = 0;
  // False if the rank failed or took too long, and so is lost. Either way, those bytes are not touched again.
  virtual bool await(uint32_t rank) = 0;
};

// Ranks give one machine's bits only if they agree in both.
struct RankSignature {
  std::string arithmetic;
  std::string model;  // of its headers and of samples of every tensor, so a copy has the same
};
Result<RankSignature> rank_signature(const Model& model);

// Of the options, only those for memory, threads and the expert cache count.
Result<Plan> make_worker_plan(const Model& model, const Options& options);

class ExpertWorker {
 public:
  struct Parts;

  static Result<ExpertWorker> load(const Model& model, const Options& options);
  explicit ExpertWorker(std::unique_ptr<Parts> parts);
  ExpertWorker(ExpertWorker&&) noexcept;
  ExpertWorker& operator=(ExpertWorker&&) noexcept;
  ~ExpertWorker();

  // Any request fits here.
  std::span<std::byte> inbox();
  // For a request of this size in the inbox. The reply is valid until the next call.
  Result<std::span<const std::byte>> answer(size_t request_bytes);

  uint64_t experts() const;  // times that it computed one
  Bytes read() const;

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll
