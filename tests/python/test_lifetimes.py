"""Threads, interruptions, and objects that go in any order."""

import gc
import itertools
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import plimsoll
import pytest
from modelgen.chat_models import write_random
from server_process import wait_until

# So long that a test would not see its end.
ENDLESS = {"ignore_eos": True, "temperature": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("python") / "chat.gguf", context=1 << 20)


def load(model, **options):
    return plimsoll.load(model, threads=1, context=1 << 20, **options)


def threads():
    return len(list(Path("/proc/self/task").iterdir()))


def run_python(script, model):
    start = f"import plimsoll\nllm = plimsoll.load({str(model)!r}, threads=1, context=1 << 20, parallel=1)\n"
    command = [sys.executable, "-c", start + f"ENDLESS = {ENDLESS}\n" + textwrap.dedent(script)]
    done = subprocess.run(
        command, cwd=Path(plimsoll.__file__).parent.parent, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_threads_are_answered_together_as_if_alone(model):
    with load(model, parallel=3) as llm, ThreadPoolExecutor(40) as pool:

        def ask(seed):
            return llm.chat("Hi", seed=seed, max_tokens=10, **ENDLESS).logprobs

        expected = [ask(seed) for seed in range(40)]
        with llm.chat("Go on", stream=True, **ENDLESS):
            assert list(pool.map(ask, range(40))) == expected


@pytest.mark.parametrize("how", ["dropped", "closed", "never read"])
def test_a_stream_that_is_let_go_frees_the_only_place(model, how):
    with load(model, parallel=1) as llm:
        stream = llm.chat("Go on", stream=True, **ENDLESS)
        assert how == "never read" or next(stream)
        if how == "closed":
            stream.close()
        else:
            del stream
        assert llm.chat("Hi", max_tokens=1).tokens


def test_closing_ends_the_calls_of_other_threads(model):
    llm = load(model, parallel=1)
    stream, sequence = llm.chat("Go on", stream=True, **ENDLESS), llm.sequence()
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(llm.chat, "Hi") for _ in range(3)]
        llm.close()
    for ask in (*(call.result for call in waiting), lambda: list(stream), lambda: sequence.feed([1])):
        with pytest.raises(plimsoll.BadUsage, match="closed"):
            ask()
    llm.close()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_objects_go_in_any_order_and_the_last_takes_the_model_with_it(model, order):
    before = threads()
    llm = load(model, parallel=2)
    objects = {0: llm, 1: llm.sequence(), 2: llm.chat("Go on", stream=True, **ENDLESS)}
    uses = {0: lambda it: it.tokenize("a"), 1: lambda it: it.fork().feed([1]).size, 2: next}
    del llm
    for index in order:
        del objects[index]
        gc.collect()
        assert all(uses[kind](it) for kind, it in objects.items())
    wait_until(lambda: threads() <= before)


@pytest.mark.parametrize(
    "call",
    [
        "llm.chat('Hi', **ENDLESS)",
        "llm.batch(['Hi'] * 9, **ENDLESS)",
        "llm.complete([1] * 900_000)",
        "llm.reason('Hi', chunk_tokens=300_000, ignore_eos=True)",
        "sequence.feed([1] * 900_000)",
    ],
)
def test_ctrl_c_stops_the_work_and_other_threads_run_meanwhile(model, call):
    script = f"""
        import os, signal, threading
        sequence = llm.sequence()
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print(len(llm.chat("Hi", max_tokens=1).tokens), len(sequence))
    """
    assert run_python(script, model) == "1 0\n"


def test_python_ends_cleanly_in_the_middle_of_work_and_a_forked_child_is_told(model):
    script = """
        import contextlib, os, threading, warnings
        stream = llm.chat("Go on", stream=True, **ENDLESS)
        def ask():
            with contextlib.suppress(plimsoll.BadUsage):
                llm.chat("Hi")
        threading.Thread(target=ask, daemon=True).start()
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            try:
                llm.chat("Hi")
            except plimsoll.BadUsage as error:
                print(error)
        else:
            assert os.wait()[1] == 0 and next(stream)
    """
    assert "does not survive a fork" in run_python(script, model)


def test_the_package_holds_the_command(program):
    package = Path(plimsoll.__file__).parent
    version = subprocess.check_output([sys.executable, "-m", "plimsoll", "--version"], cwd=package.parent, text=True)
    assert version == f"plimsoll {plimsoll.__version__}\n"
    assert f'version = "{plimsoll.__version__}"' in (Path(program).parent.parent / "pyproject.toml").read_text()
