import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = ROOT / "build" / "plimsoll"

# Under nohup the program would rightly ignore SIGHUP too. Unlike ignoring it, a handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    peak_bytes: int  # as the kernel reports it to the parent

    @property
    def json(self):
        return json.loads(self.stdout)


# A child's peak starts from its parent's, so a small parent starts it and reports.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{os.waitstatus_to_exitcode(status)} {usage.ru_maxrss * 1024}")
"""


def run_plimsoll(*words, status=0, stdin=b""):
    with tempfile.NamedTemporaryFile("r") as report:
        command = [sys.executable, "-IS", "-c", MEASURE, report.name, PROGRAM, *map(str, words)]
        done = subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=600)
        code, peak = map(int, report.read().split())
    outcome = Outcome(code, done.stdout.decode(), done.stderr.decode(errors="replace"), peak)
    assert outcome.status == status, outcome.stderr
    return outcome


@pytest.fixture(scope="session")
def plimsoll():
    """Runs the program, and checks its exit status."""
    return run_plimsoll


@pytest.fixture(scope="session")
def program():
    return os.fspath(PROGRAM)


@pytest.fixture(scope="session")
def models():
    return ROOT / "build" / "test-models"


@pytest.fixture
def lavapipe(monkeypatch):
    """Makes Mesa's software device the only one."""
    monkeypatch.setenv("VK_DRIVER_FILES", f"{sys.prefix}/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json")
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(ROOT / "build" / "shader-cache"))
