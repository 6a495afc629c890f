"""Tiny Qwen3.5 models: a text-only or multimodal folder, and a GGUF."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from modelgen.tiny import Draw, Model, Weights, draw_floats, draws, generator
from modelgen.tiny_checkpoint import checkpoint_tensors, settings_files, write_json_files, write_safetensors
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single

KEY_HEADS, VALUE_HEADS, HEAD_SIZE, TAPS = 2, 6, 32, 4
KEY_WIDTH, VALUE_WIDTH = KEY_HEADS * HEAD_SIZE, VALUE_HEADS * HEAD_SIZE
CHANNELS = 2 * KEY_WIDTH + VALUE_WIDTH
SECTIONS = [3, 3, 2]
# As published. With any other, the oracles differ: llama.cpp also takes it for the lengths of queries and keys.
NORM_EPSILON = 1e-6

DENSE = Model(
    "qwen35",
    "qwen3_5_text",
    "qwen35",
    layers=4,
    head_size=64,
    qk_norm="head",
    tied=True,
    rope_base=1e5,
    rope_scaling={"partial_rotary_factor": 0.25, "mrope_section": SECTIONS, "mrope_interleaved": True},
    transformers_5=True,
)
ROUTED = replace(
    DENSE,
    name="qwen35moe",
    model_type="qwen3_5_moe_text",
    architecture="qwen35moe",
    tied=False,
    experts=8,
    experts_used=3,
    shared_width=128,
)

_CHECKPOINT_NAMES = {
    "attn_qkv.weight": "linear_attn.in_proj_qkv.weight",
    "attn_gate.weight": "linear_attn.in_proj_z.weight",
    "ssm_beta.weight": "linear_attn.in_proj_b.weight",
    "ssm_alpha.weight": "linear_attn.in_proj_a.weight",
    "ssm_conv1d.weight": "linear_attn.conv1d.weight",
    "ssm_dt.bias": "linear_attn.dt_bias",
    "ssm_a": "linear_attn.A_log",
    "ssm_norm.weight": "linear_attn.norm.weight",
    "ssm_out.weight": "linear_attn.out_proj.weight",
    "ffn_gate_inp_shexp.weight": "mlp.shared_expert_gate.weight",
    **{f"ffn_{part}_shexp.weight": f"mlp.shared_expert.{part}_proj.weight" for part in ("gate", "up", "down")},
}


def _recurrent(model: Model) -> list[bool]:
    """The dense model has the usual interval, and the other a list of its own."""
    return [True, False, True, True] if model.experts else [True, True, True, False]


def _delta_net(model: Model, prefix: str) -> Iterator[Draw]:
    for name, rows in [
        ("attn_qkv", CHANNELS),
        ("attn_gate", VALUE_WIDTH),
        ("ssm_beta", VALUE_HEADS),
        ("ssm_alpha", VALUE_HEADS),
    ]:
        yield Draw(f"{prefix}{name}.weight", (rows, model.width), model.width**-0.5)
    yield Draw(f"{prefix}ssm_conv1d.weight", (CHANNELS, TAPS), 0.6)
    yield Draw(f"{prefix}ssm_dt.bias", (VALUE_HEADS,), 0.5)
    yield Draw(f"{prefix}ssm_a", (VALUE_HEADS,), 1.5, -3.0)  # so that some heads remember hundreds of tokens
    yield Draw(f"{prefix}ssm_norm.weight", (HEAD_SIZE,), 0.25, 1.0)
    yield Draw(f"{prefix}ssm_out.weight", (model.width, VALUE_WIDTH), VALUE_WIDTH**-0.5)


def _draws(model: Model) -> Iterator[Draw]:
    recurrent = tuple(f"blk.{index}.attn_" for index, flag in enumerate(_recurrent(model)) if flag)
    for draw in draws(model):
        if draw.name.endswith(".attn_norm.weight") or not draw.name.startswith(recurrent):
            gated = draw.name.endswith(".attn_q.weight")
            yield replace(draw, shape=(2 * draw.shape[0], model.width)) if gated else draw
    for index, flag in enumerate(_recurrent(model)):
        if flag:
            yield from _delta_net(model, f"blk.{index}.")
        if model.experts:
            yield Draw(f"blk.{index}.ffn_gate_inp_shexp.weight", (1, model.width), model.width**-0.5)


def _config(model: Model) -> dict[str, object]:
    config: dict[str, object] = {
        "rms_norm_eps": NORM_EPSILON,
        "linear_num_key_heads": KEY_HEADS,
        "linear_num_value_heads": VALUE_HEADS,
        "linear_key_head_dim": HEAD_SIZE,
        "linear_value_head_dim": HEAD_SIZE,
        "linear_conv_kernel_dim": TAPS,
    }
    if model.experts:
        config |= {
            "layer_types": ["linear_attention" if flag else "full_attention" for flag in _recurrent(model)],
            "num_experts": model.experts,
            "num_experts_per_tok": model.experts_used,
            "moe_intermediate_size": model.expert_width,
            "shared_expert_intermediate_size": model.shared_width,
        }
    return config


def _write_folder(folder: Path, model: Model, weights: Weights) -> None:
    tensors = {
        name: values - 1 if name.endswith("norm.weight") else values
        for name, values in checkpoint_tensors(replace(model, shared_width=0), weights)
    }
    for name, values in weights.items():
        if name.startswith("blk.") and (parts := name.split(".", 2))[2] in _CHECKPOINT_NAMES:
            shaped = values[:, None] if "conv1d" in name else values
            tensors[f"model.layers.{parts[1]}.{_CHECKPOINT_NAMES[parts[2]]}"] = shaped
    files = settings_files(replace(model, experts=0, shared_width=0), _config(model))
    if model.experts:  # as the published folders are, with a vision model and a draft layer beside the text model
        files["config.json"] = {
            "model_type": "qwen3_5_moe",
            "text_config": files["config.json"],
            "vision_config": {"depth": 1, "hidden_size": 32},
            "tie_word_embeddings": False,
        }
        tensors = {name.replace("model.", "model.language_model."): values for name, values in tensors.items()}
        tensors["model.visual.patch_embed.proj.weight"] = np.ones((32, 3, 2, 4, 4), "<f4")
        tensors["mtp.fc.weight"] = np.ones((model.width, 2 * model.width), "<f4")
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", list(tensors.items()))
    write_json_files(folder, files)


def _in_turn(values: np.ndarray) -> np.ndarray:
    """Reorders rows that belong to value heads, so that those take the key heads in turn."""
    return values.reshape(KEY_HEADS, VALUE_HEADS // KEY_HEADS, -1).swapaxes(0, 1).reshape(values.shape)


def _converted(name: str, values: np.ndarray) -> np.ndarray:
    match name.split(".", 2)[-1].removesuffix(".weight"):
        case "attn_qkv" | "ssm_conv1d":
            return np.concatenate([values[: 2 * KEY_WIDTH], _in_turn(values[2 * KEY_WIDTH :])])
        case "attn_gate" | "ssm_beta" | "ssm_alpha" | "ssm_dt.bias":
            return _in_turn(values)
        case "ssm_a":
            return _in_turn(-np.exp(values))
        case "ssm_out":
            return np.ascontiguousarray(_in_turn(values.T).T)
        case "ffn_gate_inp_shexp":
            return values.reshape(-1)
    return values


def _write_gguf(path: Path, model: Model, weights: Weights) -> None:
    weights = {name.replace("ffn_norm", "post_attention_norm"): _converted(name, v) for name, v in weights.items()}
    keys: dict[str, object] = {
        "attention.layer_norm_rms_epsilon": NORM_EPSILON,
        "ssm.state_size": HEAD_SIZE,
        "ssm.group_count": KEY_HEADS,
        "ssm.time_step_rank": VALUE_HEADS,
        "ssm.inner_size": VALUE_WIDTH,
        "ssm.conv_kernel": TAPS,
        "rope.dimension_count": model.head_size // 4,
        "rope.dimension_sections": [*SECTIONS, 0],
    }
    if model.experts:
        keys |= {"attention.recurrent_layers": _recurrent(model), "expert_feed_forward_length": model.expert_width}
    else:  # one layer with the joined projections of newer files
        for joined, *parts in [("attn_qkv_gate", "attn_qkv", "attn_gate"), ("ssm_beta_alpha", "ssm_beta", "ssm_alpha")]:
            weights[f"blk.1.{joined}.weight"] = np.concatenate([weights.pop(f"blk.1.{part}.weight") for part in parts])
    write_single(path, gguf_keys(replace(model, gguf_keys=keys)), float_tensors(model, weights))


def write_qwen35(out: Path) -> None:
    for model in (DENSE, ROUTED):
        rng = generator(model)
        weights = {draw.name: draw_floats(draw, rng) for draw in _draws(model)}
        _write_folder(out / model.name, model, weights)
        _write_gguf(out / f"{model.name}.gguf", model, weights)
