#!/usr/bin/env python3
"""Score a multiple-choice task with lm-evaluation-harness through the server and through transformers, and compare."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from server_process import ServerProcess  # noqa: E402

QUESTIONS = 40
MOST_DIFFERENCE = 1e-3  # between two log-likelihoods


def write_task(folder: Path) -> dict[str, Any]:
    rng = random.Random(1)
    with (folder / "sums.jsonl").open("w") as out:
        for _ in range(QUESTIONS):
            a, b, right = rng.randrange(2, 30), rng.randrange(2, 30), rng.randrange(4)
            choices = [str(a + b + i - right) for i in range(4)]
            print(
                json.dumps(
                    {"question": f"Question: What is {a} plus {b}?\nAnswer:", "choices": choices, "right": right}
                ),
                file=out,
            )
    return {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "sums.jsonl")}, "cache_dir": str(folder)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "right",
        "metric_list": [{"metric": "acc"}],
    }


def score(task: dict[str, Any], backend: str, **arguments: object) -> tuple[float, np.ndarray]:
    manager = TaskManager(include_defaults=False)
    found = simple_evaluate(backend, arguments, [dict(task)], batch_size=16, task_manager=manager, bootstrap_iters=0)
    likelihoods = [[reply[0] for reply in sample["filtered_resps"]] for sample in found["samples"]["sums"]]
    return found["results"]["sums"]["acc,none"], np.array(likelihoods, float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("folder", help="of a model")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ServerProcess(args.program, args.folder, "--kv-type", "f32") as server,
    ):
        task = write_task(Path(scratch))
        ours = score(task, "local-completions", model=args.folder, base_url=f"{server.url}/v1/completions")
        theirs = score(task, "hf", pretrained=args.folder, dtype="float32", device="cpu")
    difference = np.abs(ours[1] - theirs[1]).max()
    print(f"accuracy {ours[0]:.3f}, and {theirs[0]:.3f} through transformers; log-likelihoods within {difference:.1e}")
    sys.exit(0 if ours[0] == theirs[0] and difference <= MOST_DIFFERENCE else 1)


if __name__ == "__main__":
    main()
