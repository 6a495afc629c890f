#!/usr/bin/env python3
"""Write a GGUF with the shapes of a large published model, and random weights.

With --layers it is for speed: every weight is written, and the n-gram table is cut to 1.4 GB. Without, it has the full
size and is for memory: only what routing needs is written, and the rest is a hole that reads as zeros. The routing has
no pattern, which is the worst case for a cache. Needs numpy.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from modelgen.gguf_file import ALIGNMENT, F32, I32, Q4_K, Q6_K, write_gguf
from modelgen.large import Large, Size, flash_next, glm_flash, gpt_oss_20b, qwen_27b, qwen_35b, v4_flash
from modelgen.low_bits import IQ2_XXS, IQ4_NL, MXFP4, Q2_0, Q2_K
from modelgen.pooled import RandomTensor, pooled_contents
from modelgen.vocabulary import filler_vocabulary

# The layers, and the types of the feed-forward matrices.
MODELS = {
    "qwen-27b": (qwen_27b, 64, Q4_K, Q6_K),
    "qwen-35b": (qwen_35b, 40, Q4_K, Q6_K),
    "gpt-oss-20b": (gpt_oss_20b, 24, MXFP4, MXFP4),
    "flash-next": (flash_next, 48, Q4_K, IQ4_NL),
    "flash-next-q2": (flash_next, 48, Q2_0, Q2_0),
    "glm-flash": (glm_flash, 45, Q4_K, Q4_K),
    "v4-flash": (v4_flash, 43, IQ2_XXS, Q2_K),
}


def contents(tensor: RandomTensor, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if tensor.kind is I32:  # different experts for each token
        used, tokens = tensor.shape
        yield (rng.integers(0, 256, (tokens, 1)) + rng.permutation(256)[:used]).astype("<i4") % 256
    elif tensor.name.endswith(".ssm_a"):
        yield np.full(tensor.blocks, -0.1, "<f4")
    else:
        yield from pooled_contents([tensor], rng)


def write(path: Path, model: Large, sparse: bool) -> None:
    keys = {
        "general.architecture": model.architecture,
        **{f"{model.architecture}.{key}": value for key, value in model.settings.items()},
        **filler_vocabulary(model.vocabulary).gguf_keys("qwen2"),
    }
    rng = np.random.Generator(np.random.SFC64(1))
    with path.open("wb") as out:
        write_gguf(out, keys, model.tensors, [])
        end = out.tell()
        for tensor in model.tensors:
            start = out.seek(end + -end % ALIGNMENT)
            if not sparse or tensor.kind in (F32, I32) or tensor.name == "token_embd.weight":
                out.writelines(piece.data for piece in contents(tensor, rng))
            end = start + tensor.size
        out.truncate(end + -end % ALIGNMENT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="4 hold one of each kind")
    args = parser.parse_args()
    describe, layers, widening, narrowing = MODELS[args.model]
    whole = args.layers is None
    size = Size(args.layers or layers, widening, narrowing, 20_000_096 if whole else 1_000_000, whole)
    write(args.output, describe(size), sparse=whole)


if __name__ == "__main__":
    main()
