"""Rounding a product's input as Plimsoll does for quantised weights, so that an oracle can be followed closely.

A value that lies halfway between two codes is rounded either way by the last bit of a sum. That one step moves later
values across their own halves, and in the end moves the logits by several percent. So the tokens are chosen to keep
every value clear of a half.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BLOCK = 32


class Rounder:
    def __init__(self, tries: int) -> None:
        self.tries = tries  # tokens for each position; the more values a token has, the more it takes
        self.margin = 0.5  # the least distance from a half, in steps

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """To int8, with a scale for each block of the last dimension."""
        width = values.shape[-1]
        padded = np.pad(values.reshape(-1, width), ((0, 0), (0, -width % BLOCK)))
        blocks = padded.reshape(-1, BLOCK).astype(np.float64)
        step = np.maximum(np.abs(blocks).max(-1, keepdims=True), 1e-30) / 127
        codes = np.rint(blocks / step)
        self.margin = min(self.margin, 0.5 - float(np.abs(blocks / step - codes).max()))
        return np.asarray((codes * step).reshape(padded.shape)[:, :width].reshape(values.shape), np.float32)

    def write_logits(
        self, path: Path, feed: Callable[[int, Any], np.ndarray], cache: Any, positions: tuple[int, ...]
    ) -> None:
        """`feed` adds one token to a cache, and gives the logits after it."""
        rng, tokens, lines = np.random.default_rng(1), [], []
        for position in range(positions[-1] + 1):
            tried = []
            for token in rng.permutation(256)[: self.tries].tolist():
                self.margin, longer = 0.5, copy.deepcopy(cache)
                logits = feed(token, longer)
                tried.append((self.margin, token, logits, longer))
            _, token, logits, cache = max(tried, key=lambda each: each[0])
            tokens.append(token)
            if position in positions:
                lines.append(" ".join([str(position), *(f"{x:.6g}" for x in logits)]))
        path.write_text("\n".join([" ".join(map(str, tokens)), *lines]) + "\n")
