"""One tiny gpt-oss: a folder in MXFP4 as published, a GGUF in MXFP4, and a GGUF with the experts decoded to floats."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modelgen.gguf_file import Kind
from modelgen.tiny import Draw, Model, Weights, draw_floats, draws, generator
from modelgen.tiny_checkpoint import checkpoint_tensors, settings_files, write_json_files, write_safetensors
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single

MXFP4 = Kind("MXFP4", 39, 32, 17)
WINDOW = 37
GPT_OSS = Model(
    "gptoss",
    "gpt_oss",
    "gpt-oss",
    layers=3,
    head_size=32,
    experts=8,
    experts_used=3,
    biases=("q", "k", "v", "output"),
    rope_base=1.5e5,
    # llama.cpp always truncates the ramp.
    rope_scaling={"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512, "truncate": True},
    config={"sliding_window": WINDOW, "swiglu_limit": 7.0, "quantization_config": {"quant_method": "mxfp4"}},
    gguf_keys={
        "attention.sliding_window": WINDOW,
        "expert_feed_forward_length": 96,
        "rope.scaling.yarn_truncate": True,
    },
)


@dataclass(frozen=True)
class Packed:
    codes: np.ndarray  # [experts][rows][blocks][32]
    exponents: np.ndarray  # [experts][rows][blocks]

    def decoded(self) -> np.ndarray:
        magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[self.codes & 7]
        values = np.where(self.codes & 8, -magnitudes, magnitudes) * 2.0 ** (self.exponents[..., None] - 127.0)
        return np.asarray(values.reshape(*self.codes.shape[:2], -1), "<f4")

    def in_gguf(self) -> np.ndarray:
        return np.concatenate([self.exponents[..., None], self.codes[..., :16] | self.codes[..., 16:] << 4], axis=-1)

    def in_checkpoint(self) -> np.ndarray:
        return np.asarray(self.codes[..., ::2] | self.codes[..., 1::2] << 4)


def _draw() -> tuple[Weights, dict[str, Packed]]:
    model, rng = GPT_OSS, generator(GPT_OSS)
    floats, packed = {}, {}
    for draw in draws(model):
        if "_exps" not in draw.name:
            floats[draw.name] = draw_floats(draw, rng)
            continue
        # Gate and up are large enough to meet their limit now and then.
        blocks, exponent = (*draw.shape[:2], draw.shape[2] // 32), 118 if "down" in draw.name else 123
        codes = rng.integers(0, 16, (*blocks, 32), np.uint8)
        packed[draw.name] = Packed(codes, rng.integers(exponent, exponent + 3, blocks, np.uint8))
        floats[draw.name.replace("weight", "bias")] = draw_floats(Draw("", draw.shape[:2], 0.5), rng)
    for layer in range(model.layers):
        floats[f"blk.{layer}.attn_sinks.weight"] = draw_floats(Draw("", (model.heads,), 2.0, 3.0), rng)
        floats[f"blk.{layer}.ffn_gate_inp.bias"] = draw_floats(Draw("", (model.experts,), 0.5), rng)
    return floats, packed


def _by_turns(gate: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.stack([gate, up], axis=2).reshape(gate.shape[0], -1, *gate.shape[2:])


def _write_folder(folder: Path, floats: Weights, packed: dict[str, Packed]) -> None:
    tensors = list(checkpoint_tensors(GPT_OSS, {name: v for name, v in floats.items() if "ffn_gate_inp" not in name}))
    for layer in range(GPT_OSS.layers):
        prefix, parts = f"blk.{layer}.", ("gate", "up", "down")
        own = {
            "self_attn.sinks": floats[f"{prefix}attn_sinks.weight"],
            "mlp.router.weight": floats[f"{prefix}ffn_gate_inp.weight"],
            "mlp.router.bias": floats[f"{prefix}ffn_gate_inp.bias"],
        }
        matrices = [packed[f"{prefix}ffn_{part}_exps.weight"] for part in parts]
        for suffix, (gate, up, down) in {
            "blocks": [matrix.in_checkpoint() for matrix in matrices],
            "scales": [matrix.exponents for matrix in matrices],
            "bias": [floats[f"{prefix}ffn_{part}_exps.bias"] for part in parts],
        }.items():
            own |= {f"mlp.experts.gate_up_proj_{suffix}": _by_turns(gate, up), f"mlp.experts.down_proj_{suffix}": down}
        tensors += [(f"model.layers.{layer}.{name}", values) for name, values in own.items()]
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", tensors)
    write_json_files(folder, settings_files(GPT_OSS, {}))


def write_gpt_oss(out: Path) -> None:
    floats, packed = _draw()
    _write_folder(out / "gptoss", floats, packed)
    keys = gguf_keys(GPT_OSS)
    common = float_tensors(GPT_OSS, {name.replace("ffn_norm", "post_attention_norm"): v for name, v in floats.items()})
    decoded = float_tensors(GPT_OSS, {name: matrix.decoded() for name, matrix in packed.items()})
    write_single(out / "gptoss.gguf", keys, common + decoded)
    blocks = [(replace(header, kind=MXFP4), packed[header.name].in_gguf()) for header, _ in decoded]
    write_single(out / "gptoss_mxfp4.gguf", keys, common + blocks)
