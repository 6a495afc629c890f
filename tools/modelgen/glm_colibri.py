"""GLM-5.2 at full size in the Colibri container, as sparse files.

Nearly every byte is a hole. What is written is enough for tokens to differ and to choose different experts: the norms,
part of each router row, the rows of the common tokens, and the scales of the layers' own matrices. The routed experts'
scales are zero, so they are read and multiplied but add nothing.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from modelgen import glm
from modelgen.sparse_shards import Stored, whole, write_shard
from modelgen.vocabulary import SPECIAL

Shapes = Iterator[tuple[str, tuple[int, ...]]]

ROUTER_COLUMNS = 256
LAYER_GAIN = 0.1  # small, so that each token's own embedding still steers the last router
BYTE_SPREAD = 74  # the standard deviation of a random int8


def _config() -> dict[str, object]:
    return {
        "model_type": "glm_moe_dsa",
        "vocab_size": glm.VOCAB,
        "hidden_size": glm.WIDTH,
        "hidden_act": "silu",
        "num_hidden_layers": glm.LAYERS,
        "num_nextn_predict_layers": 1,
        "max_position_embeddings": glm.CONTEXT,
        "rms_norm_eps": glm.NORM_EPSILON,
        "tie_word_embeddings": False,
        "num_attention_heads": glm.HEADS,
        "num_key_value_heads": glm.HEADS,
        "q_lora_rank": glm.QUERY_RANK,
        "kv_lora_rank": glm.LATENT,
        "head_dim": glm.NOPE,
        "qk_nope_head_dim": glm.NOPE,
        "qk_rope_head_dim": glm.ROPE,
        "v_head_dim": glm.VALUE,
        "rope_parameters": {"rope_type": "default", "rope_theta": glm.ROPE_BASE},
        "rope_interleave": True,
        "first_k_dense_replace": glm.DENSE_LAYERS,
        "intermediate_size": glm.DENSE_WIDTH,
        "moe_intermediate_size": glm.EXPERT_WIDTH,
        "n_routed_experts": glm.EXPERTS,
        "num_experts_per_tok": glm.EXPERTS_USED,
        "n_shared_experts": 1,
        "n_group": 1,
        "topk_group": 1,
        "scoring_func": "sigmoid",
        "topk_method": "noaux_tc",
        "norm_topk_prob": True,
        "routed_scaling_factor": glm.EXPERT_SCALE,
        "index_n_heads": glm.INDEX_HEADS,
        "index_head_dim": glm.INDEX_SIZE,
        "index_topk": glm.INDEX_TOP,
        "indexer_rope_interleave": True,
        "indexer_types": ["full" if glm.has_indexer(layer) else "shared" for layer in range(glm.LAYERS)],
        # The converter leaves this in from the FP8 checkpoint, where it was true.
        "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
    }


def _mlp(prefix: str, width: int) -> Shapes:
    yield f"{prefix}.gate_proj.weight", (width, glm.WIDTH)
    yield f"{prefix}.up_proj.weight", (width, glm.WIDTH)
    yield f"{prefix}.down_proj.weight", (glm.WIDTH, width)


def _layer(layer: int) -> Shapes:
    yield "input_layernorm.weight", (glm.WIDTH,)
    yield "post_attention_layernorm.weight", (glm.WIDTH,)
    yield "self_attn.q_a_proj.weight", (glm.QUERY_RANK, glm.WIDTH)
    yield "self_attn.q_a_layernorm.weight", (glm.QUERY_RANK,)
    yield "self_attn.q_b_proj.weight", (glm.HEADS * (glm.NOPE + glm.ROPE), glm.QUERY_RANK)
    yield "self_attn.kv_a_proj_with_mqa.weight", (glm.LATENT + glm.ROPE, glm.WIDTH)
    yield "self_attn.kv_a_layernorm.weight", (glm.LATENT,)
    yield "self_attn.kv_b_proj.weight", (glm.HEADS * (glm.NOPE + glm.VALUE), glm.LATENT)
    yield "self_attn.o_proj.weight", (glm.WIDTH, glm.HEADS * glm.VALUE)
    if layer == glm.LAYERS:
        yield "eh_proj.weight", (glm.WIDTH, 2 * glm.WIDTH)
        yield from ((f"{name}.weight", (glm.WIDTH,)) for name in ("enorm", "hnorm", "shared_head.norm"))
    elif glm.has_indexer(layer):
        yield "self_attn.indexer.wq_b.weight", (glm.INDEX_HEADS * glm.INDEX_SIZE, glm.QUERY_RANK)
        yield "self_attn.indexer.wk.weight", (glm.INDEX_SIZE, glm.WIDTH)
        yield "self_attn.indexer.weights_proj.weight", (glm.INDEX_HEADS, glm.WIDTH)
        yield "self_attn.indexer.k_norm.weight", (glm.INDEX_SIZE,)
        yield "self_attn.indexer.k_norm.bias", (glm.INDEX_SIZE,)
    if layer < glm.DENSE_LAYERS:
        yield from _mlp("mlp", glm.DENSE_WIDTH)
        return
    yield "mlp.gate.weight", (glm.EXPERTS, glm.WIDTH)
    yield "mlp.gate.e_score_correction_bias", (glm.EXPERTS,)
    yield from _mlp("mlp.shared_experts", glm.EXPERT_WIDTH)
    for expert in range(glm.EXPERTS):
        yield from _mlp(f"mlp.experts.{expert}", glm.EXPERT_WIDTH)


def _token_table(name: str, std: float, rng: np.random.Generator) -> Iterator[Stored]:
    runs = [(0, glm.COMMON_TOKENS), (glm.VOCAB - len(SPECIAL), len(SPECIAL))]
    pieces = [(first * glm.WIDTH, rng.integers(0, 256, count * glm.WIDTH, np.uint8)) for first, count in runs]
    yield Stored(name, "U8", (glm.VOCAB * glm.WIDTH,), pieces)
    yield whole(f"{name}.qs", np.full(glm.VOCAB, std / BYTE_SPREAD, "<f4"))


def _stored(name: str, shape: tuple[int, ...], bits: int, rng: np.random.Generator) -> Iterator[Stored]:
    if len(shape) == 1:
        yield whole(name, rng.normal(0 if name.endswith("bias") else 1, 0.01, shape).astype("<f4"))
        return
    rows, columns = shape
    if name.endswith(".mlp.gate.weight"):
        starts = rng.normal(0, ROUTER_COLUMNS**-0.5, (rows, ROUTER_COLUMNS)).astype("<f4")
        yield Stored(name, "F32", shape, [(4 * columns * row, start) for row, start in enumerate(starts)])
        return
    yield Stored(name, "U8", (rows * columns * bits // 8,))
    if ".experts." in name:
        yield Stored(f"{name}.qs", "F32", (rows,))
    else:  # an int4 hole reads as -8
        yield whole(f"{name}.qs", rng.normal(0, LAYER_GAIN / 8 * columns**-0.5, rows).astype("<f4"))


def write_colibri(folder: Path, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {"config.json": _config(), **glm.vocabulary().json_files()}.items():
        (folder / name).write_text(json.dumps(content) + "\n")
    rng = np.random.default_rng(seed)
    for layer in range(glm.LAYERS + 1):
        shards: dict[str, list[Stored]] = {}
        for suffix, shape in _layer(layer):
            prefix = "out-mtp" if layer == glm.LAYERS else "out-idx" if ".indexer." in suffix else "out"
            bits = 4 if prefix == "out" else 8
            shards.setdefault(prefix, []).extend(_stored(f"model.layers.{layer}.{suffix}", shape, bits, rng))
        for prefix, tensors in shards.items():
            write_shard(folder / f"{prefix}-{layer:05}.safetensors", tensors)
    ends = [
        *_token_table("model.embed_tokens.weight", 1, rng),
        *_token_table("lm_head.weight", 4 * glm.WIDTH**-0.5, rng),
        *_stored("model.norm.weight", (glm.WIDTH,), 32, rng),
    ]
    write_shard(folder / f"out-{glm.LAYERS:05}.safetensors", ends)
