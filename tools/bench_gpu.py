#!/usr/bin/env python3
"""Check that a GPU gives the CPU's tokens and log-probabilities, and time both in turn.

Further flags, such as --threads, go to both. Fails if any bit differs, or a peak passes its plan.
"""

import argparse
import json
import statistics
import subprocess
import sys
from typing import Any

NAMES = {"prefill": "prefill_tps", "decode": "decode_tps"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--gpu", help="default: the best")
    parser.add_argument("--gpu-memory", default="8GiB")
    parser.add_argument("--pairs", type=int, default=3, help="of timed runs; 0 only compares")
    parser.add_argument("--prompt-tokens", type=int, default=2048)
    parser.add_argument("--decode-tokens", type=int, default=128)
    args, flags = parser.parse_known_args()
    on_gpu = ["--gpu-memory", args.gpu_memory, *(["--gpu", args.gpu] if args.gpu else [])]

    def run_both(command: str, *words: object) -> list[Any]:
        plain = [args.program, command, args.model, "--json", *map(str, words), *flags]
        runs = [json.loads(subprocess.check_output(plain + more, stdin=subprocess.DEVNULL)) for more in ([], on_gpu)]
        if any(run["peak_bytes"] > run["planned_bytes"] for run in runs):
            sys.exit(f"a peak passes its plan: {[(run['peak_bytes'], run['planned_bytes']) for run in runs]}")
        return runs

    prompt = " ".join(str(number * number) for number in range(40))
    cpu, gpu = run_both("run", prompt, "--seed", 1, "--max-tokens", 32, "--ignore-eos", "--quiet")
    if (cpu["tokens"], cpu["logprobs"]) != (gpu["tokens"], gpu["logprobs"]) or gpu["gpu_launches"] == 0:
        sys.exit(f"the GPU differs, or did nothing:\n{cpu}\n{gpu}")
    print(f"{args.model}: the same bits, in {gpu['gpu_launches']} launches", flush=True)

    tokens = ("--prompt-tokens", args.prompt_tokens, "--decode-tokens", args.decode_tokens)
    pairs = [run_both("bench", *tokens) for _ in range(args.pairs)]
    for name, key in NAMES.items() if pairs else ():
        each = ", ".join(f"{gpu[key]:.1f} to {cpu[key]:.1f}" for cpu, gpu in pairs)
        print(f"{name} {statistics.median(gpu[key] / cpu[key] for cpu, gpu in pairs):.2f}x ({each} tok/s)")


if __name__ == "__main__":
    main()
