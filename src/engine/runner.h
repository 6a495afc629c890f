#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "engine/memory_pool.h"
#include "engine/model_parts.h"
#include "model/forward.h"
#include "model/page_layout.h"
#include "plimsoll/engine.h"

namespace plimsoll {

class GpuDevice;

// Tokens that a step adds to a sequence.
struct Work {
  PageTable* context;
  std::span<const Token> tokens;
  int32_t first_position;
  uint32_t logit_rows;
  std::span<float> draft_state;  // these two as in Segment
  const uint32_t* kept = nullptr;
};

MemoryNeed need_of(std::span<const Work> work, Bytes other = {});

// Owns everything that the plan lists, and runs steps on it.
class Runner {
 public:
  // `plan` fits, and `disk` is open on the model's files.
  static Result<std::unique_ptr<Runner>> load(const Model& model, Plan plan, std::unique_ptr<Disk> disk,
                                              const Engine::LoadProgress& progress);

  // One forward step, with `other` bytes of the pool kept free for the caller. After an error or a cancellation the
  // sequences have the rows that they had, but a state may be half advanced, and so is dropped: whoever wants to go on
  // takes checkpoints first. Tentative rows need none, and those of them that are not kept are taken back.
  Status run(std::span<const Work> work, Bytes other, StepProgress progress, LogitSink sink);

  // The two halves of a span. The first takes its memory and adds its rows, whatever becomes of them. The second is
  // forward_span(), with `other` as above.
  Status begin_span(std::span<const Work> work, uint32_t chunk, std::vector<Segment>& segments);
  Status advance_span(Batch batch, SpanCursor& cursor, Bytes other, StepProgress progress, FunctionRef<bool()> pauses,
                      LogitSink sink);

  // A step through the draft layer alone; see draft().
  Status run_draft(std::span<const Work> work, LogitSink sink);

  Status check_tokens(std::span<const Token> tokens) const;

  const Model& model() const { return model_; }
  const ModelSpec& spec() const { return changed_spec_ ? *changed_spec_ : model_.parts().spec; }
  const Tokenizer& tokenizer() const { return model_.vocabulary().parts().tokenizer; }
  const Plan& plan() const { return plan_; }
  uint32_t context() const { return plan_.options.context.value_or(0); }
  uint32_t chunk() const { return plan_.options.chunk.value_or(1); }
  const PageLayout& layout() const { return layout_; }
  const ResidentWeights& weights() const { return weights_; }
  const DenseCache& dense() const { return dense_; }
  const ExpertCache& experts() const { return experts_; }
  const Disk& disk() const { return *disk_; }
  const GpuDevice* gpu() const { return gpu_; }
  MemoryPool& memory() { return *memory_; }
  const MemoryPool& memory() const { return *memory_; }
  Bytes read_bytes() const { return loaded_ + dense_.read() + experts_.counters().read; }
  uint64_t computed_tokens() const { return computed_tokens_; }

 private:
  Runner(const Model& model, Plan plan, std::unique_ptr<Disk> disk, std::unique_ptr<ThreadPool> threads);
  Status make_device();
  Status load_weights(const Engine::LoadProgress& progress);
  Status add_rows(std::span<const Work> work, FunctionRef<MemoryNeed()> need, std::vector<Segment>& segments);
  Status unless_changed(FunctionRef<Status(LogitSink)> pass, LogitSink sink);

  Model model_;
  Plan plan_;
  std::optional<ModelSpec> changed_spec_;
  PageLayout layout_;
  std::unique_ptr<Disk> disk_;
  DiskDispatcher dispatcher_{*disk_};
  std::unique_ptr<ThreadPool> threads_;
  ResidentWeights weights_;
  ExpertCache experts_;
  DenseCache dense_;  // after the experts, whose reads are the more urgent
  std::unique_ptr<Device> device_;
  GpuDevice* gpu_ = nullptr;  // the same, if the plan has a GPU
  std::unique_ptr<MemoryPool> memory_;
  std::vector<Segment> segments_;
  Bytes loaded_;
  uint64_t computed_tokens_ = 0;
};

}  // namespace plimsoll
