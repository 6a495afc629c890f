#!/usr/bin/env python3
"""Time what a whole workload gains from the caches and from batching. Run it on an otherwise idle machine.

turns    the first token of a conversation's next turn: cold, cached in memory, and after a restart
batch    four sequences decoding together, against one
bulk     `plimsoll batch` on 128 requests, against one request at a time
traces   eight reasoning traces together, against the same eight one after another
context  a short chat with a long --context, against a short one
draft    the default speculation, against none, on free prose
rewrite  the same, when a trained model rewrites a file of 100 lines with one change
python   decoding through the Python module in build/python, against the command line
start    from starting the program to the first token

Flags that are not listed here, such as --memory, go to Plimsoll.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from server_process import ServerProcess

PROMPT = "Why do ships have a load line?"
TURN_TOKENS = 32


class PatientServer(ServerProcess):
    socket_timeout = None


@dataclass(frozen=True)
class Bench:
    program: str
    model: str
    flags: list[str]
    repetitions: int
    tokens: int
    conversation_tokens: int

    def serve(self, *flags: object) -> ServerProcess:
        return PatientServer(self.program, self.model, *flags, *self.flags)

    def command(self, name: str, *flags: object, prompt: str = PROMPT) -> Any:
        words = [self.program, name, self.model, prompt, "--json", *map(str, flags), *self.flags]
        return json.loads(subprocess.check_output(words, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    def decode_speed(self, *flags: object) -> float:
        return float(
            self.command("run", "--temperature", 1, "--ignore-eos", "--max-tokens", self.tokens, *flags)["decode_tps"]
        )

    def compare(self, unit: str, ways: Mapping[str, Callable[[], float]]) -> None:
        rounds = [[measure() for measure in ways.values()] for _ in range(self.repetitions)]
        report(unit, dict(zip(ways, map(list, zip(*rounds, strict=True)), strict=True)))


def report(unit: str, results: Mapping[str, list[float]]) -> None:
    first = statistics.median(next(iter(results.values())))
    for name, values in results.items():
        median = statistics.median(values)
        gain = first / median if unit == "s" else median / first
        print(f"{name}: {median:.2f} {unit} ({min(values):.2f} to {max(values):.2f}), {gain:.2f}x", flush=True)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def complete(server: ServerProcess, prompt: list[int], tokens: int) -> None:
    body = {"prompt": prompt, "max_tokens": tokens, "temperature": 1, "seed": sum(prompt), "ignore_eos": True}
    server.json("/v1/completions", body)


def turns(bench: Bench) -> None:
    rng = random.Random(1)
    conversation: list[int] = []

    def turn(server: ServerProcess, tokens: int) -> float:
        conversation.extend(rng.randrange(30_000) for _ in range(tokens))
        return seconds_of(lambda: complete(server, conversation, 1))

    with tempfile.TemporaryDirectory(dir=Path(bench.model).parent) as cache:
        flags = ("--parallel", 1, "--context", 2 * bench.conversation_tokens, "--cache-dir", cache)
        with bench.serve(*flags) as server:
            results = {"cold": [turn(server, bench.conversation_tokens + TURN_TOKENS)]}
            time.sleep(2)  # a user reads the reply while its pages are saved
            results["next turn"] = [turn(server, TURN_TOKENS) for _ in range(bench.repetitions)]
        for _ in range(bench.repetitions):
            with bench.serve(*flags) as server:
                results.setdefault("after a restart", []).append(turn(server, TURN_TOKENS))
    report("s", results)


def batch(bench: Bench) -> None:
    rng = random.Random(1)
    with bench.serve("--parallel", 4, "--context", 1024) as server, ThreadPoolExecutor(4) as pool:

        def speed(sequences: int) -> float:
            prompts = [[rng.randrange(30_000)] for _ in range(sequences)]
            seconds = seconds_of(lambda: list(pool.map(lambda ids: complete(server, ids, bench.tokens), prompts)))
            return sequences * bench.tokens / seconds

        speed(4)  # fills the expert cache
        bench.compare("tok/s", {"one": lambda: speed(1), "four": lambda: speed(4)})


def bulk(bench: Bench) -> None:
    def speed(requests: int, *flags: object) -> float:
        rng = random.Random(1)
        with tempfile.TemporaryDirectory() as folder, Path(folder, "in.jsonl").open("w") as file:
            for i in range(requests):
                prompt = [rng.randrange(30_000) for _ in range(16)]
                body = {"prompt": prompt, "max_tokens": bench.tokens, "ignore_eos": True, "seed": i}
                print(json.dumps({"custom_id": str(i), "url": "/v1/completions", "body": body}), file=file, flush=True)
            done = bench.command("batch", *flags, prompt=file.name)
        return float(done["reply_tokens"] / done["seconds"])

    bench.compare("tok/s", {"one at a time": lambda: speed(4, "--parallel", 1), "wide": lambda: speed(128)})


def python(bench: Bench) -> None:
    script = f"""
import plimsoll, time
with plimsoll.load({bench.model!r}, **dict(zip({[flag[2:] for flag in bench.flags[::2]]}, {bench.flags[1::2]}))) as llm:
    stream = llm.chat({PROMPT!r}, temperature=1, ignore_eos=True, max_tokens={bench.tokens}, seed=0, stream=True)
    times = [time.monotonic() for _ in stream.events()]
    print((len(stream.reply.tokens) - 1) / (time.monotonic() - times[0]))
"""

    def through_python() -> float:
        return float(subprocess.check_output([sys.executable, "-c", script], cwd=Path(bench.program).parent / "python"))

    bench.compare("tok/s", {"command line": bench.decode_speed, "Python": through_python})


def traces(bench: Bench) -> None:
    def seconds(width: int) -> float:
        flags = ("--rounds", 1, "--parallel", 8, "--chunk-tokens", bench.tokens, "--width", width, "--subsample", 1)
        return float(bench.command("reason", "--ignore-eos", *flags)["round_seconds"][0])

    bench.compare("s", {"serial": lambda: seconds(1), "batched": lambda: seconds(8)})


def context(bench: Bench) -> None:
    short, long = ("--context", 1024), ("--context", 32768)
    bench.compare("tok/s", {"1,024": lambda: bench.decode_speed(*short), "32,768": lambda: bench.decode_speed(*long)})


def compare_drafts(bench: Bench, prompt: str, *flags: object) -> None:
    replies = []

    def speed(*drafts: object) -> float:
        replies.append(bench.command("run", "--max-tokens", bench.tokens, *flags, *drafts, prompt=prompt))
        return float(replies[-1]["decode_tps"])

    bench.compare("tok/s", {"none": lambda: speed("--draft", 0), "default": speed})
    last = replies[-1]
    print(f"{len(last['tokens'])} tokens; {last['accepted_tokens']} of {last['drafted_tokens']} drafts were right")
    if any(reply["logprobs"] != last["logprobs"] for reply in replies):
        sys.exit("the replies differ")


def draft(bench: Bench) -> None:
    compare_drafts(bench, PROMPT, "--temperature", 1, "--ignore-eos")


def rewrite(bench: Bench) -> None:
    file = "\n".join(Path(__file__).with_name("server_process.py").read_text().splitlines()[:100])
    task = "Rename the class ServerProcess to Server. Reply with the whole file, and change nothing else."
    compare_drafts(bench, f"```python\n{file}\n```\n\n{task}", "--temperature", 0.2)


def start(bench: Bench) -> None:
    bench.compare("s", {"first token": lambda: seconds_of(lambda: bench.command("run", "--max-tokens", 1))})


def main() -> None:
    every = (turns, batch, bulk, traces, context, draft, rewrite, python, start)
    workloads = {workload.__name__: workload for workload in every}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("model")
    parser.add_argument("--plimsoll", default=str(Path(__file__).parent.parent / "build" / "plimsoll"))
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=64, help="of each reply")
    parser.add_argument("--conversation-tokens", type=int, default=4000)
    args, flags = parser.parse_known_args()
    bench = Bench(args.plimsoll, args.model, flags, args.repetitions, args.tokens, args.conversation_tokens)
    workloads[args.workload](bench)


if __name__ == "__main__":
    main()
