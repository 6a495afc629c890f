"""Tiny checkpoints as mlx-lm converts them: renamed and stacked, and some of them quantised.

tools/oracles/mlx_folders.py checks that mlx-lm's own conversion gives the same tensors.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from modelgen.tiny import Weights
from modelgen.tiny_checkpoint import write_json_files, write_safetensors

Config = dict[str, Any]

_PARTS = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}
_SHIFTED_NORMS = ("layernorm.weight", "model.norm.weight", "q_norm.weight", "k_norm.weight")


@dataclass(frozen=True)
class Quantization:
    bits: int
    group: int
    scales: str  # "F32", "F16" or "BF16"
    overrides: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # bits and group, by the end of a name


# The families whose tensors mlx-lm renames, and the folders that are also written quantised.
RENAMED = (
    *("mixtral", "qwen3moe", "olmoe", "granitemoe", "deepseek2lite", "deepseek3", "deepseek32"),
    *("glmdsa", "glm4moelite", "glm4moe", "qwen35", "qwen35moe", "gptoss"),
)
QUANTIZED = {
    "wide": Quantization(4, 64, "BF16", {"mlp.gate": (8, 64), "down_proj": (8, 128), "v_proj": (4, 32)}),
    "llama3": Quantization(8, 32, "F16"),
    "deepseek2lite": Quantization(4, 32, "F16", {"1.self_attn.kv_b_proj": (8, 64)}),
    "deepseek3": Quantization(8, 32, "F32"),
    "qwen35moe": Quantization(4, 32, "BF16", {"mlp.gate": (8, 64), "shared_expert_gate": (8, 64)}),
    "gptoss": Quantization(8, 64, "BF16"),
}


def read_checkpoint(folder: Path) -> tuple[Config, Weights]:
    tensors = {}
    for shard in sorted(folder.glob("*.safetensors")):
        stored = shard.read_bytes()
        start = 8 + int.from_bytes(stored[:8], "little")
        for name, entry in json.loads(stored[8:start]).items():
            if name != "__metadata__":
                begin, end = (start + offset for offset in entry["data_offsets"])
                dtype = {"F32": "<f4", "U8": "u1"}[entry["dtype"]]
                tensors[name] = np.frombuffer(stored[begin:end], dtype).reshape(entry["shape"])
    return json.loads((folder / "config.json").read_text()), tensors


def _stacked(tensors: Weights) -> Iterator[tuple[str, np.ndarray]]:
    stacks: dict[str, dict[int, np.ndarray]] = {}
    for name, values in tensors.items():
        if found := re.fullmatch(r"(.*)\.experts\.(\d+)\.(\w+)\.weight", name):
            stacks.setdefault(f"{found[1]}.switch_mlp.{_PARTS.get(found[3], found[3])}.weight", {})[int(found[2])] = (
                values
            )
        elif found := re.fullmatch(r"(.*)\.(experts\.gate_up_proj|input_linear\.weight)", name):
            for part, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                yield f"{found[1]}.switch_mlp.{part}_proj.weight", half
        else:
            yield re.sub(r"(experts\.down_proj|output_linear\.weight)$", "switch_mlp.down_proj.weight", name), values
    for name, stack in stacks.items():
        yield name, np.stack([stack[expert] for expert in range(len(stack))])


def _with_split_latents(config: Config, tensors: Weights) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in tensors.items():
        if not name.endswith("kv_b_proj.weight") or config["model_type"] == "deepseek_v2":
            yield name, values
            continue
        heads = values.reshape(config["num_attention_heads"], -1, values.shape[-1])
        keys, outputs = np.split(heads, [config["qk_nope_head_dim"]], axis=1)
        yield name.replace("kv_b_proj", "embed_q"), keys.swapaxes(1, 2)
        yield name.replace("kv_b_proj", "unembed_out"), outputs


def _as_qwen35(tensors: Weights) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in tensors.items():
        if not name.startswith(("mtp.", "model.visual.")):
            name = "language_model." + name.replace("language_model.", "")
            yield name, values.swapaxes(1, 2) if "conv1d" in name else values + name.endswith(_SHIFTED_NORMS)


def _as_gpt_oss(tensors: Weights) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in tensors.items():
        if name.endswith("_blocks"):
            values = values.view("<u4").reshape(*values.shape[:2], -1)
        name = re.sub(r"proj_(\w+)$", r"proj.\1", name).replace(".blocks", ".weight")
        if "gate_up" in name:
            yield from ((name.replace("gate_up", part), values[:, at::2]) for at, part in enumerate(("gate", "up")))
        else:
            yield name, values


def in_mlx_layout(config: Config, tensors: Weights) -> Weights:
    draft = f"model.layers.{config.get('num_hidden_layers')}."
    kept = {name: values for name, values in tensors.items() if not name.startswith(draft)}
    if config["model_type"] == "gpt_oss":
        return dict(_as_gpt_oss(kept))
    if config["model_type"].startswith("qwen3_5"):
        kept = dict(_as_qwen35(kept))
    return dict(_with_split_latents(config, dict(_stacked(kept))))


def _narrowed(values: np.ndarray, dtype: str) -> np.ndarray:
    """BF16 is held as its bits."""
    wide = values.astype("<f4")
    return (
        (wide.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else wide.astype("<f2" if dtype == "F16" else "<f4")
    )


def _affine(values: np.ndarray, bits: int, group: int, dtype: str) -> Weights:
    """Every other group counts down from its greatest value: MLX's scales have either sign."""
    groups = values.reshape(*values.shape[:-1], -1, group)
    down = np.arange(groups.size // group).reshape(groups.shape[:-1]) % 2 == 1
    first, last = np.where(down, groups.max(-1), groups.min(-1)), np.where(down, groups.min(-1), groups.max(-1))
    scales = (last - first) / (2**bits - 1)
    codes = np.rint((groups - first[..., None]) / scales[..., None]).astype(np.uint8).reshape(values.shape)
    packed = np.ascontiguousarray(codes if bits == 8 else codes[..., 0::2] | codes[..., 1::2] << 4)
    return {"weight": packed.view("<u4"), "scales": _narrowed(scales, dtype), "biases": _narrowed(first, dtype)}


def _quantized(config: Config, tensors: Weights, form: Quantization) -> tuple[Config, Weights]:
    settings: Config = {"group_size": form.group, "bits": form.bits, "mode": "affine"}
    stored = dict(tensors)
    for name, values in tensors.items():
        stem = name.removesuffix(".weight")
        if values.dtype == np.uint32:
            settings[stem] = {"group_size": 32, "bits": 4, "mode": "mxfp4"}
        plain = "conv1d" in name or (stem.endswith("mlp.gate") and "n_routed_experts" in config)
        if stem == name or values.dtype != np.float32 or values.ndim < 2 or values.shape[-1] % form.group or plain:
            continue
        bits, group = next((own for end, own in form.overrides.items() if stem.endswith(end)), (form.bits, form.group))
        if (bits, group) != (form.bits, form.group):
            settings[stem] = {"group_size": group, "bits": bits}
        stored |= {f"{stem}.{part}": array for part, array in _affine(values, bits, group, form.scales).items()}
    return config | {"quantization": settings, "quantization_config": settings}, stored


def _write(source: Path, folder: Path, config: Config, tensors: Weights) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model*"), dirs_exist_ok=True)
    write_json_files(folder, {"config.json": config})
    # Dealt out in turn, so that a matrix's codes, scales and biases lie in different files.
    listed = sorted(tensors.items())
    for shard in range(3):
        write_safetensors(folder / f"model-{shard + 1:05}-of-00003.safetensors", listed[shard::3])


def _with_regular_layers(config: Config, tensors: Weights) -> tuple[Config, Weights]:
    """mlx-lm knows Qwen3.5's layers only by their interval, which the tiny model keeps to for three of them."""
    text = config["text_config"] | {"num_hidden_layers": 3, "full_attention_interval": 2}
    text["layer_types"] = text["layer_types"][:3]
    return config | {"text_config": text}, {name: v for name, v in tensors.items() if ".layers.3." not in name}


def write_mlx_folders(out: Path) -> None:
    """NAME_mlx holds the weights of the checkpoint NAME, and NAME_mlx_quantized holds them rounded."""
    for name in {*RENAMED, *QUANTIZED}:
        config, tensors = read_checkpoint(out / name)
        tensors = in_mlx_layout(config, tensors)
        if config["model_type"] == "gpt_oss":
            config["quantization"] = config["quantization_config"] = {"group_size": 32, "bits": 4, "mode": "mxfp4"}
        if name in RENAMED:
            _write(out / name, out / f"{name}_mlx", config, tensors)
        if name == "qwen35moe":
            config, tensors = _with_regular_layers(config, tensors)
        if name in QUANTIZED:
            _write(out / name, out / f"{name}_mlx_quantized", *_quantized(config, tensors, QUANTIZED[name]))
