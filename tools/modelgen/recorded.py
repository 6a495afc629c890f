"""Tiny models whose settings, names and shapes are those that transformers and llama.cpp's converter wrote.

tools/oracles/families.py records them in tests/data/layouts. Each tensor is drawn afresh within its recorded range, so
a family's folder and its GGUF hold different weights, and each is compared with its own oracle.
"""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from modelgen.gguf_file import F32, I32, TensorHeader
from modelgen.low_bits import NVFP4, random_low_bits
from modelgen.tiny import VOCABULARY, Weights
from modelgen.tiny_checkpoint import write_json_files, write_safetensors
from modelgen.tiny_gguf import write_single

LAYOUTS = Path(__file__).resolve().parents[2] / "tests/data/layouts"


def draw_tensors(name: str, tensors: Mapping[str, list[Any]]) -> Weights:
    """A tensor is [shape, least, most] if it holds floats, and else [type, values]."""
    rng = np.random.Generator(np.random.SFC64(list(name.encode())))
    return {
        tensor: np.array(rest[0], first)
        if isinstance(first, str)
        else rng.uniform(rest[0], rest[1], first).astype("<f4")
        for tensor, (first, *rest) in tensors.items()
    }


def write_folder(folder: Path, config: Mapping[str, Any], tensors: Weights) -> None:
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", list(tensors.items()))
    write_json_files(folder, {"config.json": config, **VOCABULARY.json_files()})


def write_file(
    path: Path, keys: Mapping[str, Any], tensors: Weights, packed: Sequence[tuple[TensorHeader, np.ndarray]] = ()
) -> None:
    """A key holds text, or [type, value or values]."""
    typed = {key: value if isinstance(value, str) else np.array(value[1], value[0])[()] for key, value in keys.items()}
    table = [
        (TensorHeader(name, values.shape[::-1], F32 if values.dtype.kind == "f" else I32), values)
        for name, values in tensors.items()
    ]
    write_single(path, typed | VOCABULARY.gguf_keys("gpt-2"), [*table, *packed])


def write_nvfp4(path: Path, keys: Mapping[str, Any], tensors: Weights) -> None:
    """Inkling with its last layer's experts and queries, and its head, in NVFP4.

    Random layers would magnify the rounding of earlier ones. All experts are used, so that rounding swaps none.
    """
    rng, packed, floats = np.random.default_rng(1), [], dict(tensors)
    last = f"blk.{keys['inkling2_loop.block_count'][1] - 1}."
    for name, values in tensors.items():
        if not name.endswith(("_exps.weight", last + "attn_q.weight")) and name != "output.weight":
            continue
        experts = values.shape[:-2]
        shape = (*experts, 2 * NVFP4.block_values if "gate_up" in name else values.shape[-2], NVFP4.block_values)
        if experts and not name.startswith(last):
            floats[name] = rng.uniform(-0.25, 0.25, shape).astype("<f4")
            continue
        packed.append((TensorHeader(name, shape[::-1], NVFP4), random_low_bits(NVFP4, math.prod(shape), 4.0, rng)))
        del floats[name]
        for ending in ("scale",) if "gate_up" in name else ("scale", "input_scale"):
            floats[name.removesuffix("weight") + ending] = rng.uniform(0.01, 0.05, experts or 1).astype("<f4")
    changed = {
        "inkling2_loop.expert_used_count": keys["inkling2_loop.expert_count"],
        "inkling2_loop.expert_feed_forward_length": ["uint32", NVFP4.block_values],
    }
    write_file(path, {**keys, **changed}, floats, packed)


def write_recorded(out: Path, layout: Path) -> None:
    recorded = json.loads(layout.read_text())
    write_folder(out / layout.stem, recorded["config"], draw_tensors(layout.stem, recorded["tensors"]))
    if "gguf_keys" in recorded:
        tensors = draw_tensors(layout.stem, recorded["gguf_tensors"])
        write_file(out / f"{layout.stem}.gguf", recorded["gguf_keys"], tensors)
        if layout.stem == "inkling2":
            write_nvfp4(out / "inkling2_nvfp4.gguf", recorded["gguf_keys"], tensors)
