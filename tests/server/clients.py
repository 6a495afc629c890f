"""One conversation in the terms of each API, through its maker's client."""

import json
from dataclasses import dataclass, field

from openai.lib.streaming.chat import ChatCompletionStreamState

SCHEMA = {
    "type": "object",
    "properties": {"code": {"type": "string", "maxLength": 8}, "count": {"type": "integer", "enum": [7, 8]}},
    "required": ["code", "count"],
    "additionalProperties": False,
}


@dataclass
class Turn:
    text: str
    reasoning: str
    calls: list  # (name, arguments)
    ending: str  # "stop", "length" or "calls"
    prompt_tokens: int
    reply_tokens: int
    cached_tokens: int = field(compare=False)


class Client:
    """Each turn is added to `history` as the client got it, with a result for each of its calls."""

    def __init__(self, server, stream):
        self.server, self.stream, self.history = server, stream, []

    def ask(self, text=None, *, tools=False, must_call=False, schema=None, max_tokens=200, **extra):
        if text is not None:
            self.history.append({"role": "user", "content": text})
        options = self.options(tools or must_call, must_call, schema, max_tokens)
        return self.send(model="any", extra_body=extra, **options)


class Chat(Client):
    def options(self, tools, must_call, schema, max_tokens):
        options = {"messages": self.history, "max_tokens": max_tokens}
        if tools:
            options["tools"] = [{"type": "function", "function": {"name": "order", "parameters": SCHEMA}}]
        if must_call:
            options |= {"tool_choice": "required", "parallel_tool_calls": False}
        if schema is not None:
            options["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return options

    def send(self, **options):
        create = self.server.openai().chat.completions.create
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in create(stream=True, stream_options={"include_usage": True}, **options):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        else:
            reply = create(**options)
        message, usage = reply.choices[0].message, reply.usage
        calls = message.tool_calls or []
        self.history.append(message.model_dump(exclude_none=True))
        self.history += [{"role": "tool", "tool_call_id": call.id, "content": "sent"} for call in calls]
        assert len({call.id for call in calls}) == len(calls)
        assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
        return Turn(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            {"stop": "stop", "length": "length", "tool_calls": "calls"}[reply.choices[0].finish_reason],
            usage.prompt_tokens,
            usage.completion_tokens,
            usage.prompt_tokens_details.cached_tokens,
        )


class Responses(Client):
    def options(self, tools, must_call, schema, max_tokens):
        options = {"input": self.history, "max_output_tokens": max_tokens}
        if tools:
            options["tools"] = [{"type": "function", "name": "order", "parameters": SCHEMA}]
        if must_call:
            options |= {"tool_choice": "required", "parallel_tool_calls": False}
        if schema is not None:
            options["text"] = {"format": {"type": "json_schema", "name": "reply", "schema": schema}}
        return options

    def follow(self, **options):
        with self.server.openai().responses.stream(**options) as stream:
            events = list(stream)
        reply = events[-1].response
        assert events[-1].type == f"response.{reply.status}"
        assert [event.sequence_number for event in events] == list(range(len(events)))
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert [item.id for item in done] == [item.id for item in reply.output]
        for item in done:
            deltas = [event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id]
            assert "".join(deltas) == (item.arguments if item.type == "function_call" else item.content[0].text)
        return reply, done

    def send(self, **options):
        if self.stream:
            reply, items = self.follow(**options)
        else:
            reply = self.server.openai().responses.create(**options)
            items = reply.output
        calls = [item for item in items if item.type == "function_call"]
        self.history += [item.model_dump(exclude_none=True) for item in items]
        self.history += [{"type": "function_call_output", "call_id": call.call_id, "output": "sent"} for call in calls]
        return Turn(
            reply.output_text,
            "".join(item.content[0].text for item in items if item.type == "reasoning"),
            [(call.name, json.loads(call.arguments)) for call in calls],
            "length" if reply.status == "incomplete" else "calls" if calls else "stop",
            reply.usage.input_tokens,
            reply.usage.output_tokens,
            reply.usage.input_tokens_details.cached_tokens,
        )


class Messages(Client):
    def options(self, tools, must_call, schema, max_tokens):
        options = {"messages": self.history, "max_tokens": max_tokens, "thinking": {"type": "adaptive"}, "timeout": 120}
        if tools:
            options["tools"] = [{"name": "order", "input_schema": SCHEMA}]
        if must_call:
            options["tool_choice"] = {"type": "any", "disable_parallel_tool_use": True}
        if schema is not None:
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return options

    def send(self, **options):
        if self.stream:
            with self.server.anthropic().messages.stream(**options) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.server.anthropic().messages.create(**options)
        calls = [block for block in reply.content if block.type == "tool_use"]
        self.history.append({"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in reply.content]})
        if calls:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": "sent"} for call in calls]
            self.history.append({"role": "user", "content": results})
        endings = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "calls"}
        return Turn(
            "".join(block.text for block in reply.content if block.type == "text"),
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            [(call.name, call.input) for call in calls],
            endings[reply.stop_reason],
            reply.usage.input_tokens + reply.usage.cache_read_input_tokens,
            reply.usage.output_tokens,
            reply.usage.cache_read_input_tokens,
        )


def every_client(server):
    return [api(server, stream) for api in (Chat, Responses, Messages) for stream in (False, True)]


def same_turn(server, *words, **options):
    """Every API, streamed and whole, must give the same."""
    first, *others = [client.ask(*words, **options) for client in every_client(server)]
    for other in others:
        assert other == first
    return first
