"""Writes tests/data/sampling.txt: the probabilities that transformers samples from, for random logits and settings.

Each case is four lines: temperature, top-k, top-p, min-p and repeat penalty; the history; the logits; the
probabilities.
"""

from collections.abc import Iterable
from pathlib import Path

import torch
import transformers

VOCABULARY = 16
SETTINGS = [
    (1.0, 0, 1.0, 0.0, 1.0),
    (0.5, 0, 1.0, 0.0, 1.0),
    (1.0, 3, 1.0, 0.0, 1.0),
    (1.0, 0, 0.7, 0.0, 1.0),
    (1.0, 0, 1.0, 0.2, 1.0),
    (1.0, 0, 1.0, 0.0, 2.0),
    (1.0, 0, 1.0, 0.0, 0.6),
    (3.0, 0, 0.6, 0.0, 1.0),
    (2.0, 6, 0.75, 0.0, 1.0),
    (2.0, 0, 0.9, 0.25, 1.0),
    (1.5, 10, 0.9, 0.1, 1.5),
    (0.7, 40, 0.95, 0.05, 1.1),
]


def row(values: Iterable[float]) -> str:
    return " ".join(f"{value:.6g}" for value in values)


def main() -> None:
    torch.manual_seed(1)
    lines = []
    for settings in SETTINGS:
        temperature, top_k, top_p, min_p, penalty = settings
        history = torch.randint(VOCABULARY, (1, 8))
        logits = (torch.randn(1, VOCABULARY) * 1.5).round(decimals=3)
        steps = transformers.LogitsProcessorList(  # in the order of generate()
            [
                transformers.RepetitionPenaltyLogitsProcessor(penalty),
                transformers.TemperatureLogitsWarper(temperature),
                transformers.TopKLogitsWarper(top_k or VOCABULARY),
                transformers.TopPLogitsWarper(top_p),
                transformers.MinPLogitsWarper(min_p),
            ]
        )
        probabilities = steps(history, logits).softmax(-1)
        lines += [row(settings), row(history[0].tolist()), row(logits[0].tolist()), row(probabilities[0].tolist())]
    (Path(__file__).parents[2] / "tests/data/sampling.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
