"""Everything that is given as a prompt reaches the model, and what the model writes reaches the user."""

import pytest
from modelgen.chat_models import write_random, write_scripted

REQUEST = ["--max-tokens", 2, "--json"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("prompts") / "model.gguf", context=40000)


@pytest.mark.parametrize(("flags", "joint"), [([], "\n\n"), (["--raw"], "")])
def test_piped_input_a_file_and_an_argument_are_joined(plimsoll, model, tmp_path, flags, joint):
    def logprobs(*words, stdin=b""):
        return plimsoll("run", model, *REQUEST, *flags, *words, stdin=stdin).json["logprobs"]

    (tmp_path / "file").write_text("filed")
    file = ["--prompt-file", tmp_path / "file"]
    assert logprobs("asked", stdin=b"piped") == logprobs(f"piped{joint}asked") != logprobs("asked")
    assert logprobs(*file, "asked") == logprobs(f"filed{joint}asked")
    assert logprobs(*file, "asked", stdin=b"piped") == logprobs(f"piped{joint}filed{joint}asked")
    for name in ("-", "/dev/stdin"):
        assert logprobs("--prompt-file", name, "asked", stdin=b"piped") == logprobs(f"piped{joint}asked")


def test_plan_checks_piped_input_too(plimsoll, model):
    plimsoll("plan", model, "--context", 100, "Hello")
    assert "100" in plimsoll("plan", model, "--context", 100, "Hello", stdin=b"x1" * 200, status=3).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32-le", "cp1252"])
@pytest.mark.parametrize("command", ["run", "plan", "perplexity"])
def test_a_file_that_is_not_utf8_is_refused_by_name(plimsoll, model, tmp_path, command, encoding):
    (tmp_path / "notes.txt").write_bytes(("café" if encoding == "cp1252" else "plain").encode(encoding))
    message = plimsoll(command, model, "--prompt-file", tmp_path / "notes.txt", status=2).stderr
    assert "notes.txt" in message and "UTF-16" in message


def test_a_raw_prompt_reads_control_tokens(plimsoll, model):
    def length(prompt):
        return plimsoll("run", model, "--raw", *REQUEST, prompt).json["prompt_tokens"]

    assert length("7<|im_end|>") - length("7") == 1


def test_a_raw_reply_stops_on_a_control_token(plimsoll, tmp_path):
    model = write_scripted(tmp_path / "model.gguf", ["one", "<|sep|>", "two"], control=["<|sep|>"])
    reply = plimsoll("run", model, "--raw", "--stop", "<|sep|>", "--json", "Hi").json
    assert (reply["text"], reply["finish_reason"]) == ("one", "stop")


def test_a_stop_string_does_not_fire_inside_reasoning(plimsoll, tmp_path):
    pieces = ["<think>", "an END here", "</think>", "answer", " END more"]
    model = write_scripted(tmp_path / "model.gguf", pieces, added=["<think>", "</think>"])
    reply = plimsoll("run", model, "--stop", " END", "--json", "Hi").json
    assert (reply["text"], reply["finish_reason"]) == ("<think>\nan END here\n</think>\n\nanswer", "stop")


def test_a_template_file_replaces_the_models_own(plimsoll, model, tmp_path):
    (tmp_path / "bare.jinja").write_text("Q: {{ messages[-1].content }} A:")
    templated = plimsoll("run", model, "--chat-template", tmp_path / "bare.jinja", *REQUEST, "7").json
    assert templated["logprobs"] == plimsoll("run", model, "--raw", *REQUEST, "Q: 7 A:").json["logprobs"]
    assert "absent" in plimsoll("run", model, "--chat-template", tmp_path / "absent", "7", status=2).stderr


def test_a_long_reply_is_printed_as_json_at_the_least_memory(plimsoll, tmp_path):
    model = write_scripted(tmp_path / "model.gguf", ["\x01" * 150])
    flags = ["--context", 4000]
    least = plimsoll("plan", model, *flags, "--json").json["min_memory_bytes"]
    run = plimsoll("run", model, *flags, "--memory", least, "--ignore-eos", "--max-tokens", 3900, "--json", "Hi")
    assert len(run.json["tokens"]) == 3900 and run.json["text"].count("\x01") == 150 * 1950
    assert run.peak_bytes <= least


def test_perplexity_does_not_depend_on_the_limit(plimsoll, model):
    text = b"x1 " * 2000  # so that its context outweighs parsing the headers

    def measure(*flags, status=0):
        return plimsoll("perplexity", model, "--prompt-file", "-", "--json", *flags, stdin=text, status=status)

    roomy = measure().json
    assert roomy["context"] == len(roomy["tokens"]) - 1
    least = plimsoll("plan", model, "--json").json["min_memory_bytes"]
    assert "--context" in measure("--memory", least, status=3).stderr
    assert measure("--memory", roomy["planned_bytes"] - 1).json["perplexity"] == roomy["perplexity"]


@pytest.mark.parametrize("command", ["plan", "run", "perplexity"])
def test_a_huge_prompt_is_refused_inside_the_limit(plimsoll, model, tmp_path, command):
    (tmp_path / "huge").write_bytes(b"x1 " * 5_000_000)
    least = plimsoll("plan", model, "--json").json["min_memory_bytes"]
    assert plimsoll(command, model, "--memory", least, "--prompt-file", tmp_path / "huge", status=3).peak_bytes <= least


def test_a_probe_keeps_the_limit(plimsoll, model):
    least = plimsoll("plan", model, "--json").json["min_memory_bytes"]
    probed = plimsoll("plan", model, "--memory", least, "--probe", "--json")
    assert probed.json["probe"]["memory_bytes_per_second"] > 0 and probed.peak_bytes <= least
