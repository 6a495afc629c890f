#!/usr/bin/env python3
"""Write a tiny model of each family with seeded random weights, as a safetensors folder and as a GGUF. Needs numpy.

Any change to the weights or the settings calls for new results from tools/oracles/logits.py, draft.py,
colibri_logits.py, families.py, gemma.py and mlx_folders.py.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from modelgen.drafted import DRAFTED, write_drafted
from modelgen.predictable import predictable_weights
from modelgen.recorded import LAYOUTS, write_recorded
from modelgen.tiny import VOCABULARY, Indexer, Latent, Model, Router, Weights, float_weights
from modelgen.tiny_checkpoint import write_checkpoint
from modelgen.tiny_colibri import rounded_weights, write_colibri
from modelgen.tiny_embedders import write_embedders
from modelgen.tiny_gemma import write_gemmas
from modelgen.tiny_gguf import float_tensors, gguf_keys, mixed_tensors, write_single, write_split
from modelgen.tiny_gpt_oss import write_gpt_oss
from modelgen.tiny_mlx import write_mlx_folders
from modelgen.tiny_phi import write_phi
from modelgen.tiny_qwen35 import write_qwen35
from modelgen.tiny_zaya import write_zaya

LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
QWEN3MOE = Model(
    "qwen3moe",
    "qwen3_moe",
    "qwen3moe",
    layers=3,
    head_size=32,
    experts=8,
    experts_used=3,
    qk_norm="head",
    rope_base=1e6,
    config={"norm_topk_prob": True},
    shards=2,
)
GRANITEMOE = Model(
    "granitemoe",
    "granitemoe",
    "granitemoe",
    experts=6,
    experts_used=2,
    tied=True,
    config={
        "attention_multiplier": 0.35,
        "embedding_multiplier": 1.5,
        "residual_multiplier": 0.7,
        "logits_scaling": 1.25,
    },
    gguf_keys={"attention.scale": 0.35, "embedding_scale": 1.5, "residual_scale": 0.7, "logit_scale": 1.25},
)
DEEPSEEK3 = Model(
    "deepseek3",
    "deepseek_v3",
    "deepseek2",
    layers=3,
    experts=12,
    experts_used=3,
    expert_width=32,
    shared_width=64,
    dense_layers=(0,),
    rope_scaling={
        "type": "yarn",
        "factor": 8.0,
        "original_max_position_embeddings": 512,
        "mscale": 0.7,
        "mscale_all_dim": 0.7,
    },
    latent=Latent(),
    router=Router(groups=4, groups_used=2),
)
GLMDSA = replace(
    DEEPSEEK3,
    name="glmdsa",
    model_type="glm_moe_dsa",
    architecture="glm-dsa",
    layers=5,
    heads=20,
    rope_scaling={},
    indexer=Indexer(shared_layers=(1, 2, 4)),
    router=Router(),
    draft=True,
)
# The model of the saved sequences and cache entries in tests/data/stored.
SHALLOW = replace(GLMDSA, name="shallow", layers=2, indexer=Indexer(shared_layers=(1,)))
PREDICTABLE = replace(GLMDSA, name="predictable", heads=4)
MODELS = (
    Model("llama", "llama", "llama", biases=("q", "k", "v", "output")),
    Model(
        "llama3",
        "llama",
        "llama",
        width=96,
        heads=3,
        kv_heads=1,
        head_size=32,
        tied=True,
        rope_base=5e5,
        rope_scaling=LLAMA3_SCALING,
    ),
    Model(
        "mixtral",
        "mixtral",
        "llama",
        experts=4,
        experts_used=2,
        rope_scaling={"type": "linear", "factor": 2.0},
        config={"sliding_window": None},
    ),
    Model(
        "qwen2",
        "qwen2",
        "qwen2",
        width=96,
        heads=2,
        kv_heads=1,
        head_size=48,
        biases=("q", "k", "v"),
        rope_scaling={"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512},
        config={"use_sliding_window": False, "sliding_window": 32},
        fused_qkv=True,
    ),
    Model("qwen3", "qwen3", "qwen3", layers=3, head_size=128, qk_norm="head", rope_base=1e6, transformers_5=True),
    QWEN3MOE,
    replace(
        QWEN3MOE,
        name="qwen3moe_mixed",
        architecture=None,
        dense_layers=(1,),
        config={"norm_topk_prob": False},
        shards=1,
    ),
    Model(
        "olmoe",
        "olmoe",
        "olmoe",
        kv_heads=4,
        experts=8,
        experts_used=2,
        qk_norm="projection",
        config={"clip_qkv": None, "norm_topk_prob": False},
        transformers_5=True,
    ),
    replace(
        GRANITEMOE,
        name="granite",
        model_type="granite",
        architecture="granite",
        experts=0,
        gguf_keys={**GRANITEMOE.gguf_keys, "rope.dimension_count": 16, "vocab_size": len(VOCABULARY.tokens)},
    ),
    GRANITEMOE,
    replace(GRANITEMOE, name="granitemoeshared", model_type="granitemoeshared", shared_width=128),
    replace(
        DEEPSEEK3,
        name="deepseek2lite",
        model_type="deepseek_v2",
        latent=Latent(query_rank=0, split_in_gguf=False),
        router=Router(sigmoid=False),
    ),
    # llama.cpp ranks groups by their best two experts here too, where the model takes the best one.
    replace(
        DEEPSEEK3,
        name="deepseek2",
        model_type="deepseek_v2",
        architecture=None,
        router=Router(sigmoid=False, groups=4, groups_used=2),
        config={"topk_method": "group_limited_greedy"},
    ),
    DEEPSEEK3,
    replace(
        DEEPSEEK3,
        name="deepseek32",
        model_type="deepseek_v32",
        architecture="deepseek32",
        indexer=Indexer(),
        rope_scaling={**DEEPSEEK3.rope_scaling, "mscale": 1.0, "mscale_all_dim": 1.0},  # llama.cpp assumes it
    ),
    replace(
        DEEPSEEK3,
        name="glm4moelite",
        model_type="glm4_moe_lite",
        architecture=None,
        rope_scaling={},
        config={"rope_interleave": False},
        transformers_5=True,
    ),
    GLMDSA,
    replace(
        GLMDSA,
        name="glm4moe",
        model_type="glm4_moe",
        architecture="glm4moe",
        layers=3,
        heads=4,
        head_size=32,
        biases=("q", "k", "v"),
        qk_norm="head",
        latent=None,
        indexer=None,
        config={"attention_bias": True, "use_qk_norm": True, "partial_rotary_factor": 0.5},
        gguf_keys={"rope.dimension_count": 16},
    ),
)
QUANTIZED = replace(
    QWEN3MOE, name="quantized", layers=4, width=256, head_size=64, experts=32, experts_used=4, expert_width=256
)
WIDE = replace(QUANTIZED, name="wide", layers=2, experts=12, expert_width=128)  # for MLX's longest groups


def weights_of(model: Model) -> Weights:
    if model is PREDICTABLE:
        return predictable_weights(model)
    return rounded_weights(model, float_weights(model)) if model in (GLMDSA, SHALLOW) else float_weights(model)


def write_models(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for model in (*MODELS, SHALLOW, PREDICTABLE):
        weights = weights_of(model)
        write_checkpoint(out / model.name, model, weights)
        if model.architecture:
            write_single(out / f"{model.name}.gguf", gguf_keys(model), float_tensors(model, weights))
    write_colibri(out / "glmdsa_colibri", GLMDSA, float_weights(GLMDSA))
    tensors = float_tensors(QWEN3MOE, float_weights(QWEN3MOE))
    middle = len(tensors) // 2
    write_split(out / "split", gguf_keys(QWEN3MOE), [[], tensors[:middle], tensors[middle:]])
    write_single(out / "quantized.gguf", gguf_keys(QUANTIZED), mixed_tensors(QUANTIZED))
    write_qwen35(out)
    write_gemmas(out)
    write_gpt_oss(out)
    write_zaya(out)
    write_phi(out)
    for layout in sorted(LAYOUTS.glob("*.json")):
        write_recorded(out, layout)
    for drafted in DRAFTED:
        write_drafted(out, drafted)
    write_checkpoint(out / WIDE.name, WIDE, float_weights(WIDE))
    write_mlx_folders(out)
    write_embedders(out / "embedders")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    write_models(parser.parse_args().out_dir)


if __name__ == "__main__":
    main()
