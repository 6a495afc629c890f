"""Random weights of every type. Quantised blocks are drawn as they are stored, so every bit of a block is in use."""

import numpy as np

from modelgen.gguf_file import BF16, F16, F32, Q4_0, Q4_1, Q4_K, Q5_0, Q5_1, Q5_K, Q6_K, Q8_0, Kind, half

# The standard deviation of a block of random bytes whose scale is 1.
SPREAD = {Q8_0: 73.9, Q4_0: 4.61, Q4_1: 4.61, Q5_0: 9.23, Q5_1: 9.23, Q4_K: 258.0, Q5_K: 527.0, Q6_K: 1365.0}
# For the types with a second factor, its ratio to the scale that centres the values on zero.
CENTRING = {Q4_1: -7.5, Q5_1: -15.5, Q4_K: 7.5, Q5_K: 15.5}


def random_weights(kind: Kind, count: int, std: float, rng: np.random.Generator) -> np.ndarray:
    """The bytes of `count` values with a mean of about 0 and a standard deviation of about `std`."""
    if kind in (F32, F16, BF16):
        values = rng.standard_normal(count, np.float32) * np.float32(std)
        if kind is BF16:
            return (values.view(np.uint32) >> 16).astype("<u2").view(np.uint8)
        return values.astype("<f4" if kind is F32 else "<f2").view(np.uint8)
    block_count = count // kind.block_values
    blocks = rng.integers(0, 256, (block_count, kind.block_bytes), np.uint8)
    scales = std / SPREAD[kind] * rng.uniform(0.5, 1.5, block_count) * rng.choice([-1.0, 1.0], block_count)
    scale_at = kind.block_bytes - 2 if kind is Q6_K else 0
    blocks[:, scale_at : scale_at + 2] = half(scales)
    if kind in CENTRING:
        blocks[:, 2:4] = half(scales * CENTRING[kind] * rng.uniform(0.9, 1.1, block_count))
    return blocks.reshape(-1)
