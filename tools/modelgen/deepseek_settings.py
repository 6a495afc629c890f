"""The settings of latent attention, its indexer, DeepSeek's router and the draft layer, for either container."""

from modelgen.tiny import Model


def deepseek_config(model: Model) -> dict[str, object]:
    config: dict[str, object] = {}
    if model.draft:
        config["num_nextn_predict_layers"] = 1
    if router := model.router:
        config |= {
            "n_routed_experts": model.experts,
            "num_experts_per_tok": model.experts_used,
            "n_shared_experts": model.shared_width // model.expert_width,
            "moe_intermediate_size": model.expert_width,
            "first_k_dense_replace": len(model.dense_layers),
            "norm_topk_prob": router.sigmoid,
            "routed_scaling_factor": router.scale,
            "n_group": router.groups,
            "topk_group": router.groups_used,
        }
    if latent := model.latent:
        config |= {
            "num_key_value_heads": model.heads,
            "q_lora_rank": latent.query_rank or None,
            "kv_lora_rank": latent.size,
            "qk_nope_head_dim": latent.plain,
            "qk_rope_head_dim": latent.rotated,
            "v_head_dim": latent.value,
        }
    if indexer := model.indexer:
        config |= {"index_n_heads": indexer.heads, "index_head_dim": indexer.head_size, "index_topk": indexer.top_k}
        if indexer.shared_layers:
            config["indexer_types"] = ["shared" if i in indexer.shared_layers else "full" for i in range(model.layers)]
    return config


def _latent_gguf_keys(model: Model) -> dict[str, object]:
    latent = model.latent
    if latent is None:
        return {}
    keys: dict[str, object] = {
        "attention.q_lora_rank": latent.query_rank,
        "attention.kv_lora_rank": latent.size,
        "rope.dimension_count": latent.rotated,
    }
    if "mscale_all_dim" in model.rope_scaling:
        keys["rope.scaling.yarn_log_multiplier"] = 0.1 * model.rope_scaling["mscale_all_dim"]
    if not latent.split_in_gguf:
        return keys | {
            "attention.head_count_kv": model.heads,
            "attention.key_length": latent.plain + latent.rotated,
            "attention.value_length": latent.value,
        }
    return keys | {
        "attention.head_count_kv": 1,
        "attention.key_length": latent.size + latent.rotated,
        "attention.value_length": latent.size,
        "attention.key_length_mla": latent.plain + latent.rotated,
        "attention.value_length_mla": latent.value,
    }


def deepseek_gguf_keys(model: Model) -> dict[str, object]:
    keys = _latent_gguf_keys(model)
    if model.draft:
        keys |= {"block_count": model.layers + 1, "nextn_predict_layers": 1}
    if router := model.router:
        keys |= {
            "expert_shared_count": model.shared_width // model.expert_width,
            "expert_feed_forward_length": model.expert_width,
            "leading_dense_block_count": len(model.dense_layers),
            "expert_weights_norm": router.sigmoid,
            "expert_weights_scale": router.scale,
            "expert_group_count": router.groups,
            "expert_group_used_count": router.groups_used,
        }
        if router.sigmoid:
            keys["expert_gating_func"] = 2
    if indexer := model.indexer:
        keys |= {
            "attention.indexer.head_count": indexer.heads,
            "attention.indexer.key_length": indexer.head_size,
            "attention.indexer.top_k": indexer.top_k,
        }
        if indexer.shared_layers:
            keys["attention.indexer.types"] = [i not in indexer.shared_layers for i in range(model.layers)]
    return keys
