import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, Self, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from plimsoll import _native
from plimsoll._errors import BadUsage, PlimsollError, exception_for, filled, warn
from plimsoll._plan import AnyPath, Options, check_keywords, make_plan, plan_of
from plimsoll._replies import Reasoning, Reply, Stream, reasoning_of, reply_of
from plimsoll._requests import Chat, Completion, Messages, Sampling, conversation_of, messages_of, reply_settings
from plimsoll._sequence import Sequence, rows_of, token_ids
from plimsoll._tasks import Engine

_TEXTS_AT_ONCE = 32


class LLM:
    """A loaded model. Any number of threads may use it, and their replies are computed together."""

    def __init__(self, engine: Engine, planned: _native.Planned) -> None:
        self._engine, self._planned = engine, planned
        self.plan = plan_of(planned)

    def __repr__(self) -> str:
        return f"<plimsoll.LLM {self.plan.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops its work, and gives its memory back."""
        self._engine.close()

    def _start(
        self, messages: Messages, prompt: str | list[int] | None, given: Mapping[str, Any], stream: bool
    ) -> _native.Task:
        settings = reply_settings(self._planned.sampling, given, stream)
        return self._engine.worker.generate(conversation_of(messages, given), prompt, settings)

    def _reply(self, task: _native.Task, given: Completion, stream: bool) -> Reply | Stream:
        schema = given.get("schema")
        return (
            Stream(self._engine.follow(task), task, schema) if stream else reply_of(self._engine.finish(task), schema)
        )

    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **given: Unpack[Chat]) -> Reply: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **given: Unpack[Chat]) -> Stream: ...
    def chat(self, messages: Messages, *, stream: bool = False, **given: Unpack[Chat]) -> Reply | Stream:
        """The assistant's next message. `messages` is a list of OpenAI's dictionaries, or the user's one message."""
        check_keywords(given, Chat)
        return self._reply(self._start(messages, None, given, stream), given, stream)

    @overload
    def complete(
        self, prompt: str | Iterable[int], *, stream: Literal[False] = False, **given: Unpack[Completion]
    ) -> Reply: ...
    @overload
    def complete(
        self, prompt: str | Iterable[int], *, stream: Literal[True], **given: Unpack[Completion]
    ) -> Stream: ...
    def complete(
        self, prompt: str | Iterable[int], *, stream: bool = False, **given: Unpack[Completion]
    ) -> Reply | Stream:
        """Goes on from a text with no template. It reads control tokens there, so give it nobody else's text."""
        check_keywords(given, Completion)
        return self._reply(
            self._start((), prompt if isinstance(prompt, str) else token_ids(prompt), given, stream), given, stream
        )

    @overload
    def batch(
        self, chats: Iterable[Messages], *, return_exceptions: Literal[False] = False, **given: Unpack[Chat]
    ) -> list[Reply]: ...
    @overload
    def batch(
        self, chats: Iterable[Messages], *, return_exceptions: Literal[True], **given: Unpack[Chat]
    ) -> list[Reply | PlimsollError]: ...
    def batch(self, chats: Iterable[Messages], *, return_exceptions: bool = False, **given: Unpack[Chat]) -> list[Any]:
        """`chat` for each, `parallel` at a time. With `return_exceptions`, one that fails costs no other its reply."""
        check_keywords(given, Chat)
        if isinstance(chats, str):
            raise BadUsage("batch takes a list of prompts or of conversations")
        results: dict[int, Reply | PlimsollError] = {}
        width = 2 * self._planned.plan.options.parallel
        starts = (partial(self._start, chat, None, given, False) for chat in chats)
        for index, done in self._engine.finish_each(starts, width):
            if isinstance(done, PlimsollError) and not return_exceptions:
                done.add_note(f"It is number {index} of the batch; with return_exceptions=True the others go on.")
                raise done
            results[index] = done if isinstance(done, PlimsollError) else reply_of(done, given.get("schema"))
        return [results[index] for index in range(len(results))]

    def embed(self, texts: str | Iterable[str], *, truncate: bool = False) -> NDArray[np.float32]:
        """A vector of length 1 for a text, or a row for each of several. It needs an embedding model."""
        if isinstance(texts, str):
            return self.embed([texts], truncate=truncate).reshape(-1)
        width = self._planned.embedding_size
        groups = [
            rows_of(self._engine.finish(self._engine.worker.embed(list(group), truncate)), width)
            for group in itertools.batched(texts, _TEXTS_AT_ONCE)
        ]
        return np.concatenate([np.empty((0, width), np.float32), *groups])

    def reason(
        self,
        problem: Messages,
        *,
        rounds: int = 2,
        parallel: int = 2,
        subsample: int | None = None,
        chunk_tokens: int | None = None,
        tail_tokens: int | None = None,
        **given: Unpack[Sampling],
    ) -> Reasoning:
        """Markovian RSA: rounds of `parallel` sampled traces, each of which sees the ends of some before it."""
        check_keywords(given, Sampling)
        messages = [
            filled(_native.Message(), role=each.role.name.lower(), content=each.content)
            for each in messages_of(problem)
        ]
        settings = filled(_native.ReasonSettings(), rounds=rounds, parallel=parallel, subsample=subsample)
        filled(settings, chunk_tokens=chunk_tokens, tail_tokens=tail_tokens)
        reply = reply_settings(self._planned.reason_sampling, given)
        return reasoning_of(
            self._engine.finish(self._engine.worker.reason(messages, settings, chunk_tokens is None, reply))
        )

    def sequence(self) -> Sequence:
        return Sequence(self._engine, self._planned.vocabulary_size)

    def tokenize(self, text: str) -> list[int]:
        """With no BOS, and no control token whatever the text spells."""
        return list(self._engine.finish(self._engine.worker.tokenize(text, False)))

    def detokenize(self, tokens: Iterable[int]) -> str:
        return str(self._engine.finish(self._engine.worker.detokenize(token_ids(tokens))))


def load(model: AnyPath, **options: Unpack[Options]) -> LLM:
    """Plans, raises `DoesNotFit` if it must, and only then downloads and loads.

    `model` is a GGUF file, a folder, a name from `plimsoll list`, or OWNER/NAME[:QUANT] on Hugging Face. `memory`
    bounds Plimsoll's own bytes, and not Python's.
    """
    engine = Engine()
    try:
        planned = make_plan(engine, model, options)
        if planned.plan.refusal:
            raise exception_for(planned.plan.refusal, planned.plan)
        for message in planned.plan.warnings:
            warn(message)
        engine.load()
    except BaseException:
        engine.close()
        raise
    return LLM(engine, planned)
