"""Writing safetensors files in which most bytes are holes."""

import itertools
import json
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Stored:
    """A tensor of a shard. What its pieces (byte offset, values) leave out is a hole in the file, and reads as zero."""

    name: str
    dtype: str  # U8 or F32
    shape: tuple[int, ...]
    pieces: Iterable[tuple[int, np.ndarray]] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (4 if self.dtype == "F32" else 1)


def whole(name: str, values: np.ndarray) -> Stored:
    return Stored(name, "U8" if values.dtype == np.uint8 else "F32", values.shape, [(0, values)])


def write_shard(path: Path, tensors: Sequence[Stored]) -> None:
    offsets = [0, *itertools.accumulate(tensor.size for tensor in tensors)]
    header = {
        tensor.name: {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets[i : i + 2]}
        for i, tensor in enumerate(tensors)
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as out:
        start = out.write(struct.pack("<Q", len(text)) + text)
        for tensor, offset in zip(tensors, offsets, strict=False):
            for place, values in tensor.pieces:
                out.seek(start + offset + place)
                out.write(values.tobytes())
        out.truncate(start + offsets[-1])
