#!/usr/bin/env python3
"""Check the tiny MLX folders against mlx-lm, and remake what MLX says of them. Needs mlx and mlx-lm.

It fails unless mlx-lm's own conversion of each checkpoint gives exactly the tensors of its MLX folder. It writes
tests/data/logits/*.mlx.txt, from mlx-lm in float32 on the quantised folders, and tests/data/formats/mlx, in which
matrices that MLX has quantised lie beside its own dequantising of them.
"""

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np  # first, so that the environment's C++ library is loaded, and not the system's older one

# isort: split
import mlx.core as mx
from mlx_lm.utils import MODEL_REMAPPING, load_model

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.tiny import VOCABULARY, Weights  # noqa: E402
from modelgen.tiny_mlx import QUANTIZED, RENAMED, read_checkpoint  # noqa: E402
from tiny_models import write_models  # noqa: E402

POSITIONS = (2, 41, 79)
LATENT = ("deepseek2lite", "deepseek3")  # mlx-lm multiplies other matrices in their attention, so no rounding is alike


def completed(config: dict[str, Any]) -> dict[str, Any]:
    """With the settings that transformers has defaults for, and mlx-lm has not."""
    if "text_config" in config:
        return config | {"text_config": completed(config["text_config"])}
    rope = config.get("rope_parameters") or {"rope_theta": config["rope_theta"], "rope_type": "default"}
    defaults = {
        "head_dim": config["hidden_size"] // config["num_attention_heads"],
        "rope_theta": rope["rope_theta"],
        "rope_parameters": rope,
        "rope_scaling": None,
        "attention_bias": False,
        "mlp_bias": False,
        "decoder_sparse_step": 1,
        "moe_layer_freq": 1,
        "topk_method": "noaux_tc",
        "scoring_func": "sigmoid",
    }
    if config["model_type"] == "gpt_oss":  # mlx-lm's default drops an odd last layer
        kinds = ("sliding_attention", "full_attention")
        defaults["layer_types"] = [kinds[layer % 2] for layer in range(config["num_hidden_layers"])]
    return defaults | config | {"model_type": config["model_type"].removesuffix("_text")}


def unfused(tensors: Weights) -> Weights:
    """Experts one by one, as every family but Qwen3.5 is published, and as mlx-lm expects them."""
    plain = {name: values for name, values in tensors.items() if not name.endswith("_proj")}
    for name in tensors.keys() - plain.keys():
        stem, _, fused = name.rpartition(".")
        parts = fused.split("_")[:-1]
        for expert, matrix in enumerate(tensors[name]):
            for part, rows in zip(parts, np.split(matrix, len(parts)), strict=True):
                plain[f"{stem}.{expert}.{part}_proj.weight"] = rows
    return plain


def check_layout(models: Path, name: str) -> None:
    config, original = read_checkpoint(models / name)
    config, original = completed(config), original if name == "qwen35moe" else unfused(original)
    family = importlib.import_module(f"mlx_lm.models.{MODEL_REMAPPING.get(config['model_type'], config['model_type'])}")
    theirs = family.Model(family.ModelArgs.from_dict(config)).sanitize({k: mx.array(v) for k, v in original.items()})
    ours = {k: v for shard in (models / f"{name}_mlx").glob("*.safetensors") for k, v in mx.load(str(shard)).items()}
    if wrong := theirs.keys() ^ ours.keys() or [key for key in ours if not mx.array_equal(ours[key], theirs[key])]:
        sys.exit(f"mlx-lm converts {name} differently: {sorted(wrong)}")


def round_inputs_of(product: str) -> None:
    """To int8 in blocks of 32, as Plimsoll does for quantised weights. In these narrow models that moves a logit by up
    to 5% of the largest, which would hide a real fault."""
    exact = getattr(mx, product)

    def rounded(inputs: Any, *rest: Any, **options: Any) -> Any:
        blocks = inputs.reshape(*inputs.shape[:-1], -1, 32)
        step = mx.maximum(mx.abs(blocks).max(-1, keepdims=True), 1e-30) / 127
        return exact((mx.round(blocks / step) * step).reshape(inputs.shape), *rest, **options)

    setattr(mx, product, rounded)


def write_logits(folder: Path, path: Path) -> None:
    model, _ = load_model(folder, model_config=completed(json.loads((folder / "config.json").read_text())))
    model.set_dtype(mx.float32)
    tokens = np.random.default_rng(1).integers(0, len(VOCABULARY.tokens), POSITIONS[-1] + 1).tolist()
    logits = np.array(model(mx.array([tokens]))[0])
    lines = [" ".join(map(str, tokens)), *(" ".join([str(at), *(f"{x:.4g}" for x in logits[at])]) for at in POSITIONS)]
    path.write_text("\n".join(lines) + "\n")


def write_matrices(folder: Path) -> None:
    forms = [(4, 32, mx.float16), (4, 64, mx.bfloat16), (4, 128, mx.float32)]
    forms += [(8, 32, mx.bfloat16), (8, 64, mx.float32), (8, 128, mx.float16), (4, 32, None)]
    tensors: dict[str, Any] = {}
    for index, (bits, group, dtype) in enumerate(forms):
        how = {"group_size": group, "bits": bits, "mode": "affine" if dtype else "mxfp4"}
        values = mx.array(np.random.default_rng(index).standard_normal((2, 256), np.float32))
        parts = mx.quantize(values.astype(dtype or mx.float32), **how)
        tensors |= {f"{index}.{name}": part for name, part in zip(("weight", "scales", "biases"), parts, strict=False)}
        # MLX would round the values to the type of their scales.
        widened = [part.astype(mx.float32) if dtype else part for part in parts[1:]]
        tensors[f"{index}.values"] = mx.dequantize(parts[0], *widened, **how, dtype=mx.float32)
    folder.mkdir(exist_ok=True)
    mx.save_safetensors(str(folder / "model.safetensors"), tensors)
    (folder / "config.json").write_text(json.dumps({"quantization": {"group_size": 64, "bits": 4}}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data")
    out = parser.parse_args().out
    write_matrices(out / "formats/mlx")
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch)
        write_models(models)
        for name in RENAMED:
            check_layout(models, name)
        for name in LATENT:
            write_logits(models / f"{name}_mlx_quantized", out / f"logits/{name}.mlx.txt")
        round_inputs_of("quantized_matmul")
        round_inputs_of("gather_qmm")
        for name in QUANTIZED.keys() - LATENT:
            write_logits(models / f"{name}_mlx_quantized", out / f"logits/{name}.mlx.txt")


if __name__ == "__main__":
    main()
