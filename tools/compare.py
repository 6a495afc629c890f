#!/usr/bin/env python3
"""Run Plimsoll and its peers in turn on the same file, threads and memory, and print medians, spread and ratios.

A peer is the path of a native llama-bench, from llama.cpp or ik_llama.cpp, and may be followed by flags of its own:
--peer "ik=/path/llama-bench -rtr 1". With --leave, each run starts cold on a machine with only that much memory left,
and the flags that each peer needs there are added. Run it on an otherwise idle machine.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).parent


@dataclass(frozen=True)
class Speeds:
    prefill: float
    decode: float
    read_bytes_per_token: int = 0


def output_of(command: list[str], args: argparse.Namespace) -> Any:
    if args.leave:
        squeeze = [sys.executable, str(TOOLS / "squeeze.py"), "--leave", str(args.leave), "--cold", args.model]
        command = [*squeeze, "--", *command]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def run_plimsoll(args: argparse.Namespace) -> Speeds:
    command = [args.plimsoll, "bench", args.model, "--json", "--threads", str(args.threads), "--depth", str(args.depth)]
    command += ["--prompt-tokens", str(args.prompt_tokens), "--decode-tokens", str(args.decode_tokens)]
    command += ["--context", str(args.depth + max(args.prompt_tokens, args.decode_tokens))]
    if args.instruction_set:
        command += ["--instruction-set", args.instruction_set]
    result = output_of(command, args)
    return Speeds(result["prefill_tps"], result["decode_tps"], result["read_bytes_per_token"])


def run_peer(words: list[str], args: argparse.Namespace) -> Speeds:
    usage = subprocess.run([words[0], "--help"], capture_output=True, text=True, check=False).stdout
    command = [*words, "-m", args.model, "-t", str(args.threads), "-r", "1", "-o", "json"]
    command += ["-p", str(args.prompt_tokens)]
    if args.depth and "--n-depth" not in usage:
        command += ["-n", "0", "-gp", f"{args.depth},{args.decode_tokens}"]
    else:
        command += ["-n", str(args.decode_tokens), *(["-d", str(args.depth)] if args.depth else [])]
    if args.leave:  # Plimsoll has no warm-up either, and repacked weights would not fit
        wanted = [["--no-warmup"], ["--warmup", "0"], ["--repack", "0"], ["--defer-experts"]]
        command += [word for flag in wanted if f" {flag[0]} " in usage for word in flag]
    tests = output_of(command, args)
    prefill = next((test["avg_ts"] for test in tests if test["n_gen"] == 0), 0.0)
    if args.depth and "--n-depth" not in usage:
        prefill = 0.0  # it was not measured at that depth
    return Speeds(prefill, next((test["avg_ts"] for test in tests if test["n_gen"] > 0), 0.0))


def summary(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})" if all(values) else "-"


def ratio(ours: list[float], theirs: list[float]) -> str:
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}x" if all(ours + theirs) else "-"


def share(value: float, limit: float) -> str:
    return f"{100 * value / limit:.0f}%" if value else "-"


def print_table(runs: dict[str, list[Speeds]], plan: dict[str, Any]) -> None:
    probe = plan["probe"]
    memory, disk, products = (probe[f"{name}_per_second"] for name in ("memory_bytes", "disk_bytes", "int8_products"))
    print(f"memory {memory / 1e9:.1f} GB/s, disk {disk / 1e9:.1f} GB/s, int8 {products / 1e9:.0f} G multiply-adds/s\n")
    print(
        "| Runtime | Prefill tok/s | Of int8 peak | Plimsoll's lead "
        "| Decode tok/s | Of memory limit | Plimsoll's lead |"
    )
    print("|---|---|---|---|---|---|---|")
    ours = runs["Plimsoll"]
    for name, speeds in runs.items():
        prefill, decode = [each.prefill for each in speeds], [each.decode for each in speeds]
        cells = [name, summary(prefill), share(statistics.median(prefill), products / plan["products_per_token"])]
        cells += [ratio([each.prefill for each in ours], prefill), summary(decode)]
        cells += [share(statistics.median(decode), memory / plan["weight_bytes_per_token"])]
        print("| " + " | ".join([*cells, ratio([each.decode for each in ours], decode)]) + " |")
    if reading := statistics.median(each.read_bytes_per_token * each.decode for each in ours):
        print(f"\nPlimsoll's decode reads {reading / 1e9:.2f} GB/s, {share(reading, disk)} of the disk's limit.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--plimsoll", default=str(TOOLS.parent / "build" / "plimsoll"))
    parser.add_argument("--leave", type=float, metavar="GIB")
    parser.add_argument("--threads", type=int, help="the CPUs allowed")
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--decode-tokens", type=int, default=64)
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--instruction-set", help="limit Plimsoll to this one, such as AVX2")
    args = parser.parse_args()

    threads = ["--threads", str(args.threads)] if args.threads else []
    plan = json.loads(subprocess.check_output([args.plimsoll, "plan", args.model, "--probe", "--json", *threads]))
    args.threads = plan["threads"]
    peers = {name: shlex.split(command) for name, _, command in (peer.partition("=") for peer in args.peer)}
    if not all(peers.values()):
        parser.error("--peer takes NAME=COMMAND")
    runs: dict[str, list[Speeds]] = {name: [] for name in ["Plimsoll", *peers]}
    for _ in range(args.repetitions):
        for name, speeds in runs.items():
            speeds.append(run_peer(peers[name], args) if name in peers else run_plimsoll(args))
            print(name, speeds[-1], file=sys.stderr)
    print_table(runs, plan)


if __name__ == "__main__":
    main()
