"""Random weights of the low-bit types, drawn as they are stored."""

import numpy as np

from modelgen.gguf_file import Kind, half

Q2_K, Q3_K = Kind("Q2_K", 10, 256, 84), Kind("Q3_K", 11, 256, 110)
IQ1_S, IQ1_M = Kind("IQ1_S", 19, 256, 50), Kind("IQ1_M", 29, 256, 56)
IQ2_XXS, IQ2_XS, IQ2_S = Kind("IQ2_XXS", 16, 256, 66), Kind("IQ2_XS", 17, 256, 74), Kind("IQ2_S", 22, 256, 82)
IQ3_XXS, IQ3_S = Kind("IQ3_XXS", 18, 256, 98), Kind("IQ3_S", 21, 256, 110)
IQ4_NL, IQ4_XS, MXFP4 = Kind("IQ4_NL", 20, 32, 18), Kind("IQ4_XS", 23, 256, 136), Kind("MXFP4", 39, 32, 17)
Q2_0, NVFP4 = Kind("Q2_0", 42, 64, 18), Kind("NVFP4", 40, 64, 36)

# The standard deviation of a block of random bytes whose scale is 1.
SPREAD = {Q2_K: 13.8, Q3_K: 43.3, IQ1_S: 7.18, IQ1_M: 7.22, IQ2_XXS: 53.2, IQ2_XS: 55.6, IQ2_S: 56.4}
SPREAD |= {IQ3_XXS: 142.0, IQ3_S: 141.0, IQ4_NL: 67.4, IQ4_XS: 1250.0, MXFP4: 5.9, Q2_0: 1.22, NVFP4: 2.93}
LOW_BIT_KINDS = tuple(SPREAD)


def random_low_bits(kind: Kind, count: int, std: float, rng: np.random.Generator) -> np.ndarray:
    """The bytes of `count` values with a mean of about 0 and a standard deviation of about `std`."""
    block_count = count // kind.block_values
    blocks = rng.integers(0, 256, (block_count, kind.block_bytes), np.uint8)
    scales = std / SPREAD[kind] * rng.uniform(0.5, 1.5, block_count) * rng.choice([-1.0, 1.0], block_count)
    if kind is MXFP4:
        blocks[:, 0] = np.clip(128 + np.rint(np.log2(np.abs(scales))), 0, 255)
    elif kind is NVFP4:  # eight E4M3 numbers lie between two powers of two
        codes = 56 + np.rint(8 * np.log2(np.abs(scales)))[:, None] + rng.integers(-4, 5, (block_count, 4))
        blocks[:, :4] = np.where(codes > 0, np.minimum(codes, 126), rng.integers(0, 8, (block_count, 4)))
    elif kind is IQ1_M:  # the scale is dealt out to the top four bits of four 16-bit words
        nibbles = half(scales).view("<u2") >> np.array([0, 4, 8, 12]) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
    elif kind is Q2_K:
        blocks[:, 80:82], blocks[:, 82:84] = half(scales), half(1.5 * scales)
    elif kind is Q3_K:
        blocks[:, 108:110] = half(scales)
    else:
        blocks[:, 0:2] = half(scales)
    return blocks.reshape(-1)
