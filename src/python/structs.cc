#include "python/structs.h"

#include "base/machine.h"
#include "python/calls.h"

namespace plimsoll::python {
namespace {

namespace nb = nanobind;

Bytes size_of(const std::string& text) {
  const Result<MachineLimits> machine = read_machine_limits();
  const Result<Bytes> size = machine.ok() ? parse_size(text, machine->total) : machine.error();
  if (!size.ok()) throw nb::value_error(size.error().message.c_str());
  return *size;
}

void bind_plans(nb::module_& module) {
  nb::class_<Bytes>(module, "Bytes")
      .def_static("parse", size_of)
      .def_prop_ro("count", &Bytes::count)
      .def("__str__", [](Bytes bytes) { return to_string(bytes); });
  nb::enum_<KvType>(module, "KvType")
      .value("F16", KvType::kF16)
      .value("F32", KvType::kF32)
      .value("Q8_0", KvType::kQ8_0);
  nb::class_<KvTypes>(module, "KvTypes")
      .def(nb::init<>())
      .def_rw("keys", &KvTypes::keys)
      .def_rw("values", &KvTypes::values);
  nb::class_<OpenOptions>(module, "OpenOptions").def(nb::init<>()).def_rw("chat_template", &OpenOptions::chat_template);
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("memory", &Options::memory)
      .def_rw("machine_memory", &Options::machine_memory)
      .def_rw("context", &Options::context)
      .def_rw("parallel", &Options::parallel)
      .def_rw("chunk", &Options::chunk)
      .def_rw("threads", &Options::threads)
      .def_rw("kv_types", &Options::kv_types)
      .def_rw("expert_cache", &Options::expert_cache)
      .def_rw("draft", &Options::draft)
      .def_rw("reserve", &Options::reserve)
      .def_rw("prefix_cache", &Options::prefix_cache)
      .def_rw("cache_dir", &Options::cache_dir)
      .def_rw("cache_dir_size", &Options::cache_dir_size)
      .def_rw("gpu", &Options::gpu)
      .def_rw("gpu_memory", &Options::gpu_memory)
      .def_rw("dense_attention", &Options::dense_attention);
  nb::enum_<ErrorKind>(module, "ErrorKind")
      .value("FAILED", ErrorKind::kFailed)
      .value("BAD_USAGE", ErrorKind::kBadUsage)
      .value("DOES_NOT_FIT", ErrorKind::kDoesNotFit)
      .value("BAD_MODEL", ErrorKind::kBadModel)
      .value("BUSY", ErrorKind::kBusy)
      .value("CANCELLED", ErrorKind::kCancelled);
  nb::class_<Error>(module, "Error").def_ro("kind", &Error::kind).def_ro("message", &Error::message);
  nb::class_<PlanItem>(module, "PlanItem").def_ro("name", &PlanItem::name).def_ro("bytes", &PlanItem::bytes);
  nb::class_<Plan>(module, "Plan")
      .def_ro("refusal", &Plan::refusal)
      .def_ro("warnings", &Plan::warnings)
      .def_ro("options", &Plan::options)
      .def_ro("items", &Plan::items)
      .def_ro("gpu_items", &Plan::gpu_items)
      .def_ro("planned", &Plan::planned)
      .def_ro("limit", &Plan::limit)
      .def_ro("min_memory", &Plan::min_memory)
      .def_ro("dense_memory", &Plan::dense_memory)
      .def_ro("resident_memory", &Plan::resident_memory)
      .def_ro("max_context", &Plan::max_context);
  nb::class_<Planned>(module, "Planned")
      .def_ro("name", &Planned::name)
      .def_ro("family", &Planned::family)
      .def_ro("vocabulary_size", &Planned::vocabulary_size)
      .def_ro("embedding_size", &Planned::embedding_size)
      .def_ro("sampling", &Planned::sampling)
      .def_ro("reason_sampling", &Planned::reason_sampling)
      .def_ro("plan", &Planned::plan)
      .def_ro("read_per_token", &Planned::read_per_token);
}

void bind_requests(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def(nb::init<>())
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("min_p", &Sampling::min_p)
      .def_rw("repeat_penalty", &Sampling::repeat_penalty)
      .def_rw("presence_penalty", &Sampling::presence_penalty)
      .def_rw("frequency_penalty", &Sampling::frequency_penalty)
      .def_rw("seed", &Sampling::seed);
  nb::class_<ReplySettings>(module, "ReplySettings")
      .def(nb::init<>())
      .def_rw("sampling", &ReplySettings::sampling)
      .def_rw("max_tokens", &ReplySettings::max_tokens)
      .def_rw("ignore_eos", &ReplySettings::ignore_eos)
      .def_rw("streams", &ReplySettings::streams);
  nb::enum_<Role>(module, "Role")
      .value("SYSTEM", Role::kSystem)
      .value("USER", Role::kUser)
      .value("ASSISTANT", Role::kAssistant)
      .value("TOOL", Role::kTool);
  nb::enum_<ToolChoice>(module, "ToolChoice")
      .value("AUTO", ToolChoice::kAuto)
      .value("NONE", ToolChoice::kNone)
      .value("REQUIRED", ToolChoice::kRequired)
      .value("NAMED", ToolChoice::kNamed);
  nb::class_<ToolCall>(module, "ToolCall")
      .def(nb::init<>())
      .def_rw("id", &ToolCall::id)
      .def_rw("name", &ToolCall::name)
      .def_rw("arguments", &ToolCall::arguments);
  nb::class_<ChatMessage>(module, "ChatMessage")
      .def(nb::init<>())
      .def_rw("role", &ChatMessage::role)
      .def_rw("content", &ChatMessage::content)
      .def_rw("reasoning", &ChatMessage::reasoning)
      .def_rw("calls", &ChatMessage::calls)
      .def_rw("call_id", &ChatMessage::call_id);
  nb::class_<Tool>(module, "Tool")
      .def(nb::init<>())
      .def_rw("name", &Tool::name)
      .def_rw("description", &Tool::description)
      .def_rw("parameters", &Tool::parameters)
      .def_rw("strict", &Tool::strict);
  nb::class_<Conversation>(module, "Conversation")
      .def(nb::init<>())
      .def_rw("messages", &Conversation::messages)
      .def_rw("tools", &Conversation::tools)
      .def_rw("tool_choice", &Conversation::tool_choice)
      .def_rw("named_tool", &Conversation::named_tool)
      .def_rw("response_schema", &Conversation::response_schema)
      .def_rw("thinking", &Conversation::thinking)
      .def_rw("thinking_budget", &Conversation::thinking_budget)
      .def_rw("effort", &Conversation::effort)
      .def_rw("stop", &Conversation::stop);
  nb::class_<Message>(module, "Message")
      .def(nb::init<>())
      .def_rw("role", &Message::role)
      .def_rw("content", &Message::content);
  nb::class_<ReasonSettings>(module, "ReasonSettings")
      .def(nb::init<>())
      .def_rw("rounds", &ReasonSettings::rounds)
      .def_rw("parallel", &ReasonSettings::parallel)
      .def_rw("subsample", &ReasonSettings::subsample)
      .def_rw("chunk_tokens", &ReasonSettings::chunk_tokens)
      .def_rw("tail_tokens", &ReasonSettings::tail_tokens);
}

void bind_replies(nb::module_& module) {
  nb::enum_<Finish>(module, "Finish")
      .value("END_OF_TURN", Finish::kEndOfTurn)
      .value("STOP_STRING", Finish::kStopString)
      .value("LENGTH", Finish::kLength)
      .value("CANCELLED", Finish::kCancelled);
  nb::enum_<ReplyEvent::Kind>(module, "EventKind")
      .value("REASONING", ReplyEvent::Kind::kReasoning)
      .value("ANSWER", ReplyEvent::Kind::kAnswer)
      .value("CALL_START", ReplyEvent::Kind::kCallStart)
      .value("ARGUMENTS", ReplyEvent::Kind::kArguments)
      .value("CALL_END", ReplyEvent::Kind::kCallEnd);
  nb::class_<ReplyEvent>(module, "ReplyEvent").def_ro("kind", &ReplyEvent::kind).def_ro("text", &ReplyEvent::text);
  nb::class_<Reply>(module, "Reply")
      .def_ro("tokens", &Reply::tokens)
      .def_ro("logprobs", &Reply::logprobs)
      .def_ro("finish", &Reply::finish)
      .def_ro("prompt_tokens", &Reply::prompt_tokens)
      .def_ro("cached_tokens", &Reply::cached_tokens)
      .def_ro("prefill_seconds", &Reply::prefill_seconds)
      .def_ro("decode_seconds", &Reply::decode_seconds);
  nb::class_<ChatReply>(module, "ChatReply").def_ro("message", &ChatReply::message).def_ro("reply", &ChatReply::reply);
  nb::class_<Trace>(module, "Trace").def_ro("answer", &Trace::answer);
  nb::class_<TraceText>(module, "TraceText")
      .def_ro("reasoning", &TraceText::reasoning)
      .def_ro("reply", &TraceText::reply);
  nb::class_<ReasonResult>(module, "ReasonResult")
      .def_ro("answer", &ReasonResult::answer)
      .def_ro("votes", &ReasonResult::votes)
      .def_ro("rounds", &ReasonResult::rounds)
      .def_ro("tokens", &ReasonResult::tokens);
  nb::class_<Reasoned>(module, "Reasoned").def_ro("result", &Reasoned::result).def_ro("texts", &Reasoned::texts);
  nb::class_<Floats>(module, "Floats").def("to_bytes", [](const Floats& floats) {
    return nb::bytearray(floats.values.data(), floats.values.size() * sizeof(float));
  });
  nb::class_<Task::News>(module, "News")
      .def_ro("events", &Task::News::events)
      .def_ro("warnings", &Task::News::warnings)
      .def_ro("error", &Task::News::error)
      .def_ro("value", &Task::News::value)
      .def_ro("ended", &Task::News::ended);
}

}  // namespace

void bind_structs(nb::module_& module) {
  bind_plans(module);
  bind_requests(module);
  bind_replies(module);
}

}  // namespace plimsoll::python
