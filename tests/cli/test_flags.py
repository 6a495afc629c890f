"""Help, the version, and the flags that measure or speculate."""

import re
import shlex

import pytest

COMMANDS = ["plan", "run", "reason", "serve", "batch", "bench", "tokenize", "perplexity", "pull", "list", "show", "rm"]
COMMANDS += ["devices"]


def test_the_version_and_the_list_of_commands(plimsoll):
    assert re.fullmatch(r"plimsoll \d+\.\d+\.\d+\n", plimsoll("--version").stdout)
    listed = plimsoll("--help").stdout.partition("SUBCOMMANDS:")[2].partition("Examples:")[0]
    assert re.findall(r"^  (\w+) ", listed, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_use_only_its_own_flags(plimsoll, command):
    flags, _, examples = plimsoll(command, "--help").stdout.partition("Examples:\n")
    lines = [shlex.split(line) for line in examples.strip().splitlines()]
    assert lines and all(words[:2] == ["plimsoll", command] for words in lines)
    assert {word for words in lines for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", flags))


def test_probe_adds_the_machines_speeds_and_a_forecast(plimsoll, models):
    request = ["plan", models / "quantized.gguf", "--memory", "200MiB", "--threads", 1, "--json"]
    plain, probed = plimsoll(*request).json, plimsoll(*request, "--probe").json
    assert set(probed) - set(plain) == {"probe", "decode_tps"} and probed["items"] == plain["items"]
    assert all(probed["probe"][f"{what}_per_second"] > 0 for what in ("memory_bytes", "int8_products", "weight_bytes"))
    assert 0 < probed["decode_tps"]["low"] <= probed["decode_tps"]["high"]
    assert "probe" not in plimsoll(*request, "--probe", "--memory", "1MiB", status=3).json


def test_profile_splits_the_time_of_a_token(plimsoll, models):
    request = ["--prompt-tokens", 40, "--decode-tokens", 8, "--threads", 1, "--profile"]
    routed = plimsoll("bench", models / "quantized.gguf", *request, "--expert-cache", "5MiB", "--json").json
    for phase in ("prefill", "decode"):
        parts = routed[f"{phase}_ms"]
        assert list(parts) == ["disk_wait", "experts", "attention", "dense_products", "rest"]
        assert all(parts[name] > 0 for name in ("experts", "attention", "dense_products"))
    assert plimsoll("bench", models / "llama.gguf", *request, "--json").json["decode_ms"]["experts"] == 0
    assert "attention" in plimsoll("bench", models / "llama.gguf", *request).stdout


def test_drafts_are_accepted_and_change_no_bit(plimsoll, models):
    request = ["Hello", "--max-tokens", 40, "--ignore-eos", "--seed", 2, "--threads", 1, "--json"]
    plain, drafting = (plimsoll("run", models / "predictable.gguf", *request, "--draft", n) for n in (0, 3))
    assert (drafting.json["tokens"], drafting.json["logprobs"]) == (plain.json["tokens"], plain.json["logprobs"])
    assert drafting.json["drafted_tokens"] >= drafting.json["accepted_tokens"] > plain.json["drafted_tokens"] == 0
    assert drafting.peak_bytes <= drafting.json["planned_bytes"]
    assert "MTP" in plimsoll("run", models / "llama.gguf", *request, "--draft", 1).stderr
    assert "--draft" in plimsoll("run", models / "predictable.gguf", *request, "--draft", 64, status=2).stderr


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["rnu", "x"], "run"),
        (["lst"], "list"),
        (["run", "x", "--memroy", "1GiB", "Hi"], "--memory"),
        (["run", "x", "--temp=0"], "--temperature"),
    ],
)
def test_a_slip_gets_a_suggestion(plimsoll, words, meant):
    assert f"did you mean {meant}?" in plimsoll(*words, status=2).stderr


def test_no_command_gives_the_help(plimsoll):
    assert plimsoll().stdout == plimsoll("--help").stdout != ""
    assert "see --help" in plimsoll("frobnicate", status=2).stderr


@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_a_schema_holds_the_answer_and_quiet_leaves_only_that(plimsoll, models, tmp_path, raw):
    (tmp_path / "schema.json").write_text('{"enum": [[7]]}')
    for schema in ('{"enum": [[7]]}', tmp_path / "schema.json"):
        done = plimsoll("run", models / "llama.gguf", "Hi", "--schema", schema, "--quiet", *raw)
        assert (done.json, done.stderr) == ([7], "")
