"""Writing GGUF, version 3."""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

ALIGNMENT = 32


@dataclass(frozen=True)
class Kind:
    name: str
    code: int
    block_values: int
    block_bytes: int


F32, F16, BF16 = Kind("F32", 0, 1, 4), Kind("F16", 1, 1, 2), Kind("BF16", 30, 1, 2)
Q8_0, Q4_0, Q4_1 = Kind("Q8_0", 8, 32, 34), Kind("Q4_0", 2, 32, 18), Kind("Q4_1", 3, 32, 20)
Q5_0, Q5_1 = Kind("Q5_0", 6, 32, 22), Kind("Q5_1", 7, 32, 24)
Q4_K, Q5_K, Q6_K = Kind("Q4_K", 12, 256, 144), Kind("Q5_K", 13, 256, 176), Kind("Q6_K", 14, 256, 210)
I32 = Kind("I32", 26, 1, 4)
KINDS = (F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K)


@dataclass(frozen=True)
class TensorHeader:
    name: str
    shape: tuple[int, ...]  # innermost dimension first, as GGUF stores it
    kind: Kind

    @property
    def blocks(self) -> int:
        return math.prod(self.shape) // self.kind.block_values

    @property
    def size(self) -> int:
        return self.blocks * self.kind.block_bytes


def half(values: np.ndarray) -> np.ndarray:
    """One row of two bytes for each value."""
    return values.astype("<f2").reshape(-1, 1).view(np.uint8)


def _text(value: str) -> bytes:
    data = value.encode()
    return struct.pack("<Q", len(data)) + data


_NUMBER_TYPES = {"uint16": 2, "uint32": 4, "int32": 5, "float32": 6, "bool": 7, "uint64": 10}


def _typed(value: object) -> tuple[int, bytes]:
    match value:
        case bool():
            return 7, struct.pack("<?", value)
        case np.generic():
            return _NUMBER_TYPES[value.dtype.name], value.tobytes()
        case np.ndarray():
            return 9, struct.pack("<IQ", _NUMBER_TYPES[value.dtype.name], value.size) + value.tobytes()
        case int():
            return 4, struct.pack("<I", value)
        case float():
            return 6, struct.pack("<f", value)
        case str():
            return 8, _text(value)
        case [str(), *_]:
            return 9, struct.pack("<IQ", 8, len(value)) + b"".join(_text(str(item)) for item in value)
        case [bool(), *_]:
            return 9, struct.pack(f"<IQ{len(value)}?", 7, len(value), *value)
        case [int(), *_]:
            return 9, struct.pack(f"<IQ{len(value)}i", 5, len(value), *value)
    raise TypeError(type(value))


def write_gguf(
    out: BinaryIO, keys: Mapping[str, object], table: Sequence[TensorHeader], contents: Iterable[np.ndarray]
) -> None:
    """`contents` is drawn one tensor at a time, so a file may be larger than memory."""
    out.write(b"GGUF" + struct.pack("<IQQ", 3, len(table), len(keys)))
    for key, value in keys.items():
        code, data = _typed(value)
        out.write(_text(key) + struct.pack("<I", code) + data)
    offset = 0
    for tensor in table:
        layout = f"<I{len(tensor.shape)}QIQ"
        out.write(_text(tensor.name) + struct.pack(layout, len(tensor.shape), *tensor.shape, tensor.kind.code, offset))
        offset += tensor.size + -tensor.size % ALIGNMENT
    for content in contents:
        out.write(bytes(-out.tell() % ALIGNMENT))
        out.write(content.data)
