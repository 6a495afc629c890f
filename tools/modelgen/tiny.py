"""A tiny model's settings and weights, whichever container they go to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from modelgen.vocabulary import SPACE, Vocabulary

_WORDS = (
    "_t _a _th _the _o _of _an _and _i _in _is _s _w _to _b _c _f _m _h _p "
    "er re in ing on en at or es ed it ou ar al st le us use user as ass ti"
)
VOCABULARY = Vocabulary(_WORDS.replace("_", SPACE).split())
CONTEXT = 4096
NORM_EPSILON = 1e-3  # large enough to show in the logits

# Under GGUF's names, with a checkpoint's order of dimensions and of rows, and with experts stacked.
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    name: str
    model_type: str
    architecture: str | None  # None: GGUF cannot express it
    layers: int = 2
    width: int = 64
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    dense_width: int = 160
    experts: int = 0
    experts_used: int = 0
    expert_width: int = 96
    shared_width: int = 0
    dense_layers: tuple[int, ...] = ()
    biases: tuple[str, ...] = ()  # of the attention's projections
    qk_norm: Literal["head", "projection"] | None = None
    tied: bool = False
    rope_base: float = 10000.0
    rope_scaling: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, object] = field(default_factory=dict)  # further keys of config.json
    gguf_keys: Mapping[str, object] = field(default_factory=dict)  # further keys, without the architecture
    transformers_5: bool = False  # its spelling of config.json, and its fused experts
    fused_qkv: bool = False  # in the GGUF
    shards: int = 1

    @property
    def feed_forward_width(self) -> int:
        """Only qwen3moe has one setting for dense layers and another for experts."""
        return self.expert_width if self.experts and self.model_type != "qwen3_moe" else self.dense_width


@dataclass(frozen=True)
class Draw:
    name: str
    shape: tuple[int, ...]
    std: float
    mean: float = 0.0


def _matrix(name: str, *shape: int, gain: float = 1.0) -> Draw:
    return Draw(f"{name}.weight", shape, gain * shape[-1] ** -0.5)


def _norm(name: str, length: int, mean: float = 1.0) -> Draw:
    return Draw(f"{name}.weight", (length,), 0.25, mean)


def _attention(model: Model, prefix: str) -> Iterator[Draw]:
    sharpness = 1.3  # of queries and keys, so that attention is far from an average
    query, kv = model.heads * model.head_size, model.kv_heads * model.head_size
    yield _norm(f"{prefix}attn_norm", model.width)
    for part, rows, columns, gain in [
        ("q", query, model.width, sharpness),
        ("k", kv, model.width, sharpness),
        ("v", kv, model.width, 1.0),
        ("output", model.width, query, 1.0),
    ]:
        yield _matrix(f"{prefix}attn_{part}", rows, columns, gain=gain)
        if part in model.biases:
            yield Draw(f"{prefix}attn_{part}.bias", (rows,), 0.3)
        if model.qk_norm and part in ("q", "k"):
            yield _norm(f"{prefix}attn_{part}_norm", model.head_size if model.qk_norm == "head" else rows, sharpness)


def _mlp(model: Model, prefix: str, suffix: str, inner_width: int, *stack: int) -> Iterator[Draw]:
    yield _matrix(f"{prefix}ffn_gate{suffix}", *stack, inner_width, model.width)
    yield _matrix(f"{prefix}ffn_up{suffix}", *stack, inner_width, model.width)
    yield _matrix(f"{prefix}ffn_down{suffix}", *stack, model.width, inner_width)


def draws(model: Model) -> Iterator[Draw]:
    """Each branch adds about as much as the embedding holds, so a mistake in any of them shows in the logits."""
    yield Draw("token_embd.weight", (len(VOCABULARY.tokens), model.width), 0.25 if model.tied else 1.0)
    yield _norm("output_norm", model.width)
    if not model.tied:
        yield _matrix("output", len(VOCABULARY.tokens), model.width, gain=2.0)
    for layer in range(model.layers):
        prefix = f"blk.{layer}."
        yield from _attention(model, prefix)
        yield _norm(f"{prefix}ffn_norm", model.width)
        if not model.experts or layer in model.dense_layers:
            yield from _mlp(model, prefix, "", model.dense_width)
            continue
        yield _matrix(f"{prefix}ffn_gate_inp", model.experts, model.width, gain=2.0)
        yield from _mlp(model, prefix, "_exps", model.expert_width, model.experts)
        if model.shared_width:
            yield from _mlp(model, prefix, "_shexp", model.shared_width)


def generator(model: Model) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(list(model.name.encode())))


def draw_floats(draw: Draw, rng: np.random.Generator) -> np.ndarray:
    return (draw.mean + draw.std * rng.standard_normal(draw.shape)).astype("<f4")


def float_weights(model: Model) -> Weights:
    rng = generator(model)
    return {draw.name: draw_floats(draw, rng) for draw in draws(model)}
