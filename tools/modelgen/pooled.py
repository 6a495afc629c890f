"""Gigabytes of random weights at the speed of the disk, for benchmarks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from modelgen.blocks import random_weights
from modelgen.gguf_file import ALIGNMENT, KINDS, TensorHeader
from modelgen.low_bits import random_low_bits

RUN_VALUES = 1 << 24


@dataclass(frozen=True)
class RandomTensor(TensorHeader):
    std: float | None  # None: all ones


def pooled_contents(table: Iterable[RandomTensor], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For write_gguf. A large tensor is made of runs that start at random blocks of a small pool."""
    for tensor in table:
        kind = tensor.kind
        if tensor.std is None:
            yield np.ones(tensor.blocks, "<f4")
            continue
        run_blocks = RUN_VALUES // kind.block_values
        assert run_blocks % ALIGNMENT == 0, "write_gguf would pad between two runs"
        draw = random_weights if kind in KINDS else random_low_bits
        pool_blocks = min(2 * run_blocks, tensor.blocks)
        pool = draw(kind, pool_blocks * kind.block_values, tensor.std, rng).reshape(-1, kind.block_bytes)
        for first in range(0, tensor.blocks, run_blocks):
            length = min(run_blocks, tensor.blocks - first)
            start = rng.integers(pool_blocks - length + 1)
            yield pool[start : start + length]
