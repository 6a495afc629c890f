"""What befalls a server's files. Each server must also end cleanly and within its plan, unless it is killed."""

import os
import random
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from server_load import PATHS, make_body
from server_process import wait_until


def complete(server, seed, length, status=200):
    prompt = random.Random(seed).choices(range(256), k=length)
    return server.json("/v1/completions", {"prompt": prompt, "max_tokens": 3, "seed": 1, "logprobs": 0}, status)


def bits(reply):
    return reply["choices"][0]["logprobs"]


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.fixture
def streamed_copy(serve, models, tmp_path):
    path = shutil.copy(models / "quantized.gguf", tmp_path / "my modèl.gguf")
    return path, serve("--expert-cache", "6MiB", "--context", 256, "--prefix-entries", 0, model=path)


def test_a_model_that_is_truncated_fails_until_a_restart(streamed_copy, models):
    path, server = streamed_copy
    files, threads = server.open_files(), server.threads()
    complete(server, 1, 20)

    def ask(route, stream):
        response = server.request(route, make_body(random.Random(2), "short", route) | {"stream": stream})
        assert response.status == (200 if stream else 500)
        assert str(path) in response.read().decode()

    for size in (path.stat().st_size // 2, 0):
        os.truncate(path, size)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(ask, PATHS * 2, [False] * 4 + [True] * 4))
        assert server.json("/health", status=503)["status"] == "failed"
    assert server.metrics()['requests_total{outcome="failed"}'] == 16

    shutil.copyfile(models / "quantized.gguf", path)
    assert f"{path} has changed" in server.json("/health", status=503)["error"]["message"]
    wait_until(lambda: server.live_bytes()["context"] == 0 and server.open_files() <= files)
    assert server.threads() == threads


def test_a_model_that_is_deleted_goes_on_being_served(streamed_copy):
    path, server = streamed_copy
    expected = bits(complete(server, 1, 20))
    path.unlink()
    assert bits(complete(server, 1, 20)) == expected


def test_a_model_that_is_overwritten_gives_no_reply(streamed_copy):
    path, server = streamed_copy
    complete(server, 1, 20)
    with path.open("r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(bytes(64))
    assert f"{path} has changed" in complete(server, 1, 20, status=500)["error"]["message"]
    assert server.json("/health", status=503)["status"] == "failed"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_each_signal_saves_an_unfinished_prompt(serve, tmp_path, stop):
    flags = ("--cache-dir", tmp_path, "--context", 131072, "--drain", 0)
    server = serve(*flags)
    with server.request("/v1/completions", {"prompt": [1] * 130_000, "stream": True}):
        wait_until(lambda: any(request["prompt_tokens_done"] > 2000 for request in server.requests_in_progress()))
        server.process.send_signal(stop)
        assert server.process.wait(60) == 0
    assert cached(serve(*flags).json("/v1/completions", {"prompt": [1] * 1900, "max_tokens": 1})) > 1800


def test_a_full_cache_disk_costs_one_warning(serve, tmp_path):
    flags = ("--cache-dir", tmp_path, "--context", 512)
    expected = [bits(complete(plain, seed, 200)) for plain in [serve()] for seed in range(3)]
    server = serve(*flags)
    complete(server, 0, 200)
    wait_until(lambda: len(list(tmp_path.glob("*/*.prefix"))) == 5 and not any(tmp_path.glob("*/unfinished*")))

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (6000, 6000))  # room for the log, and for no entry
    assert [bits(complete(server, seed, 200)) for seed in (1, 2)] == expected[1:]
    server.process.terminate()
    assert server.process.wait() == 0
    (warning,) = (line for line in server.log().splitlines() if "warning" in line)
    assert str(tmp_path) in warning and "--cache-dir" in warning

    restarted = serve(*flags)
    replies = [complete(restarted, seed, 200) for seed in range(3)]
    assert [bits(reply) for reply in replies] == expected
    assert [cached(reply) for reply in replies] == [200, 0, 0]


def test_a_cache_folder_that_is_deleted_fails_no_request(serve, tmp_path):
    server = serve("--cache-dir", tmp_path / "cache", "--prefix-entries", 0)
    shutil.rmtree(tmp_path / "cache")
    assert bits(complete(server, 0, 200)) == bits(complete(server, 0, 200))
    assert server.log().count("warning") == 1


def stops_while_saving(server, unfinished):
    """Leaves the server stopped if it was in the middle of an entry."""
    if not unfinished.exists():
        return False
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    if not unfinished.exists():
        server.process.send_signal(signal.SIGCONT)
        return False
    return True


def test_a_kill_during_a_save_loses_no_older_entry(serve, tmp_path):
    flags = ("--cache-dir", tmp_path, "--context", 2048)
    unfinished = tmp_path / "plimsoll-prefixes" / "unfinished.prefix"
    server = serve(*flags)
    older = bits(complete(server, 0, 200))
    # The reply comes first, and its pages are saved after it.
    for seed in range(1, 100):
        interrupted = bits(complete(server, seed, 1500))
        if any(stops_while_saving(server, unfinished) for _ in range(20_000)):
            break
    server.process.kill()
    server.process.wait()
    assert unfinished.exists()

    restarted = serve(*flags)
    assert not unfinished.exists()
    again = complete(restarted, 0, 200)
    assert (bits(again), cached(again)) == (older, 200)
    assert bits(complete(restarted, seed, 1500)) == interrupted
