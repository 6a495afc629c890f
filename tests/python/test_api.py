"""The Python module gives what the command line gives. `cli` is that program."""

import json
import pickle
from pathlib import Path
from typing import Literal

import numpy as np
import plimsoll
import pydantic
import pytest
from modelgen.chat_models import write_random, write_scripted

SAMPLED = {"seed": 7, "temperature": 1, "max_tokens": 20, "ignore_eos": True}
FLAGS = ("--seed", 7, "--temperature", 1, "--max-tokens", 20, "--ignore-eos", "--json")
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"properties": {"city": {}}}}}


@pytest.fixture(scope="module")
def cli(request):
    return request.getfixturevalue("plimsoll")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("python") / "chat.gguf")


@pytest.fixture(scope="module")
def llm(model):
    with plimsoll.load(model, threads=1) as loaded:
        yield loaded


@pytest.mark.parametrize("name", ["quantized.gguf", "qwen35moe"])
def test_tokens_and_logprobs_are_the_command_lines(cli, models, name):
    with plimsoll.load(models / name, memory=plimsoll.plan(models / name).dense_memory) as llm:
        messages = [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [{"type": "text", "text": "Hi é"}]},
        ]
        replies = llm.chat(messages, **SAMPLED), llm.complete("Once", **SAMPLED)
    for reply, words in zip(replies, (["--system", "Be brief", "Hi é"], ["--raw", "Once"]), strict=True):
        expected = cli("run", models / name, *words, *FLAGS).json
        assert (reply.tokens, reply.logprobs, str(reply)) == (
            expected["tokens"],
            expected["logprobs"],
            expected["text"],
        )
        assert (reply.finish_reason, reply.prompt_tokens) == ("length", expected["prompt_tokens"])


def test_a_stream_joins_into_its_reply_and_only_a_seed_repeats_one(llm):
    for ask in (llm.chat, llm.complete):
        stream = ask("Hi", stream=True, **SAMPLED)
        assert "".join(stream) == stream.reply.text == ask("Hi", **SAMPLED).text
        assert ask("Hi", **SAMPLED | {"seed": None}).tokens != ask("Hi", **SAMPLED | {"seed": None}).tokens


def test_reasoning_and_a_tool_round_trip(tmp_path):
    call = ["<tool_call>", '\n{"name": "weather", "arguments": {"city": "Oslo"}}\n', "</tool_call>"]
    with plimsoll.load(write_scripted(tmp_path / "tools.gguf", ["<think>", "Hm", "</think>", *call])) as llm:
        messages = [{"role": "user", "content": "Weather?"}]
        stream = llm.chat(messages, tools=[WEATHER], stream=True)
        assert "".join(text for kind, text in stream.events() if kind == "reasoning") == "Hm"
        (made,) = stream.reply.tool_calls
        assert (stream.reply.finish_reason, json.loads(made["function"]["arguments"])) == (
            "tool_calls",
            {"city": "Oslo"},
        )
        messages += [stream.reply.message, {"role": "tool", "tool_call_id": made["id"], "content": "Rain"}]
        after = llm.chat(messages, tools=[WEATHER], tool_choice="none", think=False, max_tokens=30)
        assert after.cached_tokens >= stream.reply.prompt_tokens and not after.tool_calls and not after.reasoning


def test_a_schema_or_a_pydantic_class_holds_the_answer(llm):
    class Ship(pydantic.BaseModel, extra="forbid"):
        kind: Literal["ferry", "tug"]
        afloat: bool

    assert isinstance(llm.chat("Hi", schema=Ship, think=False, seed=1).parsed, Ship)
    assert llm.complete("Hi", schema={"enum": [[7]]}).parsed == [7]
    with pytest.raises(plimsoll.BadUsage, match="cut short"):
        _ = llm.chat("Hi", schema=Ship, think=False, max_tokens=2).parsed


def test_a_batch_keeps_its_order_and_one_failure_costs_no_other(llm):
    prompts = [f"Say {i}" for i in range(100)]
    replies = llm.batch(iter(prompts), **SAMPLED)
    assert [replies[i].logprobs for i in (0, 50, 99)] == [llm.chat(prompts[i], **SAMPLED).logprobs for i in (0, 50, 99)]
    mixed = ["Say 0", "1" * 5000, [{"role": "wizard"}], "Say 1"]
    kept = llm.batch(mixed, return_exceptions=True, **SAMPLED)
    assert [type(each) for each in kept] == [plimsoll.Reply, plimsoll.DoesNotFit, plimsoll.BadUsage, plimsoll.Reply]
    assert kept[3].tokens == replies[1].tokens
    with pytest.raises(plimsoll.DoesNotFit):
        llm.batch(mixed[:2], **SAMPLED)


def test_embeddings_are_arrays(models):
    recorded = json.loads((Path(__file__).parent.parent / "data" / "embeddings.json").read_text())
    with plimsoll.load(models / "embedders" / "bert", kv_type="f32") as llm:
        rows = llm.embed(recorded["texts"] * 6, truncate=True)
        np.testing.assert_allclose(rows, recorded["bert"]["embeddings"] * 6, atol=5e-5)
        assert np.array_equal(llm.embed(recorded["texts"][0]), rows[0]) and llm.embed([]).shape == (0, 64)
        with pytest.raises(plimsoll.DoesNotFit) as caught:
            llm.embed(recorded["texts"])
        assert caught.value.prompt_tokens > caught.value.context == 150


def test_reason_gives_the_command_lines_traces(cli, llm, model):
    found = llm.reason("Why?", parallel=3, chunk_tokens=16, seed=7, temperature=1)
    flags = ("--parallel", 3, "--chunk-tokens", 16, "--seed", 7, "--temperature", 1, "--json")
    expected = cli("reason", model, "Why?", *flags).json
    assert (found.answer, found.tokens) == (expected["answer"], expected["generated_tokens"])
    assert [trace.text for trace in found.rounds[1]] == [trace["text"] for trace in expected["rounds"][1]]
    with plimsoll.load(model, context=600) as short, pytest.warns(plimsoll.PlimsollWarning, match="a trace is at most"):
        assert short.reason("Why?").rounds


def test_sequences_fork_save_and_give_logits(llm, tmp_path):
    text = "12345" * 250
    sequence = llm.sequence()
    logits = sequence.feed(text)
    reply = llm.complete(text, temperature=0, max_tokens=1)
    assert logits.dtype == np.float32 and [logits.argmax()] == reply.tokens and len(sequence) == 1250
    assert logits.max() - np.log(np.exp(logits.astype(float)).sum()) == pytest.approx(reply.logprobs[0], abs=1e-5)

    sequence.save(tmp_path / "saved")
    fork, loaded = sequence.fork(), llm.sequence()
    loaded.load(tmp_path / "saved")
    rows = fork.feed(np.array([5, 6, 7]), all_logits=True)
    assert np.array_equal(rows[1], loaded.feed([5, 6])) and (len(fork), len(sequence)) == (1253, 1250)
    fork.truncate(1250)
    assert np.array_equal(fork.feed([5]), rows[0]) and llm.detokenize(llm.tokenize("Café 🦊")) == "Café 🦊"
    with pytest.raises(plimsoll.DoesNotFit):
        sequence.feed(text * 3)
    assert len(sequence) == 1250 and [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_a_plan_prints_as_a_table_and_a_refusal_carries_its_figures(model, tmp_path):
    plan = plimsoll.plan(model, memory="256MiB")
    assert plan.fits and sum(plan.items.values()) == plan.planned <= plan.limit == 256 << 20
    assert "\n  resident weights " in repr(plan) and "256.0 MiB" in str(plan)
    (tmp_path / "<b>.gguf").symlink_to(model)
    assert "<caption>&lt;b&gt;" in plimsoll.plan(tmp_path / "<b>.gguf")._repr_html_()
    assert not plimsoll.plan(model, memory="1MiB").fits
    with pytest.raises(MemoryError, match=r'memory="\d+MiB" would fit') as caught:
        plimsoll.load(model, memory="1MiB")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.limit, error.min_memory) == (1 << 20, plan.min_memory)
    plimsoll.load(model, memory=error.min_memory).close()


@pytest.mark.parametrize(
    ("ask", "kind", "words"),
    [
        (lambda llm, model: plimsoll.load("missing.gguf"), plimsoll.BadModel, "missing.gguf"),
        (lambda llm, model: plimsoll.load(model, memory="lots"), ValueError, "^memory: "),
        (lambda llm, model: plimsoll.load(model, context=-1), ValueError, "context cannot be -1"),
        (lambda llm, model: plimsoll.load(model, parallel=0), ValueError, "^parallel must lie between"),
        (lambda llm, model: plimsoll.load(model, kv_type="q4"), ValueError, "kv_type"),
        (lambda llm, model: plimsoll.load(model, n_ctx=5), TypeError, "no keyword 'n_ctx'"),
        (lambda llm, model: llm.chat("Hi", max_tokens=5000), MemoryError, r"Use max_tokens=\d+ or less"),
        (lambda llm, model: llm.chat("Hi", temperature=-1), ValueError, "temperature"),
        (lambda llm, model: llm.chat(["Hi"]), ValueError, "dictionaries"),
        (lambda llm, model: llm.chat("\ud800"), ValueError, "content cannot be"),
        (lambda llm, model: llm.chat([{"role": "user", "content": [{"type": "image_url"}]}]), ValueError, "only text"),
        (lambda llm, model: llm.chat("Hi", tools=[{"name": "x"}]), ValueError, "have the form"),
        (lambda llm, model: llm.complete([10**6]), ValueError, "outside the model's vocabulary"),
        (lambda llm, model: llm.embed("Hi"), ValueError, "take an embedding model"),
        (lambda llm, model: llm.sequence().load(model), plimsoll.PlimsollError, "sequence"),
    ],
)
def test_errors_name_keywords(llm, model, ask, kind, words):
    with pytest.raises(kind, match=words):
        ask(llm, model)
