#!/usr/bin/env python3
"""Write a tiny model of each family with seeded random weights, as a safetensors folder and as a GGUF. Needs numpy.

Any change to the weights or the settings calls for new results from tools/oracles/logits.py.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from modelgen.tiny import Model, float_weights
from modelgen.tiny_checkpoint import write_checkpoint
from modelgen.tiny_gguf import float_tensors, gguf_keys, mixed_tensors, write_single, write_split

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
    GRANITEMOE,
    replace(GRANITEMOE, name="granitemoeshared", model_type="granitemoeshared", shared_width=128),
)
QUANTIZED = replace(
    QWEN3MOE, name="quantized", layers=4, width=256, head_size=64, experts=32, experts_used=4, expert_width=256
)


def write_models(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for model in MODELS:
        weights = float_weights(model)
        write_checkpoint(out / model.name, model, weights)
        if model.architecture:
            write_single(out / f"{model.name}.gguf", gguf_keys(model), float_tensors(model, weights))
    tensors = float_tensors(QWEN3MOE, float_weights(QWEN3MOE))
    middle = len(tensors) // 2
    write_split(out / "split", gguf_keys(QWEN3MOE), [[], tensors[:middle], tensors[middle:]])
    write_single(out / "quantized.gguf", gguf_keys(QUANTIZED), mixed_tensors(QUANTIZED))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    write_models(parser.parse_args().out_dir)


if __name__ == "__main__":
    main()
