"""Tiny ZAYA1 folders, and the GGUF that llama.cpp's converter makes of the one that it takes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from modelgen.tiny import VOCABULARY, Draw, Model, Weights, draw_floats, generator
from modelgen.tiny_checkpoint import settings_files, write_json_files, write_safetensors
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single

ROUTER_WIDTH = 32
ZAYA = Model("zaya", "zaya", None, layers=3, head_size=32, experts=5, experts_used=1, tied=True, transformers_5=True)
# Longer convolutions than the published model's, more heads, and a delayed half that ends inside a head.
ZAYA_WIDE = replace(ZAYA, name="zaya_wide", layers=2, heads=15, kv_heads=3)
_TAPS = {ZAYA.name: (2, 2), ZAYA_WIDE.name: (4, 3)}
_ROPE_BASE = 3e4
_GGUF_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "input_hidden_states_scale": "res_scale_in.weight",
    "input_hidden_states_bias": "res_scale_in.bias",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.qkv_proj.q_proj": "attn_q",
    "self_attn.qkv_proj.k_proj": "attn_k",
    "self_attn.qkv_proj.conv_qk_depthwise": "ssm_conv1d",
    "self_attn.qkv_proj.conv_qk_grouped": "cca_conv_grp",
    "self_attn.qk_norm.temp": "cca_temp.weight",
    "self_attn.o_proj": "attn_output",
    "mlp.gate.down_proj": "ffn_gate_inp",
    "mlp.gate.router_states_scale": "ffn_router_eda.weight",
    "mlp.gate.router_mlp.norm": "ffn_router_norm",
    "mlp.gate.router_mlp.fc1": "ffn_router_fc1",
    "mlp.gate.router_mlp.fc2": "ffn_router_fc2",
    "mlp.gate.router_mlp.out_proj": "ffn_router_out",
    "mlp.gate.balancing_biases": "exp_probs_b.bias",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "mlp.experts.down_proj": "ffn_down_exps.weight",
}


def _linear(name: str, rows: int, columns: int, gain: float = 1.0, biased: bool = False) -> Iterator[Draw]:
    yield Draw(f"{name}.weight", (rows, columns), gain * columns**-0.5)
    if biased:
        yield Draw(f"{name}.bias", (rows,), 0.3)


def _rescaling(stem: str, width: int) -> Iterator[Draw]:
    yield Draw(f"{stem}_scale", (width,), 0.2, 1.0)
    yield Draw(f"{stem}_bias", (width,), 0.1)


def _attention(model: Model) -> Iterator[Draw]:
    query, key = model.heads * model.head_size, model.kv_heads * model.head_size
    for name, rows in [("q_proj", query), ("k_proj", key), ("v_proj_current", key // 2), ("v_proj_delayed", key // 2)]:
        yield from _linear(f"qkv_proj.{name}", rows, model.width)
    for name, inputs, taps in zip(("depthwise", "grouped"), (1, model.head_size), _TAPS[model.name], strict=True):
        yield Draw(f"qkv_proj.conv_qk_{name}.weight", (query + key, inputs, taps), (inputs * taps) ** -0.5)
        yield Draw(f"qkv_proj.conv_qk_{name}.bias", (query + key,), 0.3)
    yield Draw("qk_norm.temp", (model.kv_heads,), 0.3, 1.7)
    yield from _linear("o_proj", model.width, query)


def _router(model: Model, layer: int) -> Iterator[Draw]:
    yield from _linear("down_proj", ROUTER_WIDTH, model.width, biased=True)
    if layer > 0:
        yield Draw("router_states_scale", (ROUTER_WIDTH,), 0.3, 0.7)
    yield Draw("router_mlp.norm.weight", (ROUTER_WIDTH,), 0.25, 1.0)
    for name in ("fc1", "fc2"):
        yield from _linear(f"router_mlp.{name}", ROUTER_WIDTH, ROUTER_WIDTH, 1.5, biased=True)
    yield from _linear("router_mlp.out_proj", model.experts + 1, ROUTER_WIDTH, 1.5)
    yield Draw("balancing_biases", (model.experts + 1,), 0.1)  # so "no expert" is as likely as any


def _within(prefix: str, draws: Iterator[Draw]) -> Iterator[Draw]:
    return (replace(draw, name=prefix + draw.name) for draw in draws)


def _layer(model: Model, layer: int) -> Iterator[Draw]:
    for name in ("input_layernorm", "post_attention_layernorm"):
        yield Draw(f"{name}.weight", (model.width,), 0.25, 1.0)
    for block in ("attention", "mlp"):
        for side in ("hidden_states", "residual"):
            yield from _rescaling(f"post_{block}_residual_scale.{side}", model.width)
    yield from _within("self_attn.", _attention(model))
    yield from _within("mlp.gate.", _router(model, layer))
    yield Draw("mlp.experts.gate_up_proj", (model.experts, 2 * model.expert_width, model.width), model.width**-0.5)
    yield Draw("mlp.experts.down_proj", (model.experts, model.width, model.expert_width), 2 * model.expert_width**-0.5)


def _draws(model: Model) -> Iterator[Draw]:
    yield Draw("embed_tokens.weight", (len(VOCABULARY.tokens), model.width), 0.25)
    yield Draw("norm.weight", (model.width,), 0.25, 1.0)
    yield from _rescaling("input_hidden_states", model.width)
    for layer in range(model.layers):
        yield from _within(f"layers.{layer}.", _layer(model, layer))


def _renamed(weights: Weights, prefix: str) -> Weights:
    """Those below `prefix` that keep their values."""
    return {
        new + name.removeprefix(prefix + old): values
        for name, values in weights.items()
        for old, new in _GGUF_NAMES.items()
        if name.startswith(prefix + old)
    }


def _gguf_layer(model: Model, weights: Weights, prefix: str) -> Weights:
    layer = _renamed(weights, prefix)
    halves = [weights[f"{prefix}self_attn.qkv_proj.v_proj_{half}.weight"] for half in ("current", "delayed")]
    layer["attn_v.weight"] = np.concatenate(halves)
    layer["ssm_conv1d.weight"] = layer["ssm_conv1d.weight"].squeeze(1)
    by_head = layer["cca_conv_grp.weight"].reshape(-1, model.head_size, model.head_size, 2)
    layer["cca_conv_grp.weight"] = np.ascontiguousarray(np.moveaxis(by_head, -1, 0))
    for block, name in (("attention", "attn"), ("mlp", "ffn")):
        output, stream = (f"{prefix}post_{block}_residual_scale.{side}" for side in ("hidden_states", "residual"))
        biases = [weights[f"{side}_bias"] * weights[f"{side}_scale"] for side in (output, stream)]
        layer[f"{name}_res_scale_hs.weight"] = weights[f"{output}_scale"]
        layer[f"{name}_resid_scale.weight"] = weights[f"{stream}_scale"]
        layer[f"{name}_resid_scale.bias"] = biases[0] + biases[1]
    return layer


def _write_gguf(path: Path, model: Model, weights: Weights) -> None:
    tensors = _renamed(weights, "model.")
    for index in range(model.layers):
        layer = _gguf_layer(model, weights, f"model.layers.{index}.")
        tensors |= {f"blk.{index}.{name}": values for name, values in layer.items()}
    keys = {
        "feed_forward_length": model.dense_width,
        "expert_feed_forward_length": model.expert_width,
        "rope.dimension_count": model.head_size // 2,
        "router_hidden_size": ROUTER_WIDTH,
        "ssm.conv_kernel": 2,
    }
    model = replace(model, architecture="zaya1", rope_base=_ROPE_BASE, gguf_keys=keys)
    write_single(path, gguf_keys(model), float_tensors(model, tensors))


def write_zaya(out: Path) -> None:
    for model in (ZAYA, ZAYA_WIDE):
        folder, rng = out / model.name, generator(model)
        rotation = {"rope_type": "default", "partial_rotary_factor": 0.5}
        config = {
            "num_experts": model.experts,
            "num_experts_per_tok": 1,
            "moe_intermediate_size": model.expert_width,
            "router_hidden_size": ROUTER_WIDTH,
            "cca_time0": _TAPS[model.name][0],
            "cca_time1": _TAPS[model.name][1],
            "layer_types": ["hybrid"] * model.layers,
            "rope_parameters": {
                "hybrid": {**rotation, "rope_theta": _ROPE_BASE},
                "hybrid_sliding": {**rotation, "rope_theta": 1e3},
                "rope_type": "default",
            },
        }
        folder.mkdir(exist_ok=True)
        tensors = [(f"model.{draw.name}", draw_floats(draw, rng)) for draw in _draws(model)]
        write_safetensors(folder / "model.safetensors", tensors)
        write_json_files(folder, settings_files(replace(model, experts=0), config))
        if model is ZAYA:
            _write_gguf(out / "zaya.gguf", model, dict(tensors))
