"""Runs `plimsoll serve` on a free loopback port, for tests and checks, and watches it from outside."""

import http.client
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

PATIENCE_SECONDS = 120  # only so that a fault ends the run


def wait_until(condition: Callable[[], object]) -> None:
    """Counts its pauses, not the clock, which runs on while a job is suspended."""
    for _ in range(100 * PATIENCE_SECONDS):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError("the server did not get there")


def allow_open_files() -> None:
    """For this process, which may hold a thousand connections."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def events_of(response: http.client.HTTPResponse) -> Iterator[Any]:
    """The data of each server-sent event, parsed."""
    for line in response:
        if line.startswith(b"data: ") and line != b"data: [DONE]\n":
            yield json.loads(line.removeprefix(b"data: "))


class ServerProcess:
    socket_timeout: float | None = PATIENCE_SECONDS
    keeps_its_plan = True  # a sanitizer takes far more

    def __init__(self, program: str | Path, model: str | Path | list[Any], *flags: object, **options: Any):
        """`model` may be a list. The options are for Popen."""
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        models = model if isinstance(model, list) else [model]
        command = [str(word) for word in (program, "serve", *models, "--port", 0, "--json", *flags)]
        with self._log.open("wb") as log:
            options.setdefault("stderr", log)
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        assert self.process.stdout is not None
        with self.process.stdout as out:
            line = out.readline()
        if not line:
            raise RuntimeError(f"the server did not start:\n{self.log()}")
        started = json.loads(line)
        self.url: str = started["url"]
        self.port = int(self.url.rpartition(":")[2])
        self.context: int = started["context"]
        self.planned_bytes: int = started["planned_bytes"]
        wait_until(lambda: self.request("/health").status == 200)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Unless it has been stopped, it must still be running within its plan, and must end cleanly."""
        try:
            if error is None and self.process.returncode is None:
                assert self.process.poll() is None, self.log()
                assert self.peak_bytes() <= self.planned_bytes or not self.keeps_its_plan
                self.process.terminate()
                wait_until(lambda: self.process.poll() is not None)
                assert self.process.returncode == 0, self.log()
        finally:
            self.process.kill()
            self.process.wait()
            self._folder.cleanup()

    def send(self, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> http.client.HTTPConnection:
        """A dict is sent as JSON, and no body makes it a GET."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.socket_timeout)
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, dict(headers or {}))
        return connection

    def request(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPResponse:
        return self.send(path, body, headers).getresponse()

    def json(self, path: str, body: Any = None, status: int = 200) -> Any:
        with self.request(path, body) as response:
            text = response.read()
        assert response.status == status, text
        return json.loads(text)

    def requests_in_progress(self) -> list[dict[str, int]]:
        return list(self.json("/plan")["live"]["requests"])

    def live_bytes(self) -> dict[str, int]:
        return {item["name"]: item["bytes"] for item in self.json("/plan")["live"]["items"]}

    def metrics(self) -> dict[str, float]:
        lines = self.request("/metrics").read().decode().splitlines()
        pairs = (line.removeprefix("plimsoll_").rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in pairs}

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def status(self, field: str) -> int:
        """A number from the kernel's account of the process."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def peak_bytes(self) -> int:
        return self.status("VmHWM") * 1024

    def threads(self) -> int:
        """Not counting the workers that the kernel starts and ends for io_uring."""
        count = 0
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                count += not (task / "comm").read_text().startswith("iou-")
        return count

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
