"""Waiting for the model's own thread."""

import select
import sys
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any

from plimsoll import _native
from plimsoll._errors import PlimsollError, exception_for, warn

_PROGRESS_MILLISECONDS = 500


def _wait(task: _native.Task, milliseconds: int | None = None) -> _native.News:
    readable = select.poll()
    readable.register(task, select.POLLIN)
    readable.poll(milliseconds)
    return task.take()


def _heed(news: _native.News) -> _native.News:
    for message in news.warnings:
        warn(message)
    return news


def _close(worker: _native.Worker) -> None:
    closing = worker.close()
    while not _wait(closing).ended:
        pass


class Engine:
    """Whatever uses a model keeps this alive. The model is closed with it, or when Python ends."""

    def __init__(self) -> None:
        self.worker = _native.Worker()
        self.plan: _native.Plan | None = None
        self.close = weakref.finalize(self, _close, self.worker)

    def follow(self, task: _native.Task, milliseconds: int | None = None) -> Generator[_native.News]:
        """Up to the task's end. The work stops if this is dropped or interrupted."""
        try:
            while True:
                news = _heed(_wait(task, milliseconds))
                if news.error:
                    raise exception_for(news.error, self.plan, task.prompt_tokens)
                yield news
                if news.ended:
                    return
        finally:
            task.cancel()

    def finish(self, task: _native.Task) -> Any:
        *_, last = self.follow(task)
        return last.value

    def finish_each(self, starts: Iterable[Callable[[], _native.Task]], width: int) -> Generator[tuple[int, Any]]:
        """Keeps `width` tasks going. Gives each one's index with its value or its error, as they end."""
        pending, running, readable = enumerate(starts), dict[int, tuple[int, _native.Task]](), select.poll()
        try:
            while True:
                while len(running) < width and (item := next(pending, None)):
                    try:
                        task = item[1]()
                    except PlimsollError as error:
                        yield item[0], error
                        continue
                    running[task.fileno()] = item[0], task
                    readable.register(task, select.POLLIN)
                if not running:
                    return
                for descriptor, _ in readable.poll():
                    index, task = running[descriptor]
                    news = _heed(task.take())
                    if news.ended:
                        readable.unregister(running.pop(descriptor)[1])
                        yield (
                            index,
                            exception_for(news.error, self.plan, task.prompt_tokens) if news.error else news.value,
                        )
        finally:
            for _, task in running.values():
                task.cancel()

    def load(self) -> None:
        task = self.worker.load()
        shown = 0
        for _ in self.follow(task, _PROGRESS_MILLISECONDS):
            if task.to_download and task.downloaded > shown and sys.stderr and sys.stderr.isatty():
                shown = task.downloaded
                end = "\n" if shown == task.to_download else ""
                print(f"\rDownloading: {shown >> 20} of {task.to_download >> 20} MiB", end=end, file=sys.stderr)
