#!/usr/bin/env python3
"""Keep a server busy with mixed and cancelled requests, and check that nothing fails or grows.

The time is split into rounds. After each, the idle server is measured and must repeat a reply bit for bit. Time during
which the job is suspended does not count. Flags not listed here, such as --memory and --threads, go to the server.
"""

import argparse
import http.client
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass

from server_load import CONTEXT, KINDS, PATHS, judge, make_body
from server_process import ServerProcess, wait_until

POOL = ("step scratch", "context", "cached prefixes", "cached experts")
PROBE = {"prompt": "The same again", "max_tokens": 3, "seed": 1, "logprobs": 0, "ignore_eos": True}
OVERTIME_SECONDS = 1200  # for the last requests to end; past it, the server has hung
# What may come and go between two idle moments: the last prompts, the prefix cache's lists and malloc's spare room.
HEAP_SLACK_BYTES = 128 << 10
MAPPED_SLACK_BYTES = 4 << 20


class RunningClock:
    """Seconds during which this job was not suspended."""

    TICK = 0.05
    LONGEST_TICK = 5

    def __init__(self) -> None:
        self.suspensions: list[float] = []  # when each came, by this clock
        self._lock = threading.Lock()
        self._seconds = 0.0
        self._last = time.monotonic()
        threading.Thread(target=self.sleep, args=(float("inf"),), daemon=True).start()

    def now(self) -> float:
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if self._last - before > self.LONGEST_TICK:
                self.suspensions.append(self._seconds)
            else:
                self._seconds += self._last - before
            return self._seconds

    def sleep(self, seconds: float) -> None:
        end = self.now() + seconds
        while (left := end - self.now()) > 0:
            time.sleep(min(left, self.TICK))

    def was_suspended_soon_after(self, moment: float) -> bool:
        self.now()
        return any(moment <= suspension <= moment + 2 for suspension in self.suspensions)


class SoakedServer(ServerProcess):
    socket_timeout = None  # it would run on during a suspension


class Client:
    def __init__(self, server: ServerProcess, clock: RunningClock, seed: int, shrink: int) -> None:
        self.outcomes: Counter[str] = Counter()
        self._server, self._clock, self._shrink = server, clock, shrink
        self._rng = random.Random(seed)
        self._usual_seconds = 0.1

    def run_until(self, end: float) -> None:
        while (start := self._clock.now()) < end:
            kind = self._rng.choice(KINDS)
            try:
                outcome = self._ask(kind)
            except (OSError, http.client.HTTPException, AssertionError):
                # The server's patience with a request that is still arriving does run out during a suspension.
                if not self._clock.was_suspended_soon_after(start):
                    raise
                outcome = "suspended while being sent"
            self.outcomes[f"{kind}, {outcome}"] += 1
            if (kind, outcome) == ("short", "answered"):
                self._usual_seconds = self._clock.now() - start

    def _ask(self, kind: str) -> str:
        path = self._rng.choice(PATHS)
        connection = self._server.send(path, make_body(self._rng, kind, path, self._shrink))
        try:
            if kind != "abandoned":
                return judge(connection.getresponse(), kind)
            # In the queue, the prefill or the reply, however fast the model is.
            self._clock.sleep(self._rng.uniform(0, 2 * self._usual_seconds))
            return "cancelled"
        finally:
            connection.close()


@dataclass(frozen=True)
class Sample:
    seconds: int
    requests: int
    resident: int  # it follows the pool, whose pages become resident as they are written
    heap: int
    mapped_outside_pool: int
    threads: int
    open_files: int

    def grown_since(self, earlier: list["Sample"]) -> list[str]:
        slack = {"heap": HEAP_SLACK_BYTES, "mapped_outside_pool": MAPPED_SLACK_BYTES, "threads": 0, "open_files": 0}
        return [name for name in slack if getattr(self, name) > max(getattr(s, name) for s in earlier) + slack[name]]


def measure_idle(server: ServerProcess, seconds: float, requests: int) -> Sample:
    readings: list[tuple[int, ...]] = []

    def settled() -> bool:
        live = server.live_bytes()
        time.sleep(0.3)  # for that connection to close
        outside = server.status("VmData") * 1024 - sum(live[name] for name in POOL)
        readings.append((live["heap"], outside, server.threads(), server.open_files()))
        return len(readings) > 1 and readings[-1][1:] == readings[-2][1:]

    wait_until(settled)
    return Sample(round(seconds), requests, server.status("VmRSS") * 1024, *readings[-1])


def end_if_hung(server: ServerProcess, clock: RunningClock, seconds: float) -> None:
    clock.sleep(seconds + OVERTIME_SECONDS)
    print(f"still busy {OVERTIME_SECONDS} s after the end", file=sys.stderr)
    server.process.kill()


def soak(server: ServerProcess, pool: ThreadPoolExecutor, args: argparse.Namespace) -> list[str]:
    """Prints the figures, and gives the faults."""
    clock = RunningClock()
    threading.Thread(target=end_if_hung, args=(server, clock, args.seconds), daemon=True).start()
    clients = [Client(server, clock, seed, args.shrink) for seed in range(args.clients)]
    samples: list[Sample] = []
    probes = []
    print("".join(f"{name:>{max(14, len(name) + 2)}}" for name in Sample.__annotations__))
    for left in range(args.rounds, 0, -1):
        end = clock.now() + max(0, args.seconds - clock.now()) / left
        for client in [pool.submit(client.run_until, end) for client in clients]:
            client.result()
        probes.append(server.json("/v1/completions", PROBE)["choices"][0]["logprobs"])
        wait_until(lambda: not server.requests_in_progress())
        samples.append(measure_idle(server, clock.now(), sum(client.outcomes.total() for client in clients)))
        cells = zip(Sample.__annotations__, astuple(samples[-1]), strict=True)
        print("".join(f"{value:{max(14, len(name) + 2)},}" for name, value in cells), flush=True)

    for outcome, count in sorted(sum((client.outcomes for client in clients), Counter[str]()).items()):
        print(f"{count:7} {outcome}")
    metrics = server.metrics()
    failed, cancelled = (int(metrics[f'requests_total{{outcome="{name}"}}']) for name in ("failed", "cancelled"))
    print(f"the server counts {failed} failed and {cancelled} cancelled requests")
    print(f"{metrics['computed_tokens_total']:,.0f} tokens computed, {metrics['read_bytes_total']:,.0f} bytes read")
    print(f"{clock.now():.0f} s of running time, {len(clock.suspensions)} suspensions")
    print(f"peak {server.peak_bytes():,} bytes of {server.planned_bytes:,} planned")
    faults = {
        "requests failed": failed > 0,
        "the peak passed the plan": server.peak_bytes() > server.planned_bytes,
        "a repeated request changed its reply": any(probe != probes[0] for probe in probes),
    }
    grown = samples[-1].grown_since(samples[: max(1, args.rounds // 3)])
    return [fault for fault, found in faults.items() if found] + [f"{name} grew" for name in grown]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--rounds", type=int, default=6, help="the last is compared with the first third")
    parser.add_argument("--clients", type=int, default=6)
    parser.add_argument("--shrink", type=int, default=6, help="divides the 1,200 bytes and 200 tokens of long requests")
    args, flags = parser.parse_known_args()
    if args.rounds < 2:
        parser.error("--rounds must be at least 2")
    # The server ends first, which frees any client that waits for it.
    with (
        ThreadPoolExecutor(args.clients) as pool,
        SoakedServer(args.program, args.model, "--context", CONTEXT, *flags) as server,
    ):
        try:
            faults = soak(server, pool, args)
        except Exception:
            print(*server.log().splitlines()[-20:], sep="\n", file=sys.stderr)
            raise
        if faults:
            sys.exit("FAILED: " + "; ".join(faults))
    print("passed")


if __name__ == "__main__":
    main()
