"""Tiny models of Phi-3's architecture, whose projections are fused in both containers."""

import math
from pathlib import Path

import numpy as np

from modelgen.tiny import CONTEXT, Model, Weights, float_weights
from modelgen.tiny_checkpoint import checkpoint_tensors, settings_files, write_json_files, write_safetensors
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single

WINDOW = 80
SHORT_CONTEXT = 256
_PAIRS = 12
_FACTORS = {"short": [1 + pair / 8 for pair in range(_PAIRS)], "long": [1 + pair**2 / 4 for pair in range(_PAIRS)]}

PHI3 = Model(
    "phi3",
    "phi3",
    "phi3",
    kv_heads=4,
    config={"sliding_window": WINDOW, "original_max_position_embeddings": CONTEXT},
    gguf_keys={
        "attention.sliding_window": WINDOW,
        "rope.dimension_count": 16,
        "rope.scaling.original_context_length": CONTEXT,
    },
)
PHI4MINI = Model(
    "phi4mini",
    "phi3",
    "phi3",
    width=128,
    head_size=32,
    tied=True,
    rope_scaling={"type": "longrope", **{f"{kind}_factor": factors for kind, factors in _FACTORS.items()}},
    config={
        "sliding_window": 2 * CONTEXT,
        "original_max_position_embeddings": SHORT_CONTEXT,
        "partial_rotary_factor": 0.75,
    },
    gguf_keys={
        "attention.sliding_window": 2 * CONTEXT,
        "rope.dimension_count": 2 * _PAIRS,
        "rope.scaling.original_context_length": SHORT_CONTEXT,
        "rope.scaling.attn_factor": math.sqrt(1 + math.log(CONTEXT / SHORT_CONTEXT) / math.log(SHORT_CONTEXT)),
    },
)


def _fused(weights: Weights, parts: tuple[str, ...], whole: str) -> Weights:
    fused = dict(weights)
    for name in weights:
        if f".{parts[0]}." in name:
            rows = [fused.pop(name.replace(parts[0], part)) for part in parts]
            fused[name.replace(parts[0], whole)] = np.concatenate(rows)
    return fused


def write_phi(out: Path) -> None:
    for model in (PHI3, PHI4MINI):
        folder, weights = out / model.name, float_weights(model)
        tensors = _fused(dict(checkpoint_tensors(model, weights)), ("q_proj", "k_proj", "v_proj"), "qkv_proj")
        tensors = _fused(tensors, ("gate_proj", "up_proj"), "gate_up_proj")
        folder.mkdir(exist_ok=True)
        write_safetensors(folder / "model.safetensors", list(tensors.items()))
        write_json_files(folder, settings_files(model, {}))

        weights = _fused(weights, ("attn_q", "attn_k", "attn_v"), "attn_qkv")
        weights = _fused(weights, ("ffn_gate", "ffn_up"), "ffn_up")
        if model.rope_scaling:
            weights |= {f"rope_factors_{kind}.weight": np.array(factors, "<f4") for kind, factors in _FACTORS.items()}
        # In a model that is named phi3, llama.cpp looks for the published special tokens.
        keys = gguf_keys(model) | {"general.name": "tiny phi"}
        write_single(out / f"{model.name}.gguf", keys, float_tensors(model, weights))
