import json
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from plimsoll import _native
from plimsoll._errors import BadUsage
from plimsoll._requests import PydanticClass, Schema


@dataclass(frozen=True)
class Reply:
    """`str()` gives its text."""

    text: str
    reasoning: str
    tool_calls: list[dict[str, Any]]  # in OpenAI's form
    finish_reason: Literal["stop", "length", "tool_calls"]
    tokens: list[int] = field(repr=False)
    logprobs: list[float] = field(repr=False)  # the model's own, before any sampling setting
    prompt_tokens: int
    cached_tokens: int
    prefill_seconds: float
    decode_seconds: float
    _schema: Schema | None = field(repr=False)

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> dict[str, Any]:
        """To append to the conversation."""
        others = {"reasoning_content": self.reasoning, "tool_calls": self.tool_calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in others.items() if value}

    @property
    def parsed(self) -> Any:
        """The answer as the pydantic class that was its schema, or else as JSON."""
        if self.finish_reason == "length":
            raise BadUsage("the answer was cut short, and cannot be parsed; raise max_tokens or context")
        schema = self._schema
        return schema.model_validate_json(self.text) if isinstance(schema, PydanticClass) else json.loads(self.text)


def reply_of(done: _native.ChatReply, schema: Schema | None) -> Reply:
    message, reply = done.message, done.reply
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    return Reply(
        message.content,
        message.reasoning,
        calls,
        "length" if reply.finish == _native.Finish.LENGTH else "tool_calls" if calls else "stop",
        reply.tokens,
        reply.logprobs,
        reply.prompt_tokens,
        reply.cached_tokens,
        reply.prefill_seconds,
        reply.decode_seconds,
        schema,
    )


class Stream:
    """Gives the pieces of the answer as they are written. Closing or dropping it stops the work."""

    def __init__(self, news: Generator[_native.News], task: _native.Task, schema: Schema | None) -> None:
        self._news, self._task, self._schema = news, task, schema
        self._events: deque[_native.ReplyEvent] = deque()
        self._reply: Reply | None = None

    def _receive(self) -> bool:
        news = next(self._news, None)
        if news:
            self._events += news.events
            if news.ended:
                self._reply = reply_of(news.value, self._schema)
        return news is not None

    def events(self) -> Iterator[tuple[Literal["reasoning", "answer"], str]]:
        """The pieces of the reasoning too."""
        while self._events or self._receive():
            event = self._events.popleft() if self._events else None
            if event and event.kind == _native.EventKind.ANSWER:
                yield "answer", event.text
            if event and event.kind == _native.EventKind.REASONING:
                yield "reasoning", event.text

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        return next(text for kind, text in self.events() if kind == "answer")

    @property
    def reply(self) -> Reply:
        """The whole of it. This waits for its end."""
        while self._receive():
            pass
        if self._reply is None:
            raise BadUsage("the stream was stopped before its reply ended")
        return self._reply

    def close(self) -> None:
        self._task.cancel()
        self._news.close()
        self._events.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Trace:
    answer: str | None
    text: str
    reasoning: str


@dataclass(frozen=True)
class Reasoning:
    answer: str
    votes: int  # none if there was no majority, and the last round is then one more aggregation
    tokens: int
    rounds: list[list[Trace]] = field(repr=False)

    def __str__(self) -> str:
        return self.answer


def reasoning_of(done: _native.Reasoned) -> Reasoning:
    rounds = [
        [Trace(trace.answer, text.reply, text.reasoning) for trace, text in zip(traces, texts, strict=True)]
        for traces, texts in zip(done.result.rounds, done.texts, strict=True)
    ]
    return Reasoning(done.result.answer, done.result.votes, done.result.tokens, rounds)
