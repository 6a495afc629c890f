"""A tiny model as the folder that transformers saves."""

import json
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from modelgen.deepseek_settings import deepseek_config
from modelgen.tiny import CONTEXT, NORM_EPSILON, VOCABULARY, Model, Weights

_DTYPES = {"float32": "F32", "float16": "F16", "uint16": "BF16", "uint32": "U32", "uint8": "U8", "int64": "I64"}
_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_q_a": "self_attn.q_a_proj",
    "attn_q_a_norm": "self_attn.q_a_layernorm",
    "attn_q_b": "self_attn.q_b_proj",
    "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
    "attn_kv_a_norm": "self_attn.kv_a_layernorm",
    "attn_kv_b": "self_attn.kv_b_proj",
    "indexer.attn_q_b": "self_attn.indexer.wq_b",
    "indexer.attn_k": "self_attn.indexer.wk",
    "indexer.proj": "self_attn.indexer.weights_proj",
    "indexer.k_norm": "self_attn.indexer.k_norm",
    "nextn.eh_proj": "eh_proj",
    "nextn.enorm": "enorm",
    "nextn.hnorm": "hnorm",
    "nextn.shared_head_norm": "shared_head.norm",
}


def _config(model: Model) -> dict[str, object]:
    config: dict[str, object] = {
        "model_type": model.model_type,
        "vocab_size": len(VOCABULARY.tokens),
        "hidden_size": model.width,
        "intermediate_size": model.feed_forward_width,
        "num_hidden_layers": model.layers,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "hidden_act": "silu",
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": NORM_EPSILON,
        "tie_word_embeddings": model.tied,
        "bos_token_id": VOCABULARY.bos,
        "eos_token_id": VOCABULARY.eos,
        "pad_token_id": None,
    }
    if model.heads * model.head_size != model.width:
        config["head_dim"] = model.head_size
    if "output" in model.biases:
        config["attention_bias"] = True
    if model.transformers_5:
        config["rope_parameters"] = {"rope_type": "default", "rope_theta": model.rope_base, **model.rope_scaling}
    else:
        config |= {"rope_theta": model.rope_base, "rope_scaling": model.rope_scaling or None}
    if model.experts and not model.router:
        count_key = "num_experts" if model.model_type in ("qwen3_moe", "olmoe") else "num_local_experts"
        config |= {count_key: model.experts, "num_experts_per_tok": model.experts_used}
    if model.model_type == "qwen3_moe":
        config |= {"moe_intermediate_size": model.expert_width, "mlp_only_layers": model.dense_layers}
    if model.shared_width and not model.router:
        config["shared_intermediate_size"] = model.shared_width
    return {**config, **deepseek_config(model), **model.config}


def _experts(model: Model, layer: Weights) -> Iterator[tuple[str, np.ndarray]]:
    router = layer["ffn_gate_inp.weight"]
    gate, up, down = (layer[f"ffn_{part}_exps.weight"] for part in ("gate", "up", "down"))
    if model.model_type.startswith("granitemoe"):
        yield "block_sparse_moe.router.layer.weight", router
        yield "block_sparse_moe.input_linear.weight", np.concatenate([gate, up], axis=1)
        yield "block_sparse_moe.output_linear.weight", down
    elif model.transformers_5:
        yield "mlp.gate.weight", router
        yield "mlp.experts.gate_up_proj", np.concatenate([gate, up], axis=1)
        yield "mlp.experts.down_proj", down
    else:
        is_mixtral = model.model_type == "mixtral"
        block = "block_sparse_moe" if is_mixtral else "mlp"
        parts = ("w1", "w3", "w2") if is_mixtral else ("gate_proj", "up_proj", "down_proj")
        yield f"{block}.gate.weight", router
        for expert in range(model.experts):
            for part, stack in zip(parts, (gate, up, down), strict=True):
                yield f"{block}.experts.{expert}.{part}.weight", stack[expert]
    if "exp_probs_b.bias" in layer:
        yield "mlp.gate.e_score_correction_bias", layer["exp_probs_b.bias"]
    if model.router:
        for part in ("gate", "up", "down"):
            yield f"mlp.shared_experts.{part}_proj.weight", layer[f"ffn_{part}_shexp.weight"]
    elif model.shared_width:
        gate, up, down = (layer[f"ffn_{part}_shexp.weight"] for part in ("gate", "up", "down"))
        yield "shared_mlp.input_linear.weight", np.concatenate([gate, up])
        yield "shared_mlp.output_linear.weight", down


def _renamed(weights: Weights) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in weights.items():
        stem, _, suffix = name.rpartition(".")
        if stem in _NAMES:
            yield f"{_NAMES[stem]}.{suffix}", values


def checkpoint_tensors(model: Model, weights: Weights) -> Iterator[tuple[str, np.ndarray]]:
    yield from _renamed(weights)
    for index in range(model.layers + model.draft):
        prefix = f"blk.{index}."
        layer = {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}
        experts = _experts(model, layer) if "ffn_gate_inp.weight" in layer else ()
        for name, values in (*_renamed(layer), *experts):
            yield f"model.layers.{index}.{name}", values


def write_safetensors(path: Path, tensors: list[tuple[str, np.ndarray]]) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for name, values in tensors:
        dtype = _DTYPES[values.dtype.name]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [offset, offset + values.nbytes]}
        offset += values.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(values.tobytes() for _, values in tensors))


def settings_files(model: Model, further_keys: Mapping[str, object]) -> dict[str, object]:
    return {"config.json": {**_config(model), **further_keys}, **VOCABULARY.json_files()}


def write_json_files(folder: Path, files: Mapping[str, object]) -> None:
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def write_checkpoint(folder: Path, model: Model, weights: Weights) -> None:
    folder.mkdir(exist_ok=True)
    files = settings_files(model, {})
    tensors = list(checkpoint_tensors(model, weights))
    if model.shards == 1:
        write_safetensors(folder / "model.safetensors", tensors)
    else:
        # Dealt out in turn, so that even one expert's matrices lie in different files.
        names = [f"model-{shard + 1:05}-of-{model.shards:05}.safetensors" for shard in range(model.shards)]
        for shard, name in enumerate(names):
            write_safetensors(folder / name, tensors[shard :: model.shards])
        files["model.safetensors.index.json"] = {
            "metadata": {"total_size": sum(values.nbytes for _, values in tensors)},
            "weight_map": {name: names[i % model.shards] for i, (name, _) in enumerate(tensors)},
        }
    write_json_files(folder, files)
