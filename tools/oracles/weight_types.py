#!/usr/bin/env python3
"""Remake tests/data/weight_types: random blocks of each type in hex, then their values by the gguf package.

For Q2_0 and NVFP4, put the gguf-py of a checkout of llama.cpp on PYTHONPATH.
"""

import argparse
import sys
from pathlib import Path

import gguf
import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.blocks import random_weights  # noqa: E402
from modelgen.gguf_file import KINDS  # noqa: E402
from modelgen.low_bits import LOW_BIT_KINDS, random_low_bits  # noqa: E402

# Half of the values are of each size. The second makes the 16-bit scales subnormal, as they often are in real files.
SIZES = (1.0, 1e-4)
VALUES = 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data/weight_types")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    for kind in (*KINDS, *LOW_BIT_KINDS):
        draw = random_weights if kind in KINDS else random_low_bits
        rng = np.random.default_rng(kind.code)
        stored = np.concatenate([draw(kind, VALUES // len(SIZES), size, rng) for size in SIZES])
        values = gguf.dequantize(stored, gguf.GGMLQuantizationType[kind.name])
        (out / f"{kind.name}.txt").write_text(f"{stored.tobytes().hex()}\n{' '.join(f'{x:.9g}' for x in values)}\n")


if __name__ == "__main__":
    main()
