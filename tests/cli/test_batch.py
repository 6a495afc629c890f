"""`plimsoll batch`: every line gets one result, whatever happens to the others or to the run."""

import json
import signal
import subprocess

import pytest
from modelgen.chat_models import write_random
from server_process import wait_until


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("batch") / "model.gguf")


def line(i, tokens=5, **fields):
    body = {"messages": [{"role": "user", "content": f"Say {i}"}], "max_tokens": tokens, "seed": i, "ignore_eos": True}
    return json.dumps({"custom_id": f"r{i}", "method": "POST", "url": "/v1/chat/completions", "body": body} | fields)


def write(folder, lines):
    (folder / "in.jsonl").write_text("\n".join(lines) + "\n")
    return folder / "in.jsonl"


def results(folder):
    return [json.loads(text) for text in (folder / "in.results.jsonl").read_bytes().splitlines()]


def answers(folder):
    return {r["custom_id"]: r["response"]["body"]["choices"] for r in results(folder) if not r["error"]}


def test_it_runs_wide_and_answers_as_run_does(plimsoll, model, tmp_path):
    done = plimsoll("batch", model, write(tmp_path, [line(i) for i in range(200)]), "--json")
    assert (done.json["answered"], done.json["parallel"]) == (200, 128) and done.peak_bytes <= done.json[
        "planned_bytes"
    ]
    for i in (0, 199):
        alone = plimsoll("run", model, f"Say {i}", "--max-tokens", 5, "--seed", i, "--ignore-eos", "--json").json
        assert answers(tmp_path)[f"r{i}"][0]["message"]["content"] == alone["text"]


def test_a_bad_line_gives_an_error_line_and_loses_no_other(plimsoll, model, tmp_path):
    bad = {
        "not valid JSON": "{oops",
        "custom_id is missing": "{}",
        "same custom_id": line(0),
        "no such route": line(1, url="/v1/images"),
        "must be false": line(2, body={"stream": True}),
        "prompt is too long": line(3, url="/v1/completions", body={"prompt": "1" * 5000}),
        "over the limit": line(4, body={"prompt": "1" * 900_000}),
    }
    path = tmp_path / "in.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n".join([line(0), *bad.values(), "", line(9)]).encode())
    for earlier in (0, 9):
        assert plimsoll("batch", model, path, "--json").json["done_before"] == earlier
        assert answers(tmp_path).keys() == {"r0", "r9"}
        errors = sorted(result["error"]["message"] for result in results(tmp_path) if result["error"])
        for number, (error, words) in enumerate(zip(errors, bad, strict=True), 2):
            assert error.startswith(f"line {number}: ") and words in error


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_it_resumes_after_being_stopped(plimsoll, program, model, tmp_path, ending):
    path, output = write(tmp_path, [line(i, 2 if i < 4 else 600) for i in range(24)]), tmp_path / "in.results.jsonl"
    with subprocess.Popen([program, "batch", model, path, "--parallel", "1"]) as process:
        wait_until(lambda: output.exists() and output.read_bytes().count(b"\n") >= 2)
        process.send_signal(signal.SIGSTOP)
        assert "another batch" in plimsoll("batch", model, path, status=1).stderr
        process.send_signal(ending)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == (1 if ending == signal.SIGINT else -ending)
    with output.open("ab") as file:
        file.write(b'{"id":"batch_req_0123456789abcdef","cus')
    assert 2 <= plimsoll("batch", model, path, "--json").json["done_before"] < 24
    resumed = answers(tmp_path)
    assert len(results(tmp_path)) == 24
    output.unlink()
    plimsoll("batch", model, path)
    assert answers(tmp_path) == resumed


def test_a_changed_line_is_run_again(plimsoll, model, tmp_path):
    plimsoll("batch", model, write(tmp_path, [line(0), line(1)]))
    again = plimsoll("batch", model, write(tmp_path, [line(2), line(0), line(1, 6)]), "--json")
    assert (again.json["answered"], again.json["done_before"]) == (2, 1) and "1 results" in again.stderr


def test_embeddings_too(plimsoll, models, tmp_path):
    plimsoll(
        "batch", models / "embedders" / "bert", write(tmp_path, [line(0, url="/v1/embeddings", body={"input": "a"})])
    )
    assert len(results(tmp_path)[0]["response"]["body"]["data"][0]["embedding"]) == 64


def test_other_files_are_left_alone(plimsoll, model, tmp_path):
    path = write(tmp_path, [line(0)])
    assert "no result of a batch" in plimsoll("batch", model, path, "--output", path, status=2).stderr
    assert path.read_text() == line(0) + "\n"
    path.write_text(line(0), "utf-16")
    assert "UTF-16" in plimsoll("batch", model, path, status=2).stderr
    assert "not a plain file" in plimsoll("batch", model, "/dev/stdin", status=2).stderr
