#!/usr/bin/env python3
"""Run libFuzzer on each corpus, all at once, and say how far each got. `make fuzz` builds the fuzzers and calls this.

Corpora, logs and findings stay in the fuzzers' folder. A finding that has been fixed goes to tests/data/fuzz/CORPUS/.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from fuzz_seeds import CORPORA, DATA

# An input fails if it takes this long or this much. The time is generous because the machine may be busy.
LIMITS = ("-timeout=1200", "-report_slow_units=20", "-rss_limit_mb=1024", "-malloc_limit_mb=256")
REPORTS = ("-print_final_stats=1", "-print_funcs=0")
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=32:allow_addr2line=1", "UBSAN_OPTIONS": "print_stacktrace=1"}


def start(name: str, folder: Path, models: Path, seconds: int) -> subprocess.Popen[bytes]:
    corpus, inputs = CORPORA[name], folder / "corpora" / name
    corpus.write_seeds(inputs, models)
    command = [str(folder / corpus.target), str(inputs), f"-max_total_time={seconds}", *REPORTS, *LIMITS]
    command += [f"-max_len={corpus.longest_input}", f"-artifact_prefix={folder / name}-", "-dict=tests/fuzz/words.dict"]
    with (folder / f"{name}.log").open("wb") as log:
        return subprocess.Popen(command, stderr=log, cwd=DATA.parent.parent, env={**SANITIZERS, **os.environ})


def last_number(pattern: str, log: str) -> int:
    return int([0, *re.findall(pattern, log)][-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzers", type=Path)
    parser.add_argument("models", type=Path, help="what tiny_models.py wrote")
    parser.add_argument("corpora", nargs="*", help=f"any of {', '.join(CORPORA)}; all by default")
    parser.add_argument("--seconds", type=int, default=600)
    args = parser.parse_intermixed_args()
    if unknown := set(args.corpora) - set(CORPORA):
        parser.error(f"no such corpus: {', '.join(unknown)}")
    folder = args.fuzzers.resolve()
    running = {name: start(name, folder, args.models, args.seconds) for name in args.corpora or CORPORA}
    failed = False
    print(f"{'corpus':12}{'executions':>12}{'CPU seconds':>13}{'edges':>8}")
    for name, process in running.items():
        _, status, usage = os.wait4(process.pid, 0)
        log = (folder / f"{name}.log").read_text(errors="replace")
        executions, edges = last_number(r"number_of_executed_units: (\d+)", log), last_number(r" cov: (\d+)", log)
        outcome = f"  FAILED: see {folder / name}.log" if status else ""
        print(f"{name:12}{executions:12,}{usage.ru_utime + usage.ru_stime:13.0f}{edges:8,}{outcome}", flush=True)
        failed |= status != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
