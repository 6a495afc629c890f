#!/usr/bin/env python3
"""Load a server with long, short, oversized and abandoned requests, in the least memory that its plan allows.

Idle, slow and stalled clients are mixed in. Every other request must get an answer or a proper refusal, most must be
answered, /health must stay quick, and the peak, as the kernel reports it, must be within the plan.
"""

import argparse
import http.client
import json
import random
import statistics
import subprocess
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from server_nuisance import Nuisance
from server_process import PATIENCE_SECONDS, ServerProcess, allow_open_files, events_of, wait_until

CONTEXT = 2048
PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages")
PROMPT_BYTES = {"short": 30, "long": 1200, "abandoned": 600, "overflowing": 20 * CONTEXT, "oversized": 4 << 20}
KINDS = ["short"] * 10 + ["long", "overflowing", "oversized"] + ["abandoned"] * 2
# How many of each are open at once. There are more stalled readers than places in the queue.
NUISANCES = {
    "idle": 1000,
    "slow head": 120,
    "slow body": 6,
    "stalled body": 6,
    "stalled reader": 48,
    "unread probes": 8,
}


def make_body(rng: random.Random, kind: str, path: str, shrink: int = 1) -> dict[str, Any]:
    """`shrink` divides the lengths of long and abandoned requests."""
    size = PROMPT_BYTES[kind] // (shrink if kind in ("long", "abandoned") else 1)
    text = rng.randbytes(15).hex() * max(1, size // 30)
    most = {"long": max(8, 200 // shrink), "abandoned": 32000}.get(kind, 8)
    limits = {"max_tokens": most, "max_output_tokens": most, "ignore_eos": kind == "abandoned"}
    key = {"/v1/completions": "prompt", "/v1/responses": "input"}.get(path)
    prompt = {key: text} if key else {"messages": [{"role": "user", "content": text}]}
    return {"stream": rng.random() < 0.5, **prompt, **limits}


def judge(response: http.client.HTTPResponse, kind: str) -> str:
    if response.status == 200 and "event-stream" in response.headers["Content-Type"]:
        text = json.dumps(list(events_of(response))[-2:])
    else:
        text = json.dumps(json.load(response))
    if response.status == 503:
        assert 1 <= int(response.headers["Retry-After"]) <= 60
        return "busy"
    if kind in ("overflowing", "oversized"):
        assert "maximum context length is" in text, text
        assert (response.status == 413) == (kind == "oversized"), text
        return "refused"
    assert response.status == 200 and '"usage"' in text, text
    return "answered"


def run_client(server: ServerProcess, seed: int, end: float, pause: float) -> Counter[str]:
    rng = random.Random(seed)
    outcomes: Counter[str] = Counter()
    while time.monotonic() < end:
        kind, path = rng.choice(KINDS), rng.choice(PATHS)
        connection = server.send(path, make_body(rng, kind, path))
        if kind == "abandoned":
            time.sleep(rng.uniform(0, 0.1))
            outcomes[kind] += 1
        else:
            outcomes[f"{kind}, {judge(connection.getresponse(), kind)}"] += 1
        connection.close()
        # All wake together, so that even a light load has the clients contend.
        time.sleep(pause - time.monotonic() % pause)
    return outcomes


def run_nuisances(server: ServerProcess, end: float) -> None:
    """Each second one more of each kind comes, and the oldest leaves."""
    body_bytes = server.json("/plan")["limits"]["body_bytes"]
    crowds = {kind: deque[Nuisance]() for kind in NUISANCES}
    while time.monotonic() < end:
        for kind, crowd in crowds.items():
            # Readers come one by one and while the engine keeps up, or they would fill the queue with real work.
            if kind == "stalled reader" and len(server.requests_in_progress()) > 1:
                continue
            for _ in range(1 if crowd or kind == "stalled reader" else NUISANCES[kind]):
                crowd.append(Nuisance(server, kind, body_bytes))
            if len(crowd) > NUISANCES[kind]:
                crowd.popleft().close()
            for nuisance in crowd:
                nuisance.nudge()
        time.sleep(1)
    for crowd in crowds.values():
        for nuisance in crowd:
            nuisance.close()


def time_health(port: int, end: float) -> list[float]:
    """For a process of its own, or it would time the wait for the interpreter's lock."""
    seconds = []
    while (start := time.monotonic()) < end:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'
        seconds.append(time.monotonic() - start)
        time.sleep(0.1)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--pause", type=float, default=4, help="seconds between waves of requests")
    args = parser.parse_args()
    allow_open_files()
    flags = ["--context", str(CONTEXT), "--threads", "1"]
    plan = json.loads(subprocess.check_output([args.program, "plan", args.model, "--serve", "--json", *flags]))
    with ServerProcess(args.program, args.model, *flags, "--memory", plan["min_memory_bytes"]) as server:
        threads, files = server.threads(), server.open_files()
        end = time.monotonic() + args.seconds
        with ProcessPoolExecutor(1) as prober, ThreadPoolExecutor(args.clients + 1) as pool:
            probes = prober.submit(time_health, server.port, end)
            nuisances = pool.submit(run_nuisances, server, end)
            outcomes = list(pool.map(lambda seed: run_client(server, seed, end, args.pause), range(args.clients)))
        wait_until(lambda: not server.requests_in_progress() and server.open_files() <= files)
        nuisances.result()
        total, health = sum(outcomes, Counter[str]()), probes.result()
        for outcome, count in sorted(total.items()):
            print(f"{count:7} {outcome}")
        print(f"threads {threads} at the start, {server.threads()} at the end")
        print(f"peak {server.peak_bytes():,} bytes of {server.planned_bytes:,} planned")
        usual, slow = statistics.median(health), statistics.quantiles(health, n=100, method="inclusive")[-1]
        print(f"/health took {usual * 1000:.1f} ms, {slow * 1000:.1f} ms at the 99th percentile")
        assert slow < 0.1, "/health was held up"
        assert total["short, answered"] > total["short, busy"], "the nuisances kept others out"


if __name__ == "__main__":
    main()
