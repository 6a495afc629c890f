"""A tiny model as the GGUF that llama.cpp's converter makes of it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from modelgen.blocks import random_weights
from modelgen.deepseek_settings import deepseek_gguf_keys
from modelgen.gguf_file import F32, KINDS, Q4_K, Q6_K, TensorHeader, write_gguf
from modelgen.tiny import CONTEXT, NORM_EPSILON, VOCABULARY, Model, Weights, draw_floats, draws, generator

Tensors = list[tuple[TensorHeader, np.ndarray]]


def gguf_keys(model: Model) -> dict[str, object]:
    keys: dict[str, object] = {
        "block_count": model.layers,
        "context_length": CONTEXT,
        "embedding_length": model.width,
        "feed_forward_length": model.feed_forward_width,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.layer_norm_rms_epsilon": NORM_EPSILON,
        "rope.freq_base": model.rope_base,
        **model.gguf_keys,
    }
    if model.heads * model.head_size != model.width:
        keys |= {"attention.key_length": model.head_size, "attention.value_length": model.head_size}
    if model.experts:
        keys |= {"expert_count": model.experts, "expert_used_count": model.experts_used}
    if model.architecture == "qwen3moe":
        keys["expert_feed_forward_length"] = model.expert_width
    if model.shared_width:
        keys["expert_shared_feed_forward_length"] = model.shared_width
    scaling = model.rope_scaling
    if (kind := scaling.get("rope_type", scaling.get("type"))) in ("linear", "yarn"):
        keys |= {"rope.scaling.type": kind, "rope.scaling.factor": scaling["factor"]}
    if kind == "yarn":
        keys["rope.scaling.original_context_length"] = scaling["original_max_position_embeddings"]
    keys |= deepseek_gguf_keys(model)
    return {
        "general.architecture": model.architecture,
        "general.name": f"tiny {model.name}",
        **{f"{model.architecture}.{key}": value for key, value in keys.items()},
        **VOCABULARY.gguf_keys("gpt-2"),
    }


def _paired(values: np.ndarray, head_size: int) -> np.ndarray:
    """Within each head, the rows that rotate together become neighbours."""
    return values.reshape(-1, 2, head_size // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _llama3_divisors(model: Model) -> np.ndarray:
    scaling = model.rope_scaling
    wavelengths = 2 * math.pi * model.rope_base ** (np.arange(0, model.head_size, 2) / model.head_size)
    turns = scaling["original_max_position_embeddings"] / wavelengths
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - kept) / scaling["factor"] + kept), "<f4")


def _split_expansions(model: Model, weights: Weights) -> None:
    if not model.latent or not model.latent.split_in_gguf:
        return
    for name in [name for name in weights if "attn_kv_b" in name]:
        keys, values = np.split(weights.pop(name).reshape(model.heads, -1, model.latent.size), [model.latent.plain], 1)
        weights[name.replace("kv_b", "k_b")] = np.ascontiguousarray(keys.swapaxes(1, 2))
        weights[name.replace("kv_b", "v_b")] = np.ascontiguousarray(values)


def _copy_indexers(model: Model, weights: Weights) -> None:
    """Published files carry an indexer on every layer, whether it is used or not."""
    for name in [name for name in weights if name.startswith("blk.0.indexer.")]:
        for layer in range(model.layers + model.draft):
            weights.setdefault(name.replace("blk.0.", f"blk.{layer}."), weights[name])


def float_tensors(model: Model, checkpoint_order: Weights) -> Tensors:
    weights = dict(checkpoint_order)
    if model.architecture in ("llama", "granite", "granitemoe"):
        weights |= {n: _paired(v, model.head_size) for n, v in weights.items() if ".attn_q." in n or ".attn_k." in n}
    if model.rope_scaling.get("rope_type") == "llama3":
        weights["rope_freqs.weight"] = _llama3_divisors(model)
    if model.architecture == "glm4moe":
        weights = {name.replace("ffn_norm", "post_attention_norm"): values for name, values in weights.items()}
    _split_expansions(model, weights)
    _copy_indexers(model, weights)
    if model.fused_qkv:
        for name in [name for name in weights if ".attn_q." in name]:
            parts = [weights.pop(name.replace("attn_q", f"attn_{part}")) for part in "qkv"]
            weights[name.replace("attn_q", "attn_qkv")] = np.concatenate(parts)
    return [(TensorHeader(name, values.shape[::-1], F32), values) for name, values in weights.items()]


def mixed_tensors(model: Model) -> Tensors:
    """Attention and experts each go through every type. Norms and routers stay F32, as in real files."""
    rng = generator(model)
    attention_kinds, expert_kinds = itertools.cycle(KINDS[::-1]), itertools.cycle([*KINDS, Q4_K])
    fixed_kinds = {"token_embd.weight": Q4_K, "output.weight": Q6_K}
    tensors: Tensors = []
    for draw in draws(model):
        if len(draw.shape) == 1 or "ffn_gate_inp" in draw.name:
            kind, content = F32, draw_floats(draw, rng)
        else:
            kind = fixed_kinds.get(draw.name) or next(expert_kinds if "_exps" in draw.name else attention_kinds)
            content = random_weights(kind, math.prod(draw.shape), draw.std, rng)
        tensors.append((TensorHeader(draw.name, draw.shape[::-1], kind), content))
    return tensors


def write_single(path: Path, keys: Mapping[str, object], tensors: Tensors) -> None:
    with path.open("wb") as out:
        write_gguf(out, keys, [header for header, _ in tensors], (content for _, content in tensors))


def write_split(stem: Path, keys: Mapping[str, object], parts: Sequence[Tensors]) -> None:
    for index, part in enumerate(parts):
        split_keys = {
            "split.no": np.uint16(index),
            "split.count": np.uint16(len(parts)),
            "split.tensors.count": np.int32(sum(map(len, parts))),
        }
        path = Path(f"{stem}-{index + 1:05}-of-{len(parts):05}.gguf")
        write_single(path, {**keys, **split_keys} if index == 0 else split_keys, part)
