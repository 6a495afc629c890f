"""The settings of the tiny models that families.py records. Every window, budget and run is far below 300 tokens."""

from dataclasses import dataclass
from typing import Any

from modelgen.tiny import CONTEXT, VOCABULARY


@dataclass(frozen=True)
class Family:
    name: str
    config: dict[str, Any]
    # If so, config.json keeps its makers' keys, which the converter needs. If not, it is as transformers saves it.
    as_published: bool = True


COMMON = {
    "vocab_size": len(VOCABULARY.tokens),
    "hidden_size": 64,
    "hidden_act": "silu",
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "bos_token_id": VOCABULARY.bos,
    "eos_token_id": VOCABULARY.eos,
}
QWEN_HYBRID = COMMON | {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "linear_attention", "full_attention", "full_attention"],
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "partial_rotary_factor": 0.25,
}
QWEN_EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
}
QWEN4 = QWEN_HYBRID | {
    "hc_count": 4,
    "hc_lowrank": 24,
    "indexer_budget": 24,
    "indexer_compress_ratio": 4,
    "indexer_head_dim": 32,
    "indexer_kv_heads": 1,
    "indexer_n_heads": 12,
    "output_gate_type": "sigmoid",
    "rope_parameters": {
        "mrope_interleaved": True,
        "mrope_section": [3, 3, 2],
        "partial_rotary_factor": 0.25,
        "rope_theta": 1e5,
        "rope_type": "default",
    },
}
NGRAMS = {
    "ple_layer_ids": [2],
    "ple_embed_dim": 64,
    "ple_conv_kernel_size": 4,
    "ngram_size": 3,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100,
    "make_ngram_vocab_size_divisible_by": 16,
    "split_ngram_parts": 3,
    "eos_token_id": 138,  # the oracles' token at position 77
}
QWEN_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 8, "num_heads": 2, "out_hidden_size": 64}

FAMILIES = (
    Family(
        "qwen4exp",
        {
            "architectures": ["Qwen4ExpForConditionalGeneration"],
            "model_type": "qwen4_exp",
            "text_config": {"model_type": "qwen4_exp_text", **QWEN4, **QWEN_EXPERTS, **NGRAMS},
            "vision_config": QWEN_VISION,
            "tie_word_embeddings": False,
        },
    ),
    Family(
        "qwen4moe",
        {"architectures": ["Qwen4MoeForCausalLM"], "model_type": "qwen4_moe_text", **QWEN4, **QWEN_EXPERTS, **NGRAMS}
        | {"ngram_size": 5, "ple_embed_dim": 96, "hc_count": 2, "norm_topk_prob": False, "output_gate_type": None},
        as_published=False,
    ),
    Family(
        "qwen4",
        {"architectures": ["Qwen4ForCausalLM"], "model_type": "qwen4_text", **QWEN4}
        | {"intermediate_size": 96, "indexer_head_dim": 256, "indexer_n_heads": 16, "indexer_compress_ratio": 8},
        as_published=False,
    ),
    Family(
        "qwen3next",
        {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next", **QWEN_HYBRID, **QWEN_EXPERTS}
        | {"intermediate_size": 96, "rope_theta": 1e5, "norm_topk_prob": True},
    ),
    Family(
        "minimaxm2",
        {
            "architectures": ["MiniMaxM2ForCausalLM"],
            "model_type": "minimax_m2",
            **COMMON,
            "num_hidden_layers": 2,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "rotary_dim": 16,
            "rope_theta": 1e5,
            "intermediate_size": 32,
            "num_local_experts": 6,
            "num_experts_per_tok": 2,
            "scoring_func": "sigmoid",
        },
    ),
)
