// The routes that embed texts.
#include <fmt/format.h>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "server/service.h"

namespace plimsoll::server {
namespace {

// Texts are embedded and sent a group at a time, so that a long list holds little memory and lets others have a turn.
constexpr size_t kMostInGroup = 32, kTokensInGroup = 512;

struct Embedding {
  std::span<const std::vector<Token>> next_group() const {
    size_t count = 0;
    for (size_t tokens = 0; done + count < task.texts.size() && count < kMostInGroup; ++count) {
      tokens += task.texts[done + count].size();
      if (count > 0 && tokens > kTokensInGroup) break;
    }
    return std::span(task.texts).subspan(done, count);
  }

  Budget::Lease places, heap;
  LoadedModels::Lease loaded;
  std::shared_ptr<void> admitted;
  EmbeddingTask task;
  size_t done = 0;
  std::vector<float> rows;  // of the group that follows those that are done
  Stopwatch stopwatch;
};

}  // namespace

Service::Answer Service::embed(HttpRequest& request, EmbeddingForm form, Admission& admission) {
  const LoadedModel& loaded = *admission.loaded;
  const size_t width = loaded.model.embedding_size();
  const auto job = std::make_shared<Embedding>(std::move(admission.places), Budget::Lease(), admission.loaded);
  const auto read = [&](Bytes& lacking) -> Status {
    TRY_ASSIGN(EmbeddingTask task,
               read_embedding_task(form, loaded.model, loaded.served.plan, loaded.limits, request.body));
    const Bytes heap = Limits::request_heap(task.tokens, false) + Bytes(96) * task.texts.size() +
                       Bytes(sizeof(float)) * width * (kMostInGroup + 2);
    job->heap = queue_.try_take(heap.count());
    job->heap ? void(job->task = std::move(task)) : void(lacking = heap);
    return {};
  };
  if (std::optional<Failure> failure = prepare(request, read)) return *failure;
  job->admitted = job->loaded->dispatcher.admit_errands();
  if (!job->admitted) return Failure::from(shutting_down());

  const auto compute = [this, job, &request] {
    job->rows = {};
    const Status status = job->loaded->dispatcher.run_errand([&](Engine& engine) -> Status {
      TRY_ASSIGN(job->rows,
                 engine.embed(job->next_group(), [&] { return !request.disconnected() && !commons_.drain.over(); }));
      return {};
    });
    if (!status.ok()) commons_.ledger.count(0, {.error = status.error()});
    return status;
  };
  // The first group comes before the status, which can then tell of most failures.
  if (const Status first = compute(); !first.ok()) return Failure::from(first.error());
  return json_response(
      200, [=, this, &request, number = ++requests_, load_seconds = admission.load_seconds](JsonWriter& json) {
        const EmbeddingTask& task = job->task;
        task.write_start(json);
        while (job->done < task.texts.size()) {
          for (size_t first = 0; first < job->rows.size(); first += width)
            task.write_row(json, job->done++, std::span(job->rows).subspan(first, width));
          const Status next = job->done < task.texts.size() ? compute() : Status();
          if (!next.ok()) throw std::runtime_error(next.error().message);  // which cuts the response short
        }
        const double seconds = job->stopwatch.seconds();
        commons_.ledger.count(task.tokens, {.prefill_seconds = seconds});
        log_.write(fmt::format("#{} {}: {} texts, {} tokens, {:.1f} tok/s", number, request.path, task.texts.size(),
                               task.tokens, task.tokens / seconds));
        task.write_end(json, job->loaded->served.file.name, load_seconds, seconds);
      });
}

}  // namespace plimsoll::server
