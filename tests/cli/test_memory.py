"""The line is never crossed, measured from outside, on two layers of the full-width synthetic model."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT

MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "model.gguf"
    subprocess.run([sys.executable, ROOT / "tools" / "synth_moe.py", path, "--layers", "2"], check=True)
    yield path
    path.unlink()


def words(count):
    return " ".join("".join(chr(97 + i * k % 26) for k in (1, 7, i // 26 + 1)) for i in range(count))


def cached_bytes(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        address = np.frombuffer(mapped, np.uint8).ctypes.data
        pages = np.zeros(len(mapped) // mmap.PAGESIZE + 1, np.uint8)
        arguments = ctypes.c_void_p(address), ctypes.c_size_t(len(mapped)), ctypes.c_void_p(pages.ctypes.data)
        assert ctypes.CDLL(None).mincore(*arguments) == 0
    return int((pages & 1).sum()) * mmap.PAGESIZE


def test_a_model_far_above_the_limit_fills_its_context_within_the_plan(plimsoll, model):
    limit = 375 * MIB
    assert model.stat().st_size > 3 * limit
    options = ["--memory", limit, "--context", 700]
    plan = plimsoll("plan", model, *options, "--json").json
    run = plimsoll("run", model, *options, "--ignore-eos", "--json", words(620))
    reply = run.json
    assert reply["prompt_tokens"] + len(reply["tokens"]) == 700
    assert reply["planned_bytes"] == plan["planned_bytes"] <= limit
    assert 0.9 * plan["planned_bytes"] <= run.peak_bytes <= plan["planned_bytes"]
    assert reply["peak_bytes"] == pytest.approx(run.peak_bytes, abs=2 * MIB)


@pytest.mark.parametrize("context", [[], ["--context", 100]])
def test_it_runs_at_the_least_memory_and_is_refused_just_below(plimsoll, model, context):
    least = plimsoll("plan", model, *context, "--json").json["min_memory_bytes"]
    request = [*context, "--max-tokens", 4, "--json", words(20)]
    run = plimsoll("run", model, "--memory", least, *request)
    assert run.peak_bytes <= run.json["planned_bytes"] == least
    roomy = plimsoll("run", model, "--memory", "700MiB", *request).json
    assert (run.json["tokens"], run.json["logprobs"]) == (roomy["tokens"], roomy["logprobs"])

    refusal = plimsoll("run", model, "--memory", least - 1, *request, status=3)
    assert str(least) in refusal.stderr and str(least - 1) in refusal.stderr and "would fit" in refusal.stderr
    assert refusal.peak_bytes < 64 * MIB  # no weight was read


def test_nothing_hides_in_the_page_cache(plimsoll, model):
    with open(model, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes(model) > MIB:
        pytest.skip("the temporary folder is held in memory")
    reply = plimsoll("run", model, "--memory", "400MiB", "--max-tokens", 4, "--json", words(20)).json
    assert reply["read_bytes"] > 400 * MIB
    assert cached_bytes(model) <= 2 * MIB


def test_the_smallest_model_stays_within_its_plan_too(plimsoll, models):
    options = ["--context", 2048, "--threads", 3]
    least = plimsoll("plan", models / "llama", *options, "--json").json["min_memory_bytes"]
    run = plimsoll("run", models / "llama", *options, "--memory", least, "--ignore-eos", "--json", "Hello")
    assert run.peak_bytes <= least


def test_a_huge_prompt_is_refused_within_the_limit(plimsoll, models):
    least = plimsoll("plan", models / "llama", "--json").json["min_memory_bytes"]
    for size in (100_000, 3_000_000, 40_000_000):
        command = ["run", models / "llama", "--memory", least, "--prompt-file", "-"]
        assert plimsoll(*command, stdin=b"word " * (size // 5), status=3).peak_bytes <= least


def test_dense_weights_stream_within_the_plan_and_the_start_says_so(plimsoll, model):
    request = [model, words(60), "--context", 256, "--max-tokens", 4, "--temperature", 0, "--ignore-eos", "--json"]
    plan = plimsoll("plan", model, "--context", 256, "--json").json
    least, enough = plan["min_memory_bytes"], plan["dense_memory_bytes"]
    assert 2 * least < enough
    streamed, resident = (plimsoll("run", *request, "--memory", limit) for limit in (least, enough))
    assert streamed.peak_bytes <= streamed.json["planned_bytes"] <= least
    assert streamed.json["logprobs"] == resident.json["logprobs"]
    assert f"--memory {-(-enough // MIB)}MiB would avoid that" in streamed.stderr
    assert "dense weights" not in resident.stderr
    assert cached_bytes(model) < 16 * MIB
