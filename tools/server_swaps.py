#!/usr/bin/env python3
"""Have clients alternate between models that do not fit together, and check every reply against its lone run.

It then waits for --unload-after, and prints what the process still holds.
"""

import argparse
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from server_process import ServerProcess, wait_until

PROMPTS = ("The load line of a ship", "Once upon a time", "def main():", "1, 2, 3,")
MOST_IDLE_BYTES = 100 << 20


def ask(server: ServerProcess, model: str, prompt: int) -> Any:
    body = {"model": model, "prompt": PROMPTS[prompt], "max_tokens": 8, "temperature": 1, "seed": prompt, "logprobs": 2}
    return server.json("/v1/completions", body)["choices"]


def alternate(
    server: ServerProcess, alone: Mapping[str, ServerProcess], clients: int, seconds: float, rounds: int = 1
) -> int:
    """Gives the number of requests, all of which were answered as by the model's own server."""
    names = list(alone)
    expected = {(name, i): ask(alone[name], name, i) for name in names for i in range(len(PROMPTS))}
    end = time.monotonic() + seconds

    def run_client(client: int) -> int:
        done = 0
        while done < rounds or time.monotonic() < end:
            name, prompt = names[(client + done) % len(names)], (client + done // 2) % len(PROMPTS)
            assert ask(server, name, prompt) == expected[name, prompt], (name, prompt)
            done += 1
        return done

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(run_client, range(clients)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--memory", required=True)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    flags = ("--memory", args.memory, "--context", 1024, "--unload-after", 2)
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess(args.program, args.models, *flags))
        plan = server.json("/plan")
        shares = {model["name"]: model["share_bytes"] for model in plan["models"]}
        assert sum(shares.values()) > plan["limit_bytes"], "the models fit together; lower --memory"
        lone = [stack.enter_context(ServerProcess(args.program, model, *flags)) for model in args.models]
        answered = alternate(server, dict(zip(shares, lone, strict=True)), args.clients, args.seconds)
        wait_until(lambda: not server.json("/api/ps")["models"])
        idle, swaps = server.status("VmRSS") << 10, server.log().count("to make room")
        print(f"{answered} requests answered across {swaps} swaps")
        print(f"peak {server.peak_bytes() >> 20} MiB of {plan['limit_bytes'] >> 20}; {idle >> 20} MiB when idle")
        assert idle < MOST_IDLE_BYTES


if __name__ == "__main__":
    main()
