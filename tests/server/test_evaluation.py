import json
import subprocess
import sys
from pathlib import Path

import pytest
from evaluate_reasoning import Score, meaning, score
from modelgen.chat_models import write_scripted

ROOT = Path(__file__).parents[2]


def tool(name, *words):
    return subprocess.run([sys.executable, ROOT / "tools" / name, *map(str, words)], capture_output=True, text=True)


def test_each_way_is_scored_with_its_own_tokens():
    def traces(*answers):
        return [{"answer": answer, "completion_tokens": 10, "prompt_tokens": 3} for answer in answers]

    rounds = [traces("7", "1200 oars", None, "$1,200.0"), traces("7", "8", None, None)]
    result = {"answer": "So 1200?", "rounds": rounds, "aggregation": traces(None)[0]}
    assert score(result, "1200") == (Score(0.5, 10, 3), Score(1, 40, 12), Score(0, 90, 27))
    assert meaning(r"\sqrt{2}") != meaning("2") != meaning("1 + 2")


@pytest.mark.measures_memory
def test_a_model_that_always_says_seven(program, tmp_path):
    model = write_scripted(tmp_path / "seven.gguf", ["The answer is 7."])
    generated = tool("make_problems.py", 4, "--seed", 1).stdout
    assert generated == tool("make_problems.py", 4, "--seed", 1).stdout != tool("make_problems.py", 4).stdout
    problems = [json.loads(line) | {"answer": 7 + at % 2} for at, line in enumerate(generated.splitlines())]
    path = tmp_path / "problems.jsonl"
    path.write_text("".join(json.dumps(problem) + "\n" for problem in problems))
    request = ["evaluate_reasoning.py", program, model, path, "--parallel", 3, "--threads", 1]
    rows = [line.split(" | ") for line in tool(*request, "--chunk-tokens", 20).stdout.splitlines()[2:]]
    assert [(row[1], row[4]) for row in rows] == [("50.0 ± 56.6", tokens) for tokens in ("2", "6", "12")]

    assert "reason.chunk_tokens" in tool(*request).stderr
    path.write_text('{"problem": "x", "answer": 1}\n{"problem": "y"}\n')
    assert "line 2" in tool(*request).stderr
