"""A few layers of GLM-5.2 at its true width, as a GGUF with the types of a published file of about two bits."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from modelgen import glm
from modelgen.gguf_file import F32, Q4_K, Q5_K, Q6_K, Q8_0, Kind, write_gguf
from modelgen.low_bits import IQ2_XS, IQ3_XXS
from modelgen.pooled import RandomTensor, pooled_contents

DENSE_LAYERS = 1
ATTENTION_GAIN = 0.3


def _norm(name: str, length: int) -> RandomTensor:
    return RandomTensor(f"{name}.weight", (length,), F32, None)


def _matrix(name: str, kind: Kind, *shape: int, gain: float = 1) -> RandomTensor:
    return RandomTensor(f"{name}.weight", shape, kind, gain * shape[0] ** -0.5)


def _attention(block: str) -> Iterator[RandomTensor]:
    yield _norm(f"{block}.attn_norm", glm.WIDTH)
    yield _matrix(f"{block}.attn_q_a", Q5_K, glm.WIDTH, glm.QUERY_RANK)
    yield _norm(f"{block}.attn_q_a_norm", glm.QUERY_RANK)
    yield _matrix(f"{block}.attn_q_b", Q5_K, glm.QUERY_RANK, glm.HEADS * (glm.NOPE + glm.ROPE))
    yield _matrix(f"{block}.attn_kv_a_mqa", Q8_0, glm.WIDTH, glm.LATENT + glm.ROPE)
    yield _norm(f"{block}.attn_kv_a_norm", glm.LATENT)
    yield _matrix(f"{block}.attn_k_b", Q8_0, glm.NOPE, glm.LATENT, glm.HEADS, gain=(glm.NOPE / glm.LATENT) ** 0.5)
    yield _matrix(f"{block}.attn_v_b", Q8_0, glm.LATENT, glm.VALUE, glm.HEADS)
    yield _matrix(f"{block}.attn_output", Q4_K, glm.HEADS * glm.VALUE, glm.WIDTH, gain=ATTENTION_GAIN)
    # Published files carry an indexer on every layer, used or not.
    yield _matrix(f"{block}.indexer.attn_q_b", Q8_0, glm.QUERY_RANK, glm.INDEX_HEADS * glm.INDEX_SIZE)
    yield _matrix(f"{block}.indexer.attn_k", Q8_0, glm.WIDTH, glm.INDEX_SIZE)
    yield _matrix(f"{block}.indexer.proj", F32, glm.WIDTH, glm.INDEX_HEADS)
    yield _norm(f"{block}.indexer.k_norm", glm.INDEX_SIZE)
    yield RandomTensor(f"{block}.indexer.k_norm.bias", (glm.INDEX_SIZE,), F32, 0.01)


def _mlp(block: str, suffix: str, kinds: tuple[Kind, Kind], width: int, *stack: int) -> Iterator[RandomTensor]:
    yield _matrix(f"{block}.ffn_gate{suffix}", kinds[0], glm.WIDTH, width, *stack)
    yield _matrix(f"{block}.ffn_up{suffix}", kinds[0], glm.WIDTH, width, *stack)
    yield _matrix(f"{block}.ffn_down{suffix}", kinds[1], width, glm.WIDTH, *stack)


def _tensors(blocks: int, mtp: bool) -> Iterator[RandomTensor]:
    yield RandomTensor("token_embd.weight", (glm.WIDTH, glm.VOCAB), Q4_K, 1.0)
    yield _norm("output_norm", glm.WIDTH)
    yield _matrix("output", Q4_K, glm.WIDTH, glm.VOCAB)
    for layer in range(blocks):
        block = f"blk.{layer}"
        yield from _attention(block)
        yield _norm(f"{block}.ffn_norm", glm.WIDTH)
        if layer < DENSE_LAYERS:
            yield from _mlp(block, "", (Q4_K, Q6_K), glm.DENSE_WIDTH)
            continue
        yield _matrix(f"{block}.ffn_gate_inp", F32, glm.WIDTH, glm.EXPERTS)
        yield RandomTensor(f"{block}.exp_probs_b.bias", (glm.EXPERTS,), F32, 0.01)
        yield from _mlp(block, "_shexp", (Q5_K, Q6_K), glm.EXPERT_WIDTH)
        yield from _mlp(block, "_exps", (IQ2_XS, IQ3_XXS), glm.EXPERT_WIDTH, glm.EXPERTS)
    if mtp:
        yield _matrix(f"blk.{blocks - 1}.nextn.eh_proj", Q8_0, 2 * glm.WIDTH, glm.WIDTH)
        yield from (_norm(f"blk.{blocks - 1}.nextn.{x}", glm.WIDTH) for x in ("enorm", "hnorm", "shared_head_norm"))


def _keys(blocks: int, mtp: bool) -> dict[str, object]:
    settings = {
        "block_count": blocks,
        "context_length": glm.CONTEXT,
        "embedding_length": glm.WIDTH,
        "feed_forward_length": glm.DENSE_WIDTH,
        "vocab_size": glm.VOCAB,
        "attention.head_count": glm.HEADS,
        "attention.head_count_kv": 1,
        "attention.layer_norm_rms_epsilon": glm.NORM_EPSILON,
        "attention.key_length": glm.LATENT + glm.ROPE,
        "attention.value_length": glm.LATENT,
        "attention.key_length_mla": glm.NOPE + glm.ROPE,
        "attention.value_length_mla": glm.VALUE,
        "attention.q_lora_rank": glm.QUERY_RANK,
        "attention.kv_lora_rank": glm.LATENT,
        "attention.indexer.head_count": glm.INDEX_HEADS,
        "attention.indexer.key_length": glm.INDEX_SIZE,
        "attention.indexer.top_k": glm.INDEX_TOP,
        "rope.dimension_count": glm.ROPE,
        "rope.freq_base": glm.ROPE_BASE,
        "leading_dense_block_count": DENSE_LAYERS,
        "expert_count": glm.EXPERTS,
        "expert_used_count": glm.EXPERTS_USED,
        "expert_shared_count": 1,
        "expert_feed_forward_length": glm.EXPERT_WIDTH,
        "expert_gating_func": 2,
        "expert_weights_norm": True,
        "expert_weights_scale": glm.EXPERT_SCALE,
        "expert_group_count": 1,
        "expert_group_used_count": 1,
        **({"nextn_predict_layers": 1} if mtp else {}),
    }
    return {
        "general.architecture": "glm-dsa",
        "general.name": "synthetic GLM-5.2 geometry",
        **{f"glm-dsa.{key}": value for key, value in settings.items()},
        **glm.vocabulary().gguf_keys("glm4"),
    }


def write_glm_gguf(path: Path, layers: int, mtp: bool, seed: int) -> None:
    table = list(_tensors(layers + mtp, mtp))
    with path.open("wb") as out:
        write_gguf(out, _keys(layers + mtp, mtp), table, pooled_contents(table, np.random.default_rng(seed)))
