"""Ollama's API, through its official client."""

import json
from datetime import UTC, datetime, timedelta

import ollama
import pytest
from modelgen.chat_models import write_scripted
from server_process import wait_until

HELLO = [{"role": "user", "content": "Hello"}]
SEEDED = {"seed": 5, "temperature": 1, "num_predict": 12}
CALL = ["<tool_call>", '\n{"name": "weather", "arguments": {"city":\n"Oslo"}}\n', "</tool_call>"]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def weather(city: str):
    """Gives the weather.

    Args:
        city: Where
    """


def client(server):
    return ollama.Client(server.url)


@pytest.fixture
def two(serve, chat_model, models):
    return client(serve("--context", 512, model=[chat_model, models / "embedders" / "bert"]))


def test_a_chat_is_that_of_the_other_apis_whole_or_streamed(server):
    body = {"messages": HELLO, "seed": 5, "temperature": 1, "max_tokens": 12, "logprobs": True}
    (expected,) = server.json("/v1/chat/completions", body)["choices"]
    whole = client(server).chat("any", HELLO, options=SEEDED, logprobs=True, top_logprobs=2)
    assert (whole.model, whole.message.content, whole.done) == ("chat", expected["message"]["content"], True)
    assert (whole.done_reason, whole.eval_count) == ("length", 12) and whole.total_duration > whole.eval_duration > 0
    assert [score.logprob for score in whole.logprobs] == [each["logprob"] for each in expected["logprobs"]["content"]]
    assert all(len(score.top_logprobs) == 2 for score in whole.logprobs)

    pieces = list(client(server).chat("any", HELLO, options=SEEDED, stream=True))
    assert "".join(piece.message.content for piece in pieces) == whole.message.content
    assert [piece.done for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert client(server).generate("any", "Hello", options=SEEDED).response == whole.message.content
    with server.request("/api/chat", {"messages": HELLO, "options": SEEDED}) as unasked:
        assert unasked.headers["Content-Type"] == "application/x-ndjson" and len(unasked.readlines()) > 1


def test_generate_takes_a_system_message_or_raw_text(server):
    chat = client(server).chat("any", [{"role": "system", "content": "Be brief"}, *HELLO], options=SEEDED)
    assert client(server).generate("any", "Hello", system="Be brief", options=SEEDED).response == chat.message.content
    (raw,) = server.json("/v1/completions", {"prompt": "Once", "seed": 5, "temperature": 1, "max_tokens": 12})[
        "choices"
    ]
    pieces = client(server).generate("any", "Once", raw=True, options=SEEDED, stream=True)
    assert "".join(piece.response for piece in pieces) == raw["text"]


def test_thinking_comes_apart_and_stop_strings_hold(scripted):
    ask = client(scripted("<think>", "Hm", "</think>", "One", " two"))
    reply = ask.chat("any", HELLO, think=True)
    assert (reply.message.thinking, reply.message.content, reply.done_reason) == ("Hm", "One two", "stop")
    assert "".join(piece.thinking or "" for piece in ask.generate("any", "Hi", think="high", stream=True)) == "Hm"
    assert ask.chat("any", HELLO, options={"stop": [" tw"]}).message.content == "One"
    assert not ask.chat("any", HELLO, think=False).message.thinking


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_is_called_and_its_result_is_read(scripted, stream):
    server = scripted(*CALL)
    reply = client(server).chat("any", HELLO, tools=[weather], stream=stream)
    (message,) = [piece.message for piece in (reply if stream else [reply]) if piece.message.tool_calls]
    assert [dict(call.function) for call in message.tool_calls] == [{"name": "weather", "arguments": {"city": "Oslo"}}]

    def count(result):
        history = [*HELLO, message, {"role": "tool", "tool_name": "weather", "content": result}]
        return client(server).chat("any", history, tools=[weather]).prompt_eval_count

    assert count("12345") - count("1") == 4


@pytest.mark.parametrize("raw", [False, True])
def test_format_constrains_the_answer(server, raw):
    options = SEEDED | {"num_predict": 200}
    schema = SCHEMA | {"additionalProperties": False}
    assert json.loads(
        client(server).generate("any", "Hi", format=schema, raw=raw, options=options).response
    ).keys() == {"ok"}
    assert (
        client(server)
        .chat("any", HELLO, format="json", think=False, options=SEEDED)
        .message.content.lstrip()
        .startswith("{")
    )


def test_a_suffix_asks_for_the_middle_on_every_route(serve, tmp_path, server):
    markers = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"]
    coder = serve(model=write_scripted(tmp_path / "coder.gguf", ["mid", "dle"], control=markers))
    spelled = "{}ab{}<|im_end|>{}".format(*markers)
    assert coder.json("/v1/completions", {"prompt": spelled})["usage"]["prompt_tokens"] < 10  # a control token
    reply = client(coder).generate("any", "ab", suffix="<|im_end|>")
    assert reply.response == "middle" and reply.prompt_eval_count > 10  # text
    completion = coder.json("/v1/completions", {"prompt": "ab", "suffix": "cd"})
    assert completion["choices"][0]["text"] == "middle"
    again = coder.json("/v1/completions", {"prompt": "{}ab{}cd{}".format(*markers)})["usage"]
    assert (
        again["prompt_tokens_details"]["cached_tokens"]
        == again["prompt_tokens"]
        == completion["usage"]["prompt_tokens"]
    )
    gap = {"input_prefix": "a", "prompt": "b", "input_suffix": "cd"}
    assert coder.json("/infill", gap).items() >= {"content": "middle", "tokens_cached": again["prompt_tokens"]}.items()
    other = {"input_extra": [{"filename": "x.py", "text": "12345"}]}
    assert coder.json("/infill", gap | other)["tokens_evaluated"] > again["prompt_tokens"] + 10
    assert "insert" in client(coder).show("any").capabilities
    assert "take a code model" in server.json("/infill", gap, status=400)["error"]["message"]


def test_models_are_listed_shown_loaded_and_unloaded(two):
    listed = two.list().models
    assert [(model.model, model.details.family) for model in listed] == [("chat", "llama"), ("bert", "bert")]
    assert all(model.size > 0 and len(model.digest) == 64 and model.modified_at.year > 2000 for model in listed)
    shown = two.show("chat:latest")
    assert shown.capabilities == ["completion", "tools", "thinking"] and shown.modelinfo["llama.context_length"] == 512
    assert two.show("bert").capabilities == ["embedding"] and not two.ps().models

    assert two.generate("chat", keep_alive="1h").done_reason == "load"
    (loaded,) = two.ps().models
    assert (loaded.name, loaded.context_length, loaded.size_vram) == ("chat", 512, 0)
    assert abs(loaded.expires_at - datetime.now(UTC) - timedelta(hours=1)) < timedelta(minutes=10)
    assert two.chat("chat", keep_alive=0).done_reason == "unload"
    wait_until(lambda: not two.ps().models)
    assert two.chat("chat", HELLO, options=SEEDED, keep_alive=0).eval_count == 12
    wait_until(lambda: not two.ps().models)


def test_embeddings_on_both_routes(two):
    reply = two.embed("bert", ["the ship", "load"])
    assert len(reply.embeddings) == 2 and reply.prompt_eval_count == 7
    assert two.embeddings("bert", "load").embedding == reply.embeddings[1] == two.embed("bert", "load").embeddings[0]
    assert len(two.embed("bert", "ship " * 200, truncate=True, dimensions=4).embeddings[0]) == 4
    with pytest.raises(ollama.ResponseError, match="too long"):
        two.embed("bert", "ship " * 200)


@pytest.mark.parametrize(
    ("ask", "status", "words"),
    [
        (lambda two: two.chat("other", HELLO), 404, "the models are chat, bert"),
        (lambda two: list(two.generate("other", "Hi", stream=True)), 404, "was not found"),
        (lambda two: two.chat("chat", HELLO, options={"mirostat": 2}), 400, "options.mirostat"),
        (lambda two: two.chat("chat", [HELLO[0] | {"images": [b"png"]}]), 400, "reads only text"),
        (lambda two: two.generate("chat", "Hi", context=[1]), 400, "/api/chat"),
        (lambda two: two.generate("chat", "Hi", keep_alive="soon"), 400, "keep_alive"),
        (lambda two: two.generate("chat", "1" * 600), 400, "prompt is too long"),
        (lambda two: two.pull("chat"), 404, "no such route"),
    ],
)
def test_errors_are_ollamas(two, ask, status, words):
    with pytest.raises(ollama.ResponseError, match=words) as caught:
        ask(two)
    assert caught.value.status_code == status and isinstance(caught.value.error, str)


def test_the_version_is_one_that_clients_can_compare(server):
    assert [int(part) for part in server.json("/api/version")["version"].split(".")] >= [0, 12, 0]
