import json
import shutil

import pytest


@pytest.fixture
def model(models):
    return models / "quantized.gguf"


@pytest.mark.parametrize("memory", ["60MiB", "70MB", "1G", "50%"])
def test_items_sum_to_a_plan_within_the_limit(plimsoll, model, memory):
    plan = plimsoll("plan", model, "--memory", memory, "--json").json
    assert plan["schema_version"] == 1 and plan["fits"]
    assert sum(item["bytes"] for item in plan["items"]) == plan["planned_bytes"]
    assert plan["min_memory_bytes"] <= plan["planned_bytes"] <= plan["limit_bytes"]


def test_the_table_shows_every_figure(plimsoll, model):
    table = plimsoll("plan", model, "--memory", "60MiB").stdout
    for label in ["resident weights", "█", "total", "limit", "headroom", "left to the OS", "least memory"]:
        assert label in table
    assert "longest context" in table and "largest single buffer" in table


def test_the_longest_context_is_exact(plimsoll, model):
    memory = plimsoll("plan", model, "--context", 1000, "--json").json["min_memory_bytes"] + 5000
    plan = plimsoll("plan", model, "--memory", memory, "--json").json
    longest = plan["max_context"]
    assert 1000 <= longest < 1100 and plan["context"] == longest
    plimsoll("plan", model, "--memory", memory, "--context", longest)
    refused = plimsoll("plan", model, "--memory", memory, "--context", longest + 1, "--json", status=3)
    assert not refused.json["fits"]
    assert f"--context {longest}" in refused.stderr


def test_another_machine(plimsoll, model):
    plan = plimsoll("plan", model, "--machine-memory", "1000GB", "--json").json
    assert plan["limit_bytes"] == 900 * 10**9
    assert plan["left_to_os_bytes"] == 1000 * 10**9 - plan["planned_bytes"]
    assert plimsoll("plan", model, "--memory", "25%", "--machine-memory", "4GiB", "--json").json["limit_bytes"] == 2**30


def test_max_buffer_shrinks_the_chunk_and_changes_no_bit(plimsoll, model):
    free = plimsoll("plan", model, "--json").json
    bound = free["largest_buffer_bytes"] // 10
    plan = plimsoll("plan", model, "--max-buffer", bound, "--json").json
    assert plan["largest_buffer_bytes"] <= bound and 1 < plan["chunk"] < free["chunk"]
    request = ["--max-tokens", 5, "--json", "long prompt " * 200]
    bounded = plimsoll("run", model, "--max-buffer", bound, *request).json
    assert bounded["prompt_tokens"] > 1000
    assert bounded["logprobs"] == plimsoll("run", model, *request).json["logprobs"]


def test_the_reserve_is_left_unused(plimsoll, model):
    least = plimsoll("plan", model, "--json").json["min_memory_bytes"]
    assert plimsoll("plan", model, "--reserve", 12345, "--json").json["min_memory_bytes"] == least + 12345


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--memory", "1MiB"], ["too little memory", "1.0 MiB", "would fit"]),
        (["--memory", "2GiB", "--machine-memory", "1GiB"], ["above the machine"]),
        (["--context", 4294967295], ["4294967295", "beyond the model's"]),
        (["--context", 64, "--max-tokens", 128], ["128", "64"]),
        (["--expert-cache", "1KiB"], ["one step needs", "--expert-cache"]),
        (["--max-buffer", "1KiB"], ["--max-buffer"]),
        (["--reserve", 2**64 - 2], ["64 bits"]),
    ],
)
def test_each_refusal_has_its_own_message(plimsoll, model, flags, words):
    refused = plimsoll("plan", model, *flags, "--json", status=3)
    assert not refused.json["fits"]
    assert all(word in refused.stderr for word in words), refused.stderr


@pytest.mark.parametrize(
    "flags",
    [["--memory", "lots"], ["--threads", 0], ["--chunk", -1], ["--context", "1e3"], ["--kv-type", "q1"], ["--x"]],
)
def test_bad_usage_names_the_flag(plimsoll, model, flags):
    assert flags[0] in plimsoll("plan", model, *flags, status=2).stderr


def test_missing_and_truncated_files_are_named(plimsoll, models, tmp_path):
    assert "absent.gguf" in plimsoll("plan", tmp_path / "absent.gguf", status=4).stderr
    (tmp_path / "cut.gguf").write_bytes((models / "qwen3.gguf").read_bytes()[:-100])
    assert "cut.gguf" in plimsoll("plan", tmp_path / "cut.gguf", status=4).stderr


def test_a_split_model_is_the_whole_one_until_a_part_is_missing(plimsoll, models, tmp_path):
    for part in models.glob("split-*"):
        shutil.copy(part, tmp_path)
    second, request = tmp_path / "split-00002-of-00003.gguf", ["--max-tokens", 5, "--json", "Hello"]
    whole = plimsoll("run", models / "qwen3moe.gguf", *request).json
    assert plimsoll("run", second, *request).json["logprobs"] == whole["logprobs"]
    (tmp_path / "split-00003-of-00003.gguf").unlink()
    assert "split-00003-of-00003.gguf" in plimsoll("plan", second, status=4).stderr


@pytest.mark.parametrize(
    ("change", "word"), [({"model_type": "mamba"}, "mamba"), ({"intermediate_size": 7}, "mlp.gate_proj.weight")]
)
def test_an_unsupported_or_mismatched_folder_is_refused(plimsoll, models, tmp_path, change, word):
    folder = shutil.copytree(models / "qwen3", tmp_path / "my modèl")
    plimsoll("plan", folder)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert word in plimsoll("plan", folder, status=4).stderr
