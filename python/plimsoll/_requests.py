"""From OpenAI's dictionaries and a call's keywords to the library's structs."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypedDict, runtime_checkable

from plimsoll import _native
from plimsoll._errors import BadUsage, filled

type Messages = str | Iterable[Mapping[str, Any]]


@runtime_checkable
class PydanticClass(Protocol):
    def model_json_schema(self) -> dict[str, Any]: ...
    def model_validate_json(self, text: str, /) -> Any: ...


type Schema = Mapping[str, Any] | PydanticClass


class Sampling(TypedDict, total=False):
    """What is left out is the model's own. Without a seed, each call has a new one."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    ignore_eos: bool


class Completion(Sampling, total=False):
    max_tokens: int | None
    stop: str | Iterable[str]
    schema: Schema | None


class Chat(Completion, total=False):
    tools: Iterable[Mapping[str, Any]] | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any]
    think: bool | Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None
    thinking_budget: int


_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "frequency_penalty")
_ROLES = {name.lower(): role for name, role in _native.Role.__members__.items()} | {"developer": _native.Role.SYSTEM}


def reply_settings(
    defaults: _native.Sampling, given: Mapping[str, Any], streams: bool = False
) -> _native.ReplySettings:
    settings = filled(_native.ReplySettings(), sampling=defaults, streams=streams)
    filled(settings.sampling, seed=secrets.randbits(64))
    filled(settings.sampling, **{name: given.get(name) for name in (*_SAMPLING, "seed")})
    return filled(settings, max_tokens=given.get("max_tokens"), ignore_eos=given.get("ignore_eos"))


def _text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    for part in content:
        if part["type"] != "text":
            raise BadUsage(f"a message has a part of type {part['type']!r}, and only text can be read")
    return "\n".join(part["text"] for part in content)


def _call_of(call: Mapping[str, Any]) -> _native.ToolCall:
    name, arguments = call["function"]["name"], call["function"].get("arguments", "{}")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return filled(_native.ToolCall(), id=call.get("id"), name=name, arguments=text)


def _message_of(message: Mapping[str, Any]) -> _native.ChatMessage:
    if message["role"] not in _ROLES:
        raise BadUsage(f"a message has the role {message['role']!r}; use one of {', '.join(_ROLES)}")
    return filled(
        _native.ChatMessage(),
        role=_ROLES[message["role"]],
        content=_text_of(message.get("content")),
        reasoning=message.get("reasoning_content"),
        calls=[_call_of(call) for call in message.get("tool_calls") or ()],
        call_id=message.get("tool_call_id"),
    )


def messages_of(messages: Messages) -> list[_native.ChatMessage]:
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    try:
        return [_message_of(message) for message in listed]
    except (KeyError, TypeError) as error:
        raise BadUsage(f'messages must be a list of dictionaries with "role" and "content" ({error!r})') from None


def _schema_text(schema: Schema | None) -> str | None:
    plain = schema.model_json_schema() if isinstance(schema, PydanticClass) else schema
    return None if plain is None else json.dumps(plain, ensure_ascii=False)


def _add_tools(conversation: _native.Conversation, tools: Iterable[Mapping[str, Any]], choice: Any) -> None:
    try:
        conversation.tools = [
            filled(
                _native.Tool(),
                name=function["name"],
                description=function.get("description"),
                parameters=_schema_text(function.get("parameters")),
                strict=function.get("strict"),
            )
            for function in (tool["function"] for tool in tools)
        ]
        if isinstance(choice, Mapping):
            filled(conversation, tool_choice=_native.ToolChoice.NAMED, named_tool=choice["function"]["name"])
    except (KeyError, TypeError) as error:
        form = '{"type": "function", "function": {"name": ...}}'
        raise BadUsage(f"tools and a tool_choice that names one have the form {form} ({error!r})") from None
    if not isinstance(choice, Mapping):
        if choice not in ("auto", "none", "required"):
            raise BadUsage(f"tool_choice is {choice!r}; use auto, none or required, or name a tool")
        conversation.tool_choice = _native.ToolChoice[choice.upper()]


def conversation_of(messages: Messages, given: Mapping[str, Any]) -> _native.Conversation:
    stop, think = given.get("stop") or (), given.get("think")
    conversation = filled(
        _native.Conversation(),
        messages=messages_of(messages),
        response_schema=_schema_text(given.get("schema")),
        thinking=None if think is None else bool(think),
        effort=think if isinstance(think, str) else None,
        thinking_budget=given.get("thinking_budget"),
        stop=[stop] if isinstance(stop, str) else list(stop),
    )
    _add_tools(conversation, given.get("tools") or (), given.get("tool_choice") or "auto")
    return conversation
