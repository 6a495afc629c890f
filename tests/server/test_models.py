"""Several models within one limit."""

import shutil

import pytest
from server_process import events_of, wait_until
from server_swaps import alternate

SHORT = {"prompt": "x", "max_tokens": 1}
ENDLESS = {"prompt": "x", "max_tokens": 10**6, "ignore_eos": True, "stream": True}
FLAGS = ("--context", 256, "--parallel", 2)


def loaded(server):
    return [model["name"] for model in server.json("/plan")["models"] if model["state"] == "loaded"]


def room_for(serve, files, most, *flags):
    """A server with room for `most` times the largest model."""
    plan = serve(*flags, model=files).json("/plan")
    shares = [model["share_bytes"] for model in plan["models"]]
    return serve(*flags, "--memory", plan["planned_bytes"] - sum(shares) + int(most * max(shares)), model=files)


@pytest.fixture
def copies(chat_model, tmp_path):
    return [shutil.copyfile(chat_model, tmp_path / f"{name}.gguf") for name in "abc"]


def test_a_name_picks_the_model_and_an_unknown_one_lists_them(serve, copies, server):
    several = serve(*FLAGS, model=copies)
    assert [model.id for model in several.openai().models.list()] == ["a", "b", "c"] and loaded(several) == []
    for name in ("B", "c:latest"):
        assert several.json("/v1/completions", SHORT | {"model": name})["model"] == name[0].lower()
    assert loaded(several) == ["b", "c"]
    for body in (SHORT, SHORT | {"model": "d"}):
        error = several.json("/v1/completions", body, status=404)["error"]
        assert error["code"] == "model_not_found" and "the models are a, b, c" in error["message"]
    assert several.json("/v1/models/d", status=404) and several.json("/tokenize", {"model": "a", "content": "x"})
    assert server.json("/v1/completions", SHORT | {"model": "gpt-4"})["model"] == "chat"


def test_models_that_do_not_fit_together_take_turns_and_keep_their_bits(serve, models):
    files = [models / f"{name}.gguf" for name in ("quantized", "qwen35moe", "llama")]
    server = room_for(serve, files, 0.6, *FLAGS)
    shares = [model["share_bytes"] for model in server.json("/plan")["models"]]
    assert sum(shares) > next(item["bytes"] for item in server.json("/plan")["items"] if item["name"] == "models")
    alone = {file.stem: serve(*FLAGS, model=file) for file in files}
    assert alternate(server, alone, clients=8, seconds=0, rounds=6) == 48
    assert server.log().count("to make room") >= 2


def test_a_swap_waits_for_a_running_reply_and_is_not_starved_by_new_ones(serve, copies):
    server = room_for(serve, copies, 0.8, "--context", 65536, "--parallel", 2)
    running = server.request("/v1/completions", ENDLESS | {"model": "a"})
    waiting = server.send("/v1/completions", SHORT | {"model": "b"})
    events = events_of(running)
    assert all("error" not in next(events) for _ in range(500))
    later = server.send("/v1/completions", ENDLESS | {"model": "a"})
    assert loaded(server) == ["a"]
    running.close()
    assert waiting.getresponse().status == 200
    with later.getresponse() as response:
        assert next(events_of(response))["model"] == "a"


@pytest.mark.measures_memory
def test_a_small_model_stays_beside_a_large_one(serve, chat_model, models):
    server = room_for(serve, [chat_model, models / "embedders" / "bert"], 0.9, "--context", 131072)
    with server.request("/v1/completions", ENDLESS | {"model": "chat"}):
        assert server.json("/v1/embeddings", {"model": "bert", "input": "the ship"})["data"]
        assert loaded(server) == ["chat", "bert"]


@pytest.mark.parametrize("several", [False, True])
def test_an_idle_model_gives_its_memory_back_and_comes_again(serve, models, several):
    files = [models / "quantized.gguf", models / "llama.gguf"][: 1 + several]
    server = serve(*FLAGS, "--unload-after", "300ms", model=files)
    body = {"model": "quantized", "prompt": "Once", "max_tokens": 8, "seed": 1, "logprobs": 1}
    first = server.json("/v1/completions", body)["choices"]
    wait_until(lambda: not loaded(server))
    assert server.live_bytes()["cached experts"] == 0 and server.metrics()["computed_tokens_total"] > 0
    held = server.status("VmRSS") * 1024
    assert held < server.peak_bytes() - files[0].stat().st_size / 2 or not server.keeps_its_plan
    assert server.json("/v1/completions", body)["choices"] == first


def test_a_model_that_cannot_be_loaded_fails_only_its_own_requests(serve, copies, models):
    server = serve(*FLAGS, model=copies)
    copies[0].unlink()
    shutil.copyfile(models / "quantized.gguf", copies[1])
    for name, words in (("a", "a cannot be loaded"), ("b", "has changed since the server started")):
        assert words in server.json("/v1/completions", SHORT | {"model": name}, status=500)["error"]["message"]
    assert server.json("/v1/completions", SHORT | {"model": "c"})["choices"]


def test_what_cannot_be_served_is_refused_at_the_start(plimsoll, copies, chat_model, tmp_path):
    assert "two models are called a" in plimsoll("serve", copies[0], copies[0], status=2).stderr
    assert "too little memory" in plimsoll("serve", *copies, "--memory", "60MiB", status=3).stderr
    assert "not a time" in plimsoll("serve", chat_model, "--unload-after", "soon", status=2).stderr
