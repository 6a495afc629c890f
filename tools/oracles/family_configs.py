"""The settings of the tiny models that families.py records. Every window, budget and run is far below 300 tokens."""

import math
from dataclasses import dataclass
from typing import Any

from modelgen.tiny import CONTEXT, VOCABULARY


@dataclass(frozen=True)
class Family:
    name: str
    config: dict[str, Any]
    # If so, config.json keeps its makers' keys, which the converter needs. If not, it is as transformers saves it.
    as_published: bool = True
    # From the names that transformers saves to those of the makers, where they differ.
    renames: tuple[tuple[str, str], ...] = ()
    converter: str = ""  # the architecture that llama.cpp knows it by, if that is another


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
DEEPSEEK_EXPERTS = {
    "intermediate_size": 96,
    "moe_intermediate_size": 32,
    "num_experts_per_tok": 2,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.5,
}
MIXED_STREAMS = {"hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20, "swiglu_limit": 1.5}
LATENT = {
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "v_head_dim": 48,
}
GLM5_TEXT = {
    "model_type": "glm5_next_text",
    **COMMON,
    **DEEPSEEK_EXPERTS,
    **MIXED_STREAMS,
    **LATENT,
    "pad_token_id": None,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "deepseek_sparse_attention", "linear_attention"],
    "mlp_layer_types": ["dense", "sparse", "sparse"],
    "first_k_dense_replace": 1,
    "linear_attn_config": {"num_heads": 4, "head_dim": 32, "short_conv_kernel_size": 4, "gate_lower_bound": -0.5},
    "q_lora_rank": 48,
    "qk_rope_head_dim": 0,
    "mla_use_nope": True,
    "index_head_dim": 32,
    "index_kpool": 4,
    "index_n_heads": 32,
    "index_topk": 24,
    "n_routed_experts": 6,
    "n_shared_experts": 1,
    "n_group": 1,
    "topk_group": 1,
    "scoring_func": "sigmoid",
}
GLM5 = {
    "architectures": ["Glm5NextForConditionalGeneration"],
    "model_type": "glm5_next",
    "text_config": GLM5_TEXT,
    "vision_config": QWEN_VISION | {"projection_intermediate_size": 8},
    "tie_word_embeddings": False,
}
LING3 = {
    "architectures": ["BailingHybridForCausalLM"],
    "model_type": "bailing_hybrid",
    **COMMON,
    **DEEPSEEK_EXPERTS,
    **LATENT,
    "pad_token_id": None,
    "num_hidden_layers": 3,
    "layer_group_size": 3,
    "first_k_dense_replace": 1,
    "head_dim": 32,
    "short_conv_kernel_size": 4,
    "kda_safe_gate": True,
    "kda_lower_bound": -0.5,
    "no_kda_lora": True,
    "gated_attention_proj_granularity_type": "head_wise",
    "q_lora_rank": None,
    "qk_rope_head_dim": 16,
    "rope_theta": 1e5,
    "num_experts": 8,
    "num_shared_experts": 1,
    "moe_shared_expert_intermediate_size": 32,
    "n_group": 4,
    "topk_group": 2,
    "score_function": "sigmoid",
    "expert_swiglu_limit_list": [0, 0, 0.7],
    "share_expert_swiglu_limit_list": [0, 1.2, 0],
}
DEEPSEEK4 = {
    "architectures": ["DeepseekV4ForCausalLM"],
    "model_type": "deepseek_v4",
    **COMMON,
    **MIXED_STREAMS,
    **{key: value for key, value in DEEPSEEK_EXPERTS.items() if key != "intermediate_size"},
    "num_hidden_layers": 3,
    "compress_ratios": [0, 4, 128],
    "num_hash_layers": 1,
    "num_attention_heads": 20,
    "num_key_value_heads": 1,
    "head_dim": 96,  # llama.cpp fails if it is the indexer's
    "qk_rope_head_dim": 16,
    "q_lora_rank": 48,
    "o_groups": 4,
    "o_lora_rank": 16,
    "sliding_window": 37,
    "index_head_dim": 64,
    "index_n_heads": 32,
    "index_topk": 6,
    "n_routed_experts": 6,
    "n_shared_experts": 1,
    "scoring_func": "sqrtsoftplus",
    "rope_theta": 1e3,
    "compress_rope_theta": 1e5,
    "rope_scaling": {
        "type": "yarn",
        "factor": 8,
        "original_max_position_embeddings": 512,
        "beta_fast": 32,
        "beta_slow": 1,
    },
}
DEEPSEEK4_NAMES = (
    ("model.", ""),
    ("embed_tokens", "embed"),
    ("hc_head.hc_", "hc_head_"),
    ("attn.norm", "attn.kv_norm"),
)
LAGUNA = {
    "architectures": ["LagunaForCausalLM"],
    "model_type": "laguna",
    **COMMON,
    **QWEN_EXPERTS,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
    "mlp_layer_types": ["dense", "sparse", "sparse"],
    "num_attention_heads": 4,
    "num_attention_heads_per_layer": [4, 6, 6],
    "num_key_value_heads": 2,
    "head_dim": 32,
    "gating": "per-head",
    "sliding_window": 37,
    "moe_routed_scaling_factor": 1.5,
    "rope_parameters": {
        "full_attention": {
            "rope_theta": 1e5,
            "rope_type": "yarn",
            "factor": 8.0,
            "original_max_position_embeddings": 512,
            "beta_slow": 1.0,
            "beta_fast": 32.0,
            "attention_factor": 1 + 0.1 * math.log(8),
            "partial_rotary_factor": 0.5,
        },
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e3, "partial_rotary_factor": 1.0},
    },
}

MUSE = {
    "architectures": ["MuseGlimmerForConditionalGeneration"],
    "model_type": "muse_glimmer",
    "text_config": {key: value for key, value in COMMON.items() if key != "hidden_act"}
    | {
        "model_type": "muse_glimmer_text",
        "hidden_activation": "silu",
        "num_hidden_layers": 4,
        "layer_types": 3 * ["sliding_attention"] + ["full_attention"],
        "layer_rope_theta": [1e4, 1e4, 1e4, 0],
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "intermediate_size": 96,
        "sliding_window": 48,
        "rms_norm_eps": 1e-2,  # far from the other, so that each shows
        "post_norm_eps": 1e-8,
        "qk_scale_factor": 3.87,
        "output_multiplier": 2.5,
        "final_logit_softcapping": 6.0,
    },
    "vision_config": {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2},
    "out_hidden_size": 128,
    "projector_hidden_size": 32,
    "tie_word_embeddings": False,
}
INKLING_TEXT = {
    "model_type": "inkling2_loop_text",
    "model_max_length": CONTEXT,
    "hidden_size": 64,
    "num_hidden_layers": 8,
    "vocab_size": len(VOCABULARY.tokens) + 8,
    "unpadded_vocab_size": len(VOCABULARY.tokens),
    "local_layer_ids": [0, 2, 4, 6],
    "layer_types": 4 * ["hybrid_sliding", "hybrid"],
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "swa_num_attention_heads": 3,
    "swa_num_key_value_heads": 1,
    "swa_head_dim": 16,
    "sliding_window_size": 37,
    "d_rel": 16,
    "rel_extent": 100,
    "log_scaling_n_floor": 32,
    "log_scaling_alpha": 0.3,
    "rms_norm_eps": 1e-6,
    "qk_l2_clip_threshold": 4.5,
    "rel_l2_clip_threshold": 4.0,
    "sconv_kernel_size": 4,
    "final_logit_softcapping": 6.0,
    "n_layers_per_attn_res_block": 2,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "intermediate_size": 32,
    "mlp_gate_softcap": 1.5,
    "mlp_up_softcap": 2.5,
    "route_scale": 2.0,
    "loop_config": {"core_start": 2, "core_end": 6, "num_passes": 3, "gate_rank": 16, "is_varloop": False},
}
INKLING = {
    "architectures": ["Inkling2LoopForConditionalGeneration"],
    "model_type": "inkling2_loop",
    "eos_token_id": VOCABULARY.eos,
    "text_config": INKLING_TEXT,
    "vision_config": {"model_type": "inkling2_vision", "text_hidden_size": 64, "projection_hidden_dim": 32}
    | {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
}

FAMILIES = (
    Family("inkling2", INKLING),
    Family("inkling2_saved", INKLING_TEXT | {"architectures": ["Inkling2LoopForCausalLM"]}, as_published=False),
    Family("muse", MUSE),
    Family("laguna", LAGUNA),
    Family("laguna_saved", LAGUNA | {"gating": "per-element"}, as_published=False),
    Family("glm5next", GLM5),
    Family("glm5next_saved", GLM5, as_published=False),
    Family("ling3", LING3, converter="BailingMoeV3ForCausalLM"),
    Family("ling3_saved", LING3 | {"q_lora_rank": 48}, as_published=False),
    Family("deepseek4", DEEPSEEK4, renames=DEEPSEEK4_NAMES),
    Family("deepseek4_saved", DEEPSEEK4, as_published=False),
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
