// plimsoll._native, which python/plimsoll wraps. No call waits: each gives a task.
#include "base/errors.h"
#include "python/calls.h"
#include "python/structs.h"

namespace plimsoll::python {
namespace {

namespace nb = nanobind;

// Dropping it cancels the task.
struct TaskHandle {
  TaskHandle() : task(std::make_shared<Task>()) {
    if (task->descriptor() >= 0) return;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  TaskHandle(TaskHandle&&) = default;
  ~TaskHandle() {
    if (task) task->cancelled = true;
  }

  std::shared_ptr<Task> task;
};

struct WorkerHandle {
  WorkerHandle() {
    Result<std::shared_ptr<Worker>> started = Worker::start();
    if (!started.ok()) throw std::runtime_error(started.error().message);
    worker = *std::move(started);
  }

  TaskHandle call(std::function<Result<Value>(Session&, Task&)> work) const {
    TaskHandle handle;
    worker->post(handle.task,
                 [kept = std::move(work)](Session& session, const auto& task) { return kept(session, *task); });
    return handle;
  }

  // A sequence comes to be when its number is first used.
  TaskHandle on_sequence(uint64_t number, std::function<Result<Value>(Session&, Task&, Sequence&)> work) const {
    return call([number, kept = std::move(work)](Session& session, Task& task) {
      if (!session.sequences.contains(number)) session.sequences.emplace(number, session.engine->new_sequence());
      return kept(session, task, session.sequences.at(number));
    });
  }

  TaskHandle change_sequence(uint64_t number, std::function<Status(Sequence&)> change) const {
    return on_sequence(number, [kept = std::move(change)](Session&, Task&, Sequence& sequence) -> Result<Value> {
      TRY(kept(sequence));
      return Value(uint64_t{sequence.tokens()});
    });
  }

  std::shared_ptr<Worker> worker;
};

using Self = const WorkerHandle&;

TaskHandle generate(Self self, const Conversation& conversation, const std::optional<Prompt>& prompt,
                    const ReplySettings& settings) {
  TaskHandle handle;
  const auto work = [=](Session& session, const std::shared_ptr<Task>& task) -> std::optional<Result<Value>> {
    TRY(submit(session, task, conversation, prompt, settings));
    return {};
  };
  self.worker->post(handle.task, work, true);
  return handle;
}

void bind_model_calls(nb::class_<WorkerHandle>& worker) {
  worker.def("plan", [](Self self, const std::string& name, const OpenOptions& opening, const Options& options) {
    return self.call([=](Session& session, Task& task) { return plan(session, task, name, opening, options); });
  });
  worker.def("load",
             [](Self self) { return self.call([](Session& session, Task& task) { return load(session, task); }); });
  worker.def("close", [](Self self) {
    TaskHandle handle;
    self.worker->close(handle.task);
    return handle;
  });
  worker.def("generate", generate, nb::arg(), nb::arg().none(), nb::arg());
  worker.def("embed", [](Self self, const std::vector<std::string>& texts, bool truncates) {
    return self.call([=](Session& session, Task& task) { return embed(session, task, texts, truncates); });
  });
  worker.def("reason", [](Self self, const std::vector<Message>& messages, const ReasonSettings& settings,
                          bool fits_chunk, const ReplySettings& reply) {
    return self.call(
        [=](Session& session, Task& task) { return reason(session, task, messages, settings, fits_chunk, reply); });
  });
  worker.def("tokenize", [](Self self, const std::string& text, bool as_prompt) {
    return self.call([=](Session& session, Task&) { return tokenize(session, text, as_prompt); });
  });
  worker.def("detokenize", [](Self self, const std::vector<Token>& tokens) {
    return self.call([=](Session& session, Task&) { return detokenize(session, tokens); });
  });
}

void bind_sequence_calls(nb::class_<WorkerHandle>& worker) {
  worker.def("feed", [](Self self, uint64_t number, const std::vector<Token>& tokens, bool wants_all) {
    return self.on_sequence(number, [=](Session& session, Task& task, Sequence& sequence) {
      return feed(session, task, sequence, tokens, wants_all);
    });
  });
  worker.def("fork", [](Self self, uint64_t number, uint64_t copy) {
    return self.on_sequence(number, [=](Session& session, Task&, Sequence& sequence) {
      session.sequences.emplace(copy, sequence.fork());
      return Value();
    });
  });
  worker.def("length", [](Self self, uint64_t number) {
    return self.change_sequence(number, [](Sequence&) { return Status(); });
  });
  worker.def("truncate", [](Self self, uint64_t number, uint32_t count) {
    return self.change_sequence(number, [=](Sequence& sequence) { return sequence.truncate(count); });
  });
  worker.def("save", [](Self self, uint64_t number, const std::string& path) {
    return self.change_sequence(number, [=](Sequence& sequence) { return save(sequence, path); });
  });
  worker.def("restore", [](Self self, uint64_t number, const std::string& path) {
    return self.change_sequence(number, [=](Sequence& sequence) { return load(sequence, path); });
  });
  worker.def("drop", [](Self self, uint64_t number) {
    self.worker->post(nullptr, [=](Session& session, const auto&) { return Value(session.sequences.erase(number)); });
  });
}

}  // namespace
}  // namespace plimsoll::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  using namespace plimsoll::python;
  nb::set_leak_warnings(false);  // objects that are alive when Python ends are no leak
  module.attr("version") = PLIMSOLL_VERSION;
  bind_structs(module);
  nb::class_<TaskHandle>(module, "Task")
      .def("fileno", [](const TaskHandle& self) { return self.task->descriptor(); })
      .def("take", [](const TaskHandle& self) { return self.task->take(); })
      .def("cancel", [](const TaskHandle& self) { self.task->cancelled = true; })
      .def_prop_ro("prompt_tokens", [](const TaskHandle& self) { return self.task->prompt_tokens.load(); })
      .def_prop_ro("downloaded", [](const TaskHandle& self) { return self.task->downloaded.load(); })
      .def_prop_ro("to_download", [](const TaskHandle& self) { return self.task->to_download.load(); });
  nb::class_<WorkerHandle> worker(module, "Worker");
  worker.def(nb::init<>());
  bind_model_calls(worker);
  bind_sequence_calls(worker);
}
