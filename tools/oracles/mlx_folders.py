#!/usr/bin/env python3
"""Check the tiny MLX folders against mlx-lm, and remake what MLX says of them. Needs mlx and mlx-lm.

It fails unless mlx-lm's own conversion of each checkpoint gives exactly the tensors of its MLX folder. It writes
tests/data/logits/*.mlx.txt, from mlx-lm in float32 on the quantised folders with each product's input rounded as
Plimsoll rounds it, and tests/data/formats/mlx, in which matrices that MLX has quantised lie beside its own
dequantising of them.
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
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import MODEL_REMAPPING, load_model

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.tiny import Weights  # noqa: E402
from modelgen.tiny_mlx import QUANTIZED, RENAMED, read_checkpoint  # noqa: E402
from rounding import Rounder  # noqa: E402
from tiny_models import write_models  # noqa: E402

POSITIONS = (2, 41, 79)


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


def round_inputs_of(product: str, rounder: Rounder) -> None:
    exact = getattr(mx, product)
    setattr(mx, product, lambda inputs, *rest, **options: exact(mx.array(rounder(np.array(inputs))), *rest, **options))


def expand_values_last(attention: Any, rounder: Rounder) -> None:
    """Plimsoll averages the latent rows, and rounds each head's average before it expands that. Fed one token at a
    time, mlx-lm does so too for DeepSeek-V3, but not for V2."""
    stored, output, heads = attention.kv_b_proj, attention.o_proj, attention.num_heads
    matrix = mx.dequantize(stored.weight, stored.scales, stored.biases, group_size=stored.group_size, bits=stored.bits)
    keys, values = mx.split(matrix.reshape(heads, -1, matrix.shape[-1]), [attention.qk_nope_head_dim], axis=1)

    def keys_and_latents(latent: Any) -> Any:
        return mx.concatenate([keys @ latent.reshape(-1), mx.tile(latent.reshape(1, -1), (heads, 1))], axis=-1)

    def output_of(averages: Any) -> Any:
        rounded = mx.array(rounder(np.array(averages).reshape(heads, -1)))
        return output((values @ rounded[..., None]).reshape(1, 1, -1))

    attention.kv_b_proj, attention.o_proj = keys_and_latents, output_of


def write_logits(folder: Path, path: Path, rounder: Rounder) -> None:
    config = completed(json.loads((folder / "config.json").read_text()))
    model, _ = load_model(folder, model_config=config)
    model.set_dtype(mx.float32)
    # As transformers does, it leaves the two norms inside latent attention at 1e-6, whatever the config says.
    for name, module in model.named_modules():
        if name.endswith("_a_layernorm"):
            module.eps = config["rms_norm_eps"]
    if config["model_type"] == "deepseek_v2":
        for layer in model.layers:
            expand_values_last(layer.self_attn, rounder)

    def feed(token: int, cache: Any) -> np.ndarray:
        return np.array(model(mx.array([[token]]), cache=cache)[0, 0])

    rounder.write_logits(path, feed, make_prompt_cache(model), POSITIONS)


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
        rounder = Rounder(tries=8)
        round_inputs_of("quantized_matmul", rounder)
        round_inputs_of("gather_qmm", rounder)
        for name in QUANTIZED:
            write_logits(models / f"{name}_mlx_quantized", out / f"logits/{name}.mlx.txt", rounder)


if __name__ == "__main__":
    main()
