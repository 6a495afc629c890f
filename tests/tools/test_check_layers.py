"""The check of the layers, on small trees."""

import subprocess
import sys

import check_layers
import pytest


@pytest.fixture
def check(tmp_path):
    def run(name, line):
        (tmp_path / "CMakeLists.txt").write_text("foreach(layer base text engine reason hub server cli)\n")
        for folder in (tmp_path / "src", (tmp_path / name).parent):
            folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"// A file.\n{line}\n")
        return subprocess.run([sys.executable, check_layers.__file__, tmp_path], capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("name", "line", "fault"),
    [
        ("src/text/chat/a.cc", '#include "engine/job.h"', "a.cc:2: text includes engine/"),
        ("src/server/a.h", '#include "engine/job.h"', "server includes engine/"),
        ("src/reason/a.cc", "#include <text/tokenizer.h>", "reason includes text/"),
        ("src/reason/a.cc", '#include "server/log.h"', "reason includes server/"),
        ("src/cli/a.cc", '#include "hub/remote.h"', "cli includes hub/"),
        ("src/cli/a.cc", '#include "../hub/remote.h"', "cli includes ../"),
        ("include/plimsoll/a.h", '#include "base/errors.h"', "plimsoll includes base/"),
        ("src/engine/a.cc", 'return failed("raise --memory");', "names the flag --memory"),
        ("src/other/a.cc", "", "does not list this layer"),
    ],
)
def test_a_fault_is_named(check, name, line, fault):
    done = check(name, line)
    assert done.returncode == 1
    assert fault in done.stderr


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("src/engine/a.cc", '#include "text/tokenizer.h"'),
        ("src/base/a.cc", '#include "plimsoll/result.h"'),
        ("src/cli/a.cc", '#include "reason/rounds.h"'),
        ("src/server/a.cc", "#include <fmt/format.h>"),
        ("src/cli/a.cc", 'warn("raise --memory");'),
        ("src/engine/a.cc", 'say("a", --count, "b");'),
    ],
)
def test_what_is_allowed_passes(check, name, line):
    assert check(name, line).returncode == 0
