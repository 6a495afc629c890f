#!/usr/bin/env python3
"""Compare Plimsoll's perplexity on trained models with that of transformers in float32.

The text is one sequence, with a BOS only if the tokenizer adds one, and every token but the first is scored.
Needs torch and transformers.
"""

import argparse
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 0.005


@dataclass(frozen=True)
class Score:
    perplexity: float
    tokens: list[int]


def transformers_score(folder: Path, text_file: Path) -> Score:
    tokens = AutoTokenizer.from_pretrained(folder)(text_file.read_bytes().decode())["input_ids"]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor(tokens)
    with torch.inference_mode():
        logits = model(ids[None], use_cache=False).logits[0]
        losses = torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")
    return Score(math.exp(losses.double().mean().item()), tokens)


def plimsoll_score(program: Path, folder: Path, text_file: Path) -> Score:
    command = [str(program.resolve()), "perplexity", str(folder), "--prompt-file", str(text_file), "--json"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return Score(result["perplexity"], result["tokens"])


def agrees(name: str, ours: Score, reference: Score) -> bool:
    if ours.tokens != reference.tokens:
        print(f"{name}: the tokens differ ({len(ours.tokens)} here, {len(reference.tokens)} in transformers)")
        return False
    gap = ours.perplexity / reference.perplexity - 1
    print(f"{name}: {ours.perplexity:.4f} against {reference.perplexity:.4f} ({gap:+.3%}), {len(ours.tokens)} tokens")
    return abs(gap) <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plimsoll", type=Path)
    parser.add_argument("model_folders", type=Path, nargs="+")
    parser.add_argument(
        "--prompt-file", type=Path, default=Path(__file__).resolve().parents[2] / "tests/data/prose.txt"
    )
    args = parser.parse_args()
    outcomes = [
        agrees(
            folder.name,
            plimsoll_score(args.plimsoll, folder, args.prompt_file),
            transformers_score(folder, args.prompt_file),
        )
        for folder in args.model_folders
    ]
    if not all(outcomes):
        sys.exit(f"Plimsoll must give the same tokens as transformers, and a perplexity within {TOLERANCE:.1%}")


if __name__ == "__main__":
    main()
