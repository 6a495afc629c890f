import subprocess
import sys
from dataclasses import replace

import pytest
import server_soak


@pytest.mark.measures_memory
def test_a_short_soak_on_streamed_experts_passes(program, models):
    flags = ["--seconds", "2", "--rounds", "2", "--threads", "1", "--expert-cache", "6MiB", "--shrink", "30"]
    command = [sys.executable, server_soak.__file__, program, models / "quantized.gguf", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "short, answered" in done.stdout, done.stdout + done.stderr


def test_it_notices_growth():
    first = server_soak.Sample(1, 1, resident=0, heap=0, mapped_outside_pool=0, threads=50, open_files=6)
    assert replace(first, heap=1000).grown_since([first]) == []
    for name, value in {"heap": 1 << 20, "mapped_outside_pool": 8 << 20, "threads": 51, "open_files": 7}.items():
        assert replace(first, **{name: value}).grown_since([first]) == [name]
