"""Tiny models whose settings, names and shapes are those that transformers and llama.cpp's converter wrote.

tools/oracles/families.py records them in tests/data/layouts. Each tensor is drawn afresh within its recorded range, so
a family's folder and its GGUF hold different weights, and each is compared with its own oracle.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from modelgen.gguf_file import F32, I32, TensorHeader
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


def write_file(path: Path, keys: Mapping[str, Any], tensors: Weights) -> None:
    """A key holds text, or [type, value or values]."""
    typed = {key: value if isinstance(value, str) else np.array(value[1], value[0])[()] for key, value in keys.items()}
    table = [
        (TensorHeader(name, values.shape[::-1], F32 if values.dtype.kind == "f" else I32), values)
        for name, values in tensors.items()
    ]
    write_single(path, typed | VOCABULARY.gguf_keys("gpt-2"), table)


def write_recorded(out: Path, layout: Path) -> None:
    recorded = json.loads(layout.read_text())
    write_folder(out / layout.stem, recorded["config"], draw_tensors(layout.stem, recorded["tensors"]))
    if "gguf_keys" in recorded:
        tensors = draw_tensors(layout.stem, recorded["gguf_tensors"])
        write_file(out / f"{layout.stem}.gguf", recorded["gguf_keys"], tensors)
