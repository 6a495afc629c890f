"""A tiny model as a Colibri container, with its three encodings and its shards for the draft layer and the indexers."""

from pathlib import Path

import numpy as np

from modelgen.tiny import Model, Weights
from modelgen.tiny_checkpoint import checkpoint_tensors, settings_files, write_json_files, write_safetensors

GROUP_COLUMNS = 32


def _encoding(model: Model, name: str) -> tuple[int, bool]:
    """The bits of a value, and whether the scales are for groups."""
    if not name.startswith("blk.") or name.startswith(f"blk.{model.layers}.") or "indexer" in name:
        return 8, False
    return 4, "_exps" in name


def _matrices(weights: Weights) -> Weights:
    return {name: values for name, values in weights.items() if values.ndim > 1 and "ffn_gate_inp" not in name}


def _quantized(values: np.ndarray, bits: int, grouped: bool) -> tuple[np.ndarray, np.ndarray]:
    groups = values.reshape(*values.shape[:-1], -1, GROUP_COLUMNS if grouped else values.shape[-1])
    scales = (np.abs(groups).max(axis=-1, keepdims=True) / (2 ** (bits - 1) - 1)).astype("<f4")
    return np.rint(groups / scales).astype(np.int8), scales


def rounded_weights(model: Model, weights: Weights) -> Weights:
    """The values that the container holds, so that the other containers can hold the same."""
    rounded = dict(weights)
    for name, values in _matrices(weights).items():
        codes, scales = _quantized(values, *_encoding(model, name))
        rounded[name] = (codes * scales).reshape(values.shape)
    return rounded


def _shard_of(model: Model, name: str) -> str:
    if name.startswith(f"model.layers.{model.layers}."):
        return "out-mtp"
    return "out-idx" if ".indexer." in name else "out"


def write_colibri(folder: Path, model: Model, weights: Weights) -> None:
    """`weights` are those before rounded_weights()."""
    stored, factors = dict(weights), dict(weights)
    for name, values in _matrices(weights).items():
        bits, grouped = _encoding(model, name)
        codes, factors[name] = _quantized(values, bits, grouped)
        codes = codes.reshape(values.shape)
        nibbles = (codes + 8).view(np.uint8)
        stored[name] = codes.view(np.uint8) if bits == 8 else nibbles[..., 0::2] | nibbles[..., 1::2] << 4
    shards: dict[str, list[tuple[str, np.ndarray]]] = {}
    for (name, values), (_, scales) in zip(
        *(checkpoint_tensors(model, part) for part in (stored, factors)), strict=True
    ):
        parts = (
            [(name, values.ravel()), (f"{name}.qs", scales.ravel())] if values.dtype == np.uint8 else [(name, values)]
        )
        shards.setdefault(_shard_of(model, name), []).extend(parts)
    folder.mkdir(exist_ok=True)
    for shard, tensors in shards.items():
        write_safetensors(folder / f"{shard}-00000.safetensors", tensors)
    # The converter leaves this behind from the checkpoint that it read.
    write_json_files(folder, settings_files(model, {"quantization_config": {"quant_method": "fp8"}}))
