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
class Latent:
    query_rank: int = 48
    size: int = 64
    plain: int = 32
    rotated: int = 16
    value: int = 48
    split_in_gguf: bool = True  # early files keep the checkpoint's one matrix for keys and values


@dataclass(frozen=True)
class Indexer:
    heads: int = 20  # enough that no score is zero: transformers leaves the order of ties open
    head_size: int = 64
    top_k: int = 24
    shared_layers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Router:
    """DeepSeek's. With a sigmoid it has a bias and renormalises."""

    sigmoid: bool = True
    scale: float = 1.5
    groups: int = 1
    groups_used: int = 1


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
    latent: Latent | None = None
    indexer: Indexer | None = None
    router: Router | None = None
    draft: bool = False  # one more layer, for multi-token prediction

    @property
    def feed_forward_width(self) -> int:
        """Most families have one setting for dense layers and experts alike."""
        has_two = self.model_type == "qwen3_moe" or self.router
        return self.expert_width if self.experts and not has_two else self.dense_width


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


def _latent_attention(model: Model, latent: Latent, prefix: str) -> Iterator[Draw]:
    sharpness = 1.5
    query = model.heads * (latent.plain + latent.rotated)
    yield _norm(f"{prefix}attn_norm", model.width)
    if latent.query_rank:
        yield _matrix(f"{prefix}attn_q_a", latent.query_rank, model.width, gain=4.0)
        yield _norm(f"{prefix}attn_q_a_norm", latent.query_rank)
        yield _matrix(f"{prefix}attn_q_b", query, latent.query_rank, gain=sharpness)
    else:
        yield _matrix(f"{prefix}attn_q", query, model.width, gain=sharpness)
    yield _matrix(f"{prefix}attn_kv_a_mqa", latent.size + latent.rotated, model.width, gain=sharpness)
    yield _norm(f"{prefix}attn_kv_a_norm", latent.size)
    yield _matrix(f"{prefix}attn_kv_b", model.heads * (latent.plain + latent.value), latent.size)
    yield _matrix(f"{prefix}attn_output", model.width, model.heads * latent.value)


def _indexer(model: Model, layer: int) -> Iterator[Draw]:
    indexer, prefix = model.indexer, f"blk.{layer}.indexer."
    if not indexer or not model.latent or layer in indexer.shared_layers or layer == model.layers:
        return
    yield _matrix(f"{prefix}attn_q_b", indexer.heads * indexer.head_size, model.latent.query_rank)
    yield _matrix(f"{prefix}attn_k", indexer.head_size, model.width)
    yield _matrix(f"{prefix}proj", indexer.heads, model.width)
    yield _norm(f"{prefix}k_norm", indexer.head_size)
    yield Draw(f"{prefix}k_norm.bias", (indexer.head_size,), 0.3)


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
    for layer in range(model.layers + model.draft):
        prefix = f"blk.{layer}."
        yield from _latent_attention(model, model.latent, prefix) if model.latent else _attention(model, prefix)
        yield from _indexer(model, layer)
        yield _norm(f"{prefix}ffn_norm", model.width)
        if not model.experts or layer in model.dense_layers:
            yield from _mlp(model, prefix, "", model.dense_width)
            continue
        yield _matrix(f"{prefix}ffn_gate_inp", model.experts, model.width, gain=2.0)
        yield from _mlp(model, prefix, "_exps", model.expert_width, model.experts)
        if model.shared_width:
            yield from _mlp(model, prefix, "_shexp", model.shared_width)
        if model.router and model.router.sigmoid:
            yield Draw(f"{prefix}exp_probs_b.bias", (model.experts,), 0.2)
    if model.draft:
        prefix = f"blk.{model.layers}.nextn."
        yield _matrix(f"{prefix}eh_proj", model.width, 2 * model.width)
        yield from (_norm(prefix + name, model.width) for name in ("enorm", "hnorm", "shared_head_norm"))


def generator(model: Model) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(list(model.name.encode())))


def draw_floats(draw: Draw, rng: np.random.Generator) -> np.ndarray:
    return (draw.mean + draw.std * rng.standard_normal(draw.shape)).astype("<f4")


def float_weights(model: Model) -> Weights:
    rng = generator(model)
    return {draw.name: draw_floats(draw, rng) for draw in draws(model)}
