#!/usr/bin/env python3
"""Score a JSON Lines file of {"problem": ..., "answer": ...} three ways: one sample, majority vote and Markovian RSA.

Each problem runs once. Round 0's traces are independent samples, so they give the first two scores: their mean, and
their commonest answer, the earliest in a tie. A trace that states no answer is wrong.
Flags that are not listed here go to `plimsoll serve`.
"""

import argparse
import json
import math
import re
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from server_process import ServerProcess

SETTINGS = ("rounds", "parallel", "subsample", "chunk_tokens", "tail_tokens")
WAYS = ("one sample", "majority vote", "RSA")
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


@dataclass(frozen=True)
class Score:
    right: float
    generated_tokens: float
    prompt_tokens: float


def meaning(answer: str) -> Fraction | str:
    """A lone number stands for itself, whatever words surround it. Other answers compare without case or spaces."""
    numbers = NUMBER.findall(answer)
    if len(numbers) == 1 and "\\" not in answer:
        return Fraction(numbers[0].replace(",", ""))
    return "".join(answer.lower().split())


def score(result: dict[str, Any], expected: str) -> tuple[Score, Score, Score]:
    def is_right(answer: str | None) -> bool:
        return answer is not None and meaning(answer) == meaning(expected)

    def spent(traces: Sequence[dict[str, Any]], share: float = 1) -> list[float]:
        return [share * sum(trace[key] for trace in traces) for key in ("completion_tokens", "prompt_tokens")]

    samples, last = result["rounds"][0], result["aggregation"]
    everything = [trace for traces in result["rounds"] for trace in traces] + ([last] if last else [])
    stated = [meaning(trace["answer"]) for trace in samples if trace["answer"] is not None]
    return (
        Score(statistics.fmean(is_right(trace["answer"]) for trace in samples), *spent(samples, 1 / len(samples))),
        Score(max(stated, key=stated.count, default=None) == meaning(expected), *spent(samples)),
        Score(is_right(last["answer"] if last else result["answer"]), *spent(everything)),
    )


def mean_and_margin(values: Sequence[float]) -> str:
    """With 1.96 standard errors over the problems: a 95% interval, if there are some dozens."""
    margin = 1.96 * statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return f"{100 * statistics.fmean(values):.1f} ± {100 * margin:.1f}"


def print_table(scores: Sequence[Sequence[Score]]) -> None:
    print(f"| {len(scores)} problems | Right, % | Less one sample | Less the vote | Generated tokens | Prompt tokens |")
    print("|---|---:|---:|---:|---:|---:|")
    for at, way in enumerate(WAYS):
        own = [problem[at] for problem in scores]
        gains = [[problem[at].right - problem[other].right for problem in scores] for other in range(at)]
        cells = [way, mean_and_margin([one.right for one in own]), *map(mean_and_margin, gains), *[""] * (2 - at)]
        cells += [f"{statistics.fmean(one.generated_tokens for one in own):.0f}"]
        cells += [f"{statistics.fmean(one.prompt_tokens for one in own):.0f}"]
        print("| " + " | ".join(cells) + " |")


def read_problems(path: Path) -> list[tuple[str, str]]:
    problems = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                entry = json.loads(line)
                problems.append((str(entry["problem"]), str(entry["answer"])))
        except (ValueError, KeyError, TypeError):
            sys.exit(f'{path}, line {number}: expected a JSON object with "problem" and "answer"')
    if not problems:
        sys.exit(f"{path} holds no problems")
    return problems


def solve(server: ServerProcess, problem: str, settings: dict[str, object], seed: int) -> dict[str, Any]:
    """Streamed, since the keep-alives let a problem take any time."""
    body = {"messages": [{"role": "user", "content": problem}], "reason": settings, "seed": seed, "stream": True}
    with server.request("/v1/chat/completions", body) as response:
        lines = response.read().split(b"\n")
    last = json.loads([line for line in lines if b"{" in line][-1].removeprefix(b"data: "))
    if "error" in last:
        sys.exit(f"{problem[:40]!r}: {last['error']['message']}")
    return dict(last["reason"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("model")
    parser.add_argument("problems", type=Path)
    parser.add_argument("--preset")
    for name in SETTINGS:
        parser.add_argument("--" + name.replace("_", "-"), type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first problem; each next one takes one more")
    parser.add_argument("--batch", type=int, default=16, help="the most traces at once, of one problem or several")
    parser.add_argument("--log", type=Path, help="write each problem's answers here, as JSON Lines")
    args, flags = parser.parse_known_args()
    settings = {name: getattr(args, name) for name in ("preset", *SETTINGS)}
    problems = read_problems(args.problems)

    scores = []
    with ServerProcess(args.program, args.model, "--parallel", args.batch, *flags) as server:
        pool = ThreadPoolExecutor(max(1, args.batch // (args.parallel or args.batch)))
        try:
            results = pool.map(
                lambda at: solve(server, problems[at][0], settings, args.seed + at), range(len(problems))
            )
            with (args.log or Path("/dev/null")).open("w", buffering=1) as log:
                for (problem, expected), result in zip(problems, results, strict=True):
                    print(json.dumps({"problem": problem, "expected": expected, **result}), file=log)
                    scores.append(score(result, expected))
                    print(f"{len(scores)} of {len(problems)} problems", file=sys.stderr)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    print_table(scores)


if __name__ == "__main__":
    main()
