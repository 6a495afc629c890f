import json
import re
import signal
import subprocess
from collections import Counter

import pytest
from modelgen.chat_models import write_scripted

ROUNDS = ["--rounds", 2, "--parallel", 4, "--subsample", 2, "--chunk-tokens", 48, "--tail-tokens", 16, "--threads", 1]
PROBLEM = "What is 6 x 7?"


@pytest.fixture
def model(models):
    return models / "qwen3moe.gguf"


def traces_of(result):
    return [[(trace["tokens"], trace["tails"]) for trace in traces] for traces in result["rounds"]]


def test_batched_in_waves_and_serially_it_is_the_same_within_the_plan(plimsoll, models):
    request = [models / "quantized.gguf", PROBLEM, *ROUNDS, "--json"]
    results = []
    for width in (4, 3, 1):
        limit = plimsoll("plan", *request, "--width", width).json["reason"]["estimate_bytes"]
        plan = plimsoll("plan", *request, "--memory", limit).json
        run = plimsoll("reason", *request, "--memory", limit, "--seed", 3, "--ignore-eos")
        assert run.peak_bytes <= run.json["planned_bytes"] == plan["planned_bytes"] <= limit
        assert run.json["reason"] == plan["reason"]
        assert (run.json["reason"]["width"], run.json["serial"]) == (width, width < 4)
        assert ("as memory allows no more" in run.stderr) == (width < 4)
        results.append(run.json)
    least = plan["min_memory_bytes"]
    assert least < limit, "with less, dense weights stream"
    results.append(plimsoll("reason", *request, "--memory", least, "--seed", 3, "--ignore-eos").json)
    assert results[-1]["peak_bytes"] <= least
    assert all((traces_of(one), one["answer"]) == (traces_of(results[0]), results[0]["answer"]) for one in results)
    first, second = traces_of(results[0])
    assert len({tuple(tokens) for tokens, _ in first + second}) == 8
    assert [len(tails) for _, tails in first + second] == [0] * 4 + [2] * 4


def test_many_long_traces_stay_within_the_plan(plimsoll, models):
    request = [models / "llama.gguf", PROBLEM, "--rounds", 3, "--parallel", 24, "--chunk-tokens", 300, "--threads", 1]
    request += ["--tail-tokens", 20, "--json"]
    limit = plimsoll("plan", *request).json["reason"]["estimate_bytes"]
    run = plimsoll("reason", *request, "--memory", limit, "--ignore-eos")
    assert run.peak_bytes <= run.json["planned_bytes"] <= limit and not run.json["serial"]


def test_the_memory_guard_refuses_with_figures_and_a_remedy_that_works(plimsoll, model):
    request = [model, PROBLEM, *ROUNDS]
    plan = plimsoll("plan", *request, "--json").json
    for need, flags in ((plan["min_memory_bytes"], []), (plan["reason"]["estimate_bytes"], ["--no-auto-serial"])):
        plimsoll("reason", *request, *flags, "--memory", need)
        refused = plimsoll("reason", *request, *flags, "--memory", need - 1, status=3)
        assert refused.stdout == "" and f"({need} bytes)" in refused.stderr and f"({need - 1} bytes)" in refused.stderr
        assert not plimsoll("plan", *request, *flags, "--memory", need - 1, "--json", status=3).json["fits"]
        plimsoll("plan", *request, *flags, *re.search(r"(--memory) (\w+) would fit", refused.stderr).groups())
    half = plimsoll("plan", *request, "--memory", 2 * need, "--memory-fraction", 0.5, "--json").json["reason"]
    assert (half["width"], half["limit_bytes"], half["threshold_bytes"]) == (4, 2 * need, need)


def test_the_context_guard_names_each_term_and_a_remedy_that_works(plimsoll, model):
    terms = plimsoll("plan", model, PROBLEM, *ROUNDS, "--json").json["reason"]
    prompt, template = terms["prompt_tokens"], terms["template_tokens"]
    assert prompt == plimsoll("run", model, PROBLEM, "--max-tokens", 1, "--json").json["prompt_tokens"]
    need = prompt + 2 * 16 + 48 + template
    plimsoll("reason", model, PROBLEM, *ROUNDS, "--ignore-eos", "--context", need)
    refused = plimsoll("reason", model, PROBLEM, *ROUNDS, "--context", need - 1, status=3).stderr
    assert f"{need} tokens: prompt {prompt} + subsample 2 x tail 16 + chunk 48 + template {template}" in refused

    refused = plimsoll("reason", model, PROBLEM, "--chunk-tokens", 16384, status=3).stderr
    remedy = re.search(r"--chunk-tokens \d+ --tail-tokens \d+", refused).group().split()
    assert plimsoll("plan", model, PROBLEM, *remedy, "--json").json["context"] == 4096


def test_the_default_chunk_shrinks_to_what_fits_and_says_so(plimsoll, model):
    run = plimsoll("reason", model, PROBLEM, "--context", 600, "--json")
    terms = run.json["reason"]
    assert 600 - 128 < terms["context_tokens"] <= 600
    assert (
        f"a trace is at most {terms['chunk_tokens']} tokens, since the usual 16384 do not fit the context" in run.stderr
    )

    least = plimsoll("plan", model, PROBLEM, "--chunk-tokens", 512, "--json").json["min_memory_bytes"]
    plan = plimsoll("plan", model, PROBLEM, "--rounds", 2, "--memory", least, "--json").json
    assert 512 <= plan["reason"]["chunk_tokens"] < 1024 and "do not fit the memory" in plan["warnings"][-1]
    kept = plimsoll("plan", model, PROBLEM, "--tail-tokens", 1000, "--json").json["reason"]
    assert kept["tail_tokens"] == 1000 <= kept["chunk_tokens"]


@pytest.mark.parametrize(
    ("preset", "settings"),
    [("default-16gb", (2, 2, 16384)), ("paper-16k", (4, 4, 16384)), ("paper-headline-40k", (16, 4, 40960))],
)
def test_presets_and_flags_over_them(plimsoll, model, preset, settings):
    found = plimsoll("plan", model, "--rounds", 5, "--preset", preset, "--json", status=3).json["reason"]
    assert (found["parallel"], found["subsample"], found["chunk_tokens"]) == settings
    assert (found["rounds"], found["tail_tokens"]) == (5, 4096)


@pytest.mark.parametrize(
    "flags",
    [
        ["--rounds", 0],
        ["--parallel", 0],
        ["--subsample", 5],
        ["--tail-tokens", 49],
        ["--chunk-tokens", 0],
        ["--width", 0],
        ["--memory-fraction", 1.5],
        ["--memory-fraction", "nan"],
        ["--max-tokens", 5],
    ],
)
def test_bad_usage_names_the_flag(plimsoll, model, flags):
    for command in ("reason", "plan"):
        assert flags[0] in plimsoll(command, model, PROBLEM, *ROUNDS, *flags, status=2).stderr


def test_the_last_round_votes_and_a_tie_is_aggregated(plimsoll, tmp_path):
    model = write_scripted(tmp_path / "coin.gguf", ["So ", [r"\boxed{1}", r"\boxed{2}"]])
    votes = set()
    for seed in range(8):
        result = plimsoll("reason", model, PROBLEM, *ROUNDS, "--seed", seed, "--json").json
        [(leader, count)] = Counter(trace["answer"] for trace in result["rounds"][-1]).most_common(1)
        if count > 2:
            assert (result["answer"], result["votes"], result["aggregation"]) == (leader, count, None)
        else:
            assert (result["answer"], result["votes"]) == (result["aggregation"]["answer"], 0)
        votes.add(result["votes"])
    assert 0 in votes and len(votes) > 1
    plain = plimsoll("reason", model, *ROUNDS, "--seed", seed, stdin=PROBLEM.encode())
    assert plain.stdout == result["answer"] + "\n"
    assert len(re.findall(r'^round [01], trace [0-3]: 3 tokens, answer "[12]"$', plain.stderr, re.MULTILINE)) == 8


def test_a_box_in_the_reasoning_is_no_answer_and_its_tags_stay_text_in_a_tail(plimsoll, tmp_path):
    pieces = ["<think>", r"\boxed{1}?", "</think>", "Hard to say."]
    model = write_scripted(tmp_path / "unsure.gguf", pieces, added=["<think>", "</think>"])
    result = plimsoll("reason", model, PROBLEM, *ROUNDS, "--tail-tokens", 40, "--json").json
    last = result["aggregation"]
    assert (result["answer"], last["answer"], last["reasoning"]) == ("Hard to say.", None, r"\boxed{1}?")

    def length(text):
        return len(plimsoll("tokenize", model, "--prompt-file", "-", "--json", stdin=text.encode()).json["tokens"])

    frame = result["reason"]["prompt_tokens"] + result["reason"]["template_tokens"]
    assert last["prompt_tokens"] == frame + 2 * (length("<think") + length("</think") + len(">>") + 2)


def test_a_huge_problem_is_refused_within_the_limit(plimsoll, model):
    refused = plimsoll("reason", model, *ROUNDS, "--memory", "40MiB", stdin=b"word " * 1_000_000, status=3)
    assert refused.peak_bytes <= 40 << 20


def test_ctrl_c_gives_the_traces_so_far(program, model):
    command = [program, "reason", model, PROBLEM, *map(str, ROUNDS), "--rounds", "64", "--chunk-tokens", "500"]
    with subprocess.Popen([*command, "--ignore-eos", "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        next(line for line in run.stderr if line.startswith(b"round 0, trace"))
        run.send_signal(signal.SIGINT)
        result = json.loads(run.stdout.read())
    assert run.returncode == 0 and result["cancelled"]
    assert 500 in [len(trace["tokens"]) for trace in result["rounds"][0]]
