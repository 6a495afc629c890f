import itertools
import operator
import os
import tempfile
import weakref
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from plimsoll import _native
from plimsoll._errors import BadUsage
from plimsoll._plan import AnyPath, path_text
from plimsoll._tasks import Engine

_numbers = itertools.count()


def token_ids(tokens: Iterable[int]) -> list[int]:
    ids = [operator.index(token) for token in tokens]
    if not all(0 <= token < 2**31 for token in ids):
        raise BadUsage("a token is outside the model's vocabulary")
    return ids


def rows_of(floats: _native.Floats, width: int) -> NDArray[np.float32]:
    return np.frombuffer(floats.to_bytes(), np.float32).reshape(-1, width)


class Sequence:
    """A run of tokens that you feed by hand. An operation that fails changes nothing."""

    def __init__(self, engine: Engine, vocabulary_size: int) -> None:
        self._engine, self._vocabulary_size, self._number = engine, vocabulary_size, next(_numbers)
        weakref.finalize(self, engine.worker.drop, self._number)

    def __len__(self) -> int:
        return int(self._engine.finish(self._engine.worker.length(self._number)))

    def feed(self, tokens: str | Iterable[int], *, all_logits: bool = False) -> NDArray[np.float32]:
        """Gives the logits of the next token, or with `all_logits` a row after each of these.

        A text never yields a control token. In an empty sequence it starts with a BOS, if the model expects one.
        """
        engine = self._engine
        ids = (
            engine.finish(engine.worker.tokenize(tokens, len(self) == 0))
            if isinstance(tokens, str)
            else token_ids(tokens)
        )
        if not ids:
            raise BadUsage("there is no token to feed")
        rows = rows_of(engine.finish(engine.worker.feed(self._number, ids, all_logits)), self._vocabulary_size)
        return rows if all_logits else rows.reshape(-1)

    def fork(self) -> "Sequence":
        """A copy that shares its memory until either changes."""
        copy = Sequence(self._engine, self._vocabulary_size)
        self._engine.finish(self._engine.worker.fork(self._number, copy._number))
        return copy

    def truncate(self, count: int) -> None:
        """Keeps the first `count` tokens. A stateful model can keep only none or all."""
        if not 0 <= count < 2**32:
            raise BadUsage(f"count cannot be {count}")
        self._engine.finish(self._engine.worker.truncate(self._number, count))

    def save(self, path: AnyPath) -> None:
        """The file takes its name once it is whole."""
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path_text(path)) or ".") as folder:
            unfinished = os.path.join(folder, "sequence")
            self._engine.finish(self._engine.worker.save(self._number, unfinished))
            os.replace(unfinished, path_text(path))

    def load(self, path: AnyPath) -> None:
        """Replaces its tokens by those that were saved with the same model."""
        self._engine.finish(self._engine.worker.restore(self._number, path_text(path)))
