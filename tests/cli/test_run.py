import json
import math
import os
import pty
import signal
import subprocess

import pytest

SAMPLED = ["--temperature", 1, "--max-tokens", 30, "--ignore-eos"]


@pytest.fixture
def model(models):
    return models / "qwen3moe.gguf"


def test_streamed_text_is_the_whole_text_and_statistics_go_to_stderr(plimsoll, model):
    streamed = plimsoll("run", model, *SAMPLED, "Hello")
    whole = plimsoll("run", model, *SAMPLED, "--json", "Hello").json
    assert streamed.stdout.removesuffix("\n") == whole["text"].removesuffix("\n")
    assert len(whole["tokens"]) == len(whole["logprobs"]) == 30
    (line,) = streamed.stderr.splitlines()
    assert "tok/s" in line and "peak" in line and "limit" in line and "expert hit rate" in line


def test_the_seed_decides(plimsoll, model):
    def tokens(seed):
        return plimsoll("run", model, *SAMPLED, "--seed", seed, "--json", "Hello").json["tokens"]

    assert tokens(5) == tokens(5) != tokens(6)


def test_a_stop_string_ends_the_reply_before_it(plimsoll, model):
    text = plimsoll("run", model, *SAMPLED, "--json", "Hello").json["text"]
    stop = next(letter for letter in text[5:] if letter.isascii() and letter.isalnum())
    stopped = plimsoll("run", model, *SAMPLED, "--stop", stop, "--stop", "absent", "--json", "Hello").json
    assert stopped["text"] == text[: text.index(stop)]
    assert stopped["finish_reason"] == "stop"


def test_a_typed_control_token_stays_text(plimsoll, model):
    def length(prompt):
        return plimsoll("run", model, "--max-tokens", 1, "--json", prompt).json["prompt_tokens"]

    assert length("7<|im_end|>") - length("7") > 3


def test_overflow_gives_both_counts_and_never_an_answer(plimsoll, model):
    request = ["--system", "The code word is heron.", "filler " * 700 + "What is the code word?"]
    tokens = plimsoll("run", model, "--max-tokens", 1, "--json", *request).json["prompt_tokens"]
    refused = plimsoll("run", model, "--context", 512, *request, status=3)
    assert refused.stdout == "" and str(tokens) in refused.stderr and "512" in refused.stderr

    plimsoll("run", model, "--context", tokens + 9, "--max-tokens", 9, *request)
    refused = plimsoll("run", model, "--context", tokens + 9, "--max-tokens", 10, *request, status=3)
    assert f"{tokens} tokens" in refused.stderr and "--max-tokens 10" in refused.stderr


def test_prompt_files_as_people_save_them(plimsoll, model, tmp_path):
    request = ["run", model, "--max-tokens", 3, "--json"]
    expected = plimsoll(*request, "two\nlines é").json["logprobs"]
    saved = tmp_path / "my prompt.txt"
    saved.write_bytes("two\r\nlines é".encode("utf-8-sig"))
    assert plimsoll(*request, "--prompt-file", saved).json["logprobs"] == expected
    assert plimsoll(*request, "--prompt-file", "-", stdin=saved.read_bytes()).json["logprobs"] == expected
    assert plimsoll(*request, stdin=saved.read_bytes()).json["logprobs"] == expected
    assert "UTF-8" in plimsoll(*request, stdin="two".encode("utf-16"), status=2).stderr
    assert "absent" in plimsoll(*request, "--prompt-file", tmp_path / "absent", status=2).stderr


def test_ctrl_c_ends_a_reply_cleanly(program, models):
    command = [program, "run", models / "quantized.gguf", "--temperature", "1", "--ignore-eos", "Hello"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and b"interrupted" in errors


def test_a_chat_on_a_terminal_reuses_its_history(program, model):
    terminal, keyboard = pty.openpty()
    os.write(terminal, b"Hello\nAnd then?\n/clear\nHello\n\x04")
    done = subprocess.run([program, "run", model, "--max-tokens", "4", "--json"], stdin=keyboard, capture_output=True)
    os.close(terminal)
    os.close(keyboard)
    first, second, afresh = map(json.loads, done.stdout.split(b"\n")[:-1])
    assert second["prompt_tokens"] > second["cached_tokens"] >= first["prompt_tokens"]
    assert afresh["logprobs"] == first["logprobs"]


def test_perplexity_agrees_with_a_replys_logprobs(plimsoll, model):
    def log_likelihood(text):
        result = plimsoll("perplexity", model, "--prompt-file", "-", "--json", stdin=text.encode()).json
        assert result["tokens"] == tokenize(text)
        return -math.log(result["perplexity"]) * (len(result["tokens"]) - 1)

    def tokenize(text):
        return plimsoll("tokenize", model, "--prompt-file", "-", "--json", stdin=text.encode()).json["tokens"]

    prompt = "Some text 1"
    replies = (
        plimsoll("run", model, "--raw", *SAMPLED, "--max-tokens", 1, "--seed", seed, "--json", prompt).json
        for seed in range(50)
    )
    reply = next(reply for reply in replies if tokenize(prompt + reply["text"]) == tokenize(prompt) + reply["tokens"])
    assert log_likelihood(prompt + reply["text"]) - log_likelihood(prompt) == pytest.approx(reply["logprobs"][0])


def test_bench_counts_what_it_reads(plimsoll, models):
    request = ["bench", models / "quantized.gguf", "--prompt-tokens", 40, "--decode-tokens", 8, "--depth", 70, "--json"]
    request += ["--chunk", 32]
    resident, streamed = plimsoll(*request).json, plimsoll(*request, "--expert-cache", "5MiB").json
    assert (resident["expert_hit_rate"], resident["read_bytes_per_token"]) == (1, 0)
    assert streamed["expert_hit_rate"] < 1 and streamed["read_bytes_per_token"] > 0
    assert streamed["peak_bytes"] <= streamed["planned_bytes"] < resident["planned_bytes"]
