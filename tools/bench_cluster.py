#!/usr/bin/env python3
"""Time 1, 2 and 4 ranks on this machine, each with a disk that is throttled alike, beside what `plan` predicts.

Further flags, such as --memory, go to every rank. A shaped link needs tc.
"""

import argparse
import json
import subprocess
from typing import Any

from local_ranks import isolated, mpirun

NAMES = {"prefill": "prefill_tps", "decode": "decode_tps"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--disk", type=float, default=2e8, help="bytes a second for each rank")
    parser.add_argument("--links", nargs="+", default=["any", "1gbit"])
    parser.add_argument("--prompt-tokens", type=int, default=256)
    parser.add_argument("--decode-tokens", type=int, default=16)
    args, flags = parser.parse_known_args()

    def run(ranks: int, link: str, *words: object) -> Any:
        command = isolated(link) + mpirun((ranks, [*words, args.model, "--json", *flags]), disk_bytes=args.disk)
        return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    tokens = ("--prompt-tokens", args.prompt_tokens, "--decode-tokens", args.decode_tokens)
    alone = None
    for ranks, link in [(1, "any"), *((ranks, link) for link in args.links for ranks in (2, 4))]:
        predicted = run(ranks, link, "plan", "--probe", "--draft", 0)["decode_tps"]
        timed = run(ranks, link, "bench", *tokens)
        alone = alone or timed
        figures = (f"{name} {timed[key]:.2f} tok/s ({timed[key] / alone[key]:.2f}x)" for name, key in NAMES.items())
        print(
            f"{ranks} ranks, link {link}: {', '.join(figures)}; predicted {predicted['likely']:.2f}"
            f" ({predicted['low']:.2f} to {predicted['high']:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
