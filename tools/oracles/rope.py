#!/usr/bin/env python3
"""Remake tests/data/rope: RoPE settings at full size, each with the frequencies and magnitude that transformers uses.

The tiny models see too few positions to show an error in a slow frequency.
"""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
CASES: dict[str, dict[str, Any]] = {
    "plain": {"head_dim": 80},
    "linear": {"rope_theta": 1e5, "rope_scaling": {"type": "linear", "factor": 3.0}},
    "llama3": {"rope_theta": 5e5, "rope_scaling": {**LLAMA3, "original_max_position_embeddings": 8192}},
    "yarn": {"head_dim": 128, "rope_theta": 1e6, "rope_scaling": YARN},
    "yarn_untruncated": {"rope_parameters": {**YARN, "rope_theta": 1.5e5, "truncate": False, "beta_fast": 16.0}},
    "yarn_mscale": {"rope_scaling": {**YARN, "mscale": 1.0, "mscale_all_dim": 0.5, "beta_slow": 2.0}},
    "yarn_attention_factor": {"rope_scaling": {"type": "yarn", "factor": 2.0, "attention_factor": 1.25}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[2] / "tests/data/rope")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    for name, case in CASES.items():
        config = {"head_dim": 64, "max_position_embeddings": 131072, **case}
        rotation = LlamaRotaryEmbedding(LlamaConfig(**copy.deepcopy(config)))
        frequencies = [float(f"{frequency:.9g}") for frequency in rotation.inv_freq.tolist()]
        expected = {"magnitude": rotation.attention_scaling, "frequencies": frequencies}
        (out / f"{name}.json").write_text(json.dumps({**config, "expected": expected}) + "\n")


if __name__ == "__main__":
    main()
