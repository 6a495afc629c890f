"""Writing the Colibri container: safetensors shards in which a matrix is its codes, NAME, and its scales, NAME.qs."""

import itertools
import json
import math
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

_LAYER = re.compile(r"model\.layers\.(\d+)\.")


@dataclass(frozen=True)
class Stored:
    """A tensor of a shard. What its pieces (byte offset, values) leave out is a hole in the file, and reads as zero."""

    name: str
    dtype: str  # U8 or F32
    shape: tuple[int, ...]
    pieces: Iterable[tuple[int, np.ndarray]] = field(default=())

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


def shard_prefix(name: str, trunk_layers: int) -> str:
    layer = _LAYER.match(name)
    if layer and int(layer[1]) >= trunk_layers:
        return "out-mtp"
    return "out-idx" if ".indexer." in name else "out"


def bits_of(name: str, shape: tuple[int, ...], trunk_layers: int) -> int:
    """The width that Colibri's converter gives a tensor by default; 32 means plain floats."""
    if len(shape) == 1 or name.endswith(".mlp.gate.weight"):
        return 32
    return 4 if _LAYER.match(name) and shard_prefix(name, trunk_layers) == "out" else 8


def quantize(values: np.ndarray, bits: int, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat codes and scales of a matrix, and the matrix that they stand for."""
    columns = values.shape[1]
    most = (1 << bits - 1) - 1
    largest = np.maximum.reduceat(np.abs(values), np.arange(0, columns, group), axis=1)
    scales = np.maximum(largest / most, 1e-8).astype("<f4")
    each_scale = np.repeat(scales, group, axis=1)[:, :columns]
    codes = np.clip(np.rint(values / each_scale), -most - 1, most).astype(np.int8)
    packed = codes.view(np.uint8)
    if bits == 4:
        nibbles = np.pad(codes + 8, [(0, 0), (0, columns % 2)]).astype(np.uint8)
        packed = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
    return packed.reshape(-1), scales.reshape(-1), codes * each_scale


def _read_floats(path: Path) -> dict[str, np.ndarray]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }


def convert(source: Path, out: Path, decoded_out: Path, group: int | None) -> None:
    """Turn a small F32 checkpoint into a Colibri folder, and into a checkpoint of the values that the folder holds.

    `group` is the number of columns that share a scale in int4 matrices; None gives one scale a row.
    """
    trunk_layers = json.loads((source / "config.json").read_text())["num_hidden_layers"]
    shards: dict[str, list[Stored]] = {}
    decoded = []
    for path in sorted(source.glob("*.safetensors")):
        for name, values in _read_floats(path).items():
            shard = shards.setdefault(shard_prefix(name, trunk_layers), [])
            bits = bits_of(name, values.shape, trunk_layers)
            if bits == 32:
                shard.append(whole(name, values))
                decoded.append(whole(name, values))
            else:
                codes, scales, rounded = quantize(values, bits, group if group and bits == 4 else values.shape[1])
                shard += [whole(name, codes), whole(f"{name}.qs", scales)]
                decoded.append(whole(name, rounded))
    for folder in (out, decoded_out):
        folder.mkdir(parents=True, exist_ok=True)
        for path in source.glob("*.json"):
            if not path.name.endswith(".index.json"):
                (folder / path.name).write_bytes(path.read_bytes())
    for prefix, tensors in shards.items():
        write_shard(out / f"{prefix}-00000.safetensors", tensors)
    write_shard(decoded_out / "model.safetensors", decoded)
