#!/usr/bin/env python3
"""Remake tests/data/logits: what transformers and llama.cpp compute for the tiny models.

Each file holds a line of token ids, then for three positions a line with the position and every logit. It fails if
the two disagree on a float model, since the two containers would then not hold the same model. For the quantised
model, transformers is given the dequantised weights: the gap between the two is what rounding activations costs.
Needs torch, transformers, gguf, a C++ compiler and a build of llama.cpp that has zaya1.
"""

import argparse
import inspect
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.models.glm_moe_dsa.modeling_glm_moe_dsa import GlmMoeDsaIndexer

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.tiny import VOCABULARY  # noqa: E402
from modelgen.tiny_checkpoint import write_checkpoint  # noqa: E402
from modelgen.tiny_phi import SHORT_CONTEXT, WINDOW  # noqa: E402
from tiny_models import MODELS, QUANTIZED, write_models  # noqa: E402

POSITIONS = (2, 41, 79)  # the last lies beyond a page of 64 tokens
LONG_POSITIONS = (2, 79, 299)  # for the models with state: the last lies beyond two turns of a window's ring
STATEFUL = ("qwen35", "qwen35moe", "gptoss", "zaya", "zaya_wide")
TOLERANCE = 1e-4  # of the largest logit


def tokens_up_to(positions: tuple[int, ...]) -> list[int]:
    return [int(token) for token in np.random.default_rng(1).integers(0, len(VOCABULARY.tokens), positions[-1] + 1)]


def load_in_transformers(folder: Path) -> torch.nn.Module:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    draft_layer = f"model.layers.{model.config.num_hidden_layers}."
    report["unexpected_keys"] = [name for name in report["unexpected_keys"] if not name.startswith(draft_layer)]
    if any(report.values()):
        sys.exit(f"transformers did not load {folder.name} as it is: {report}")
    # transformers leaves the two norms inside latent attention at 1e-6, whatever the config says.
    for name, module in model.named_modules():
        if name.endswith("_a_layernorm"):
            module.variance_epsilon = model.config.rms_norm_eps
    # While loading, it also puts its initial -1 over ZAYA's stored bias for choosing no expert.
    for name, buffer in model.named_buffers():
        if name.endswith(".balancing_biases"):
            buffer.copy_(load_file(folder / "model.safetensors")[name])
    return model


def transformers_logits(folder: Path, positions: tuple[int, ...]) -> np.ndarray:
    tokens = torch.tensor([tokens_up_to(positions)])
    with torch.inference_mode():
        return np.asarray(load_in_transformers(folder)(tokens).logits[0, list(positions)])


def require_interleaved_indexer() -> None:
    if "apply_rotary_pos_emb_interleave" not in inspect.getsource(GlmMoeDsaIndexer):
        sys.exit("this transformers rotates GLM's indexer in halves, which was fixed in its pull request 46842")


def build_driver(program: Path, library: Path, includes: list[Path], source: str = "logits_llamacpp.cc") -> None:
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-Wno-deprecated-declarations", "-o", str(program)]
    command += [str(HERE / source), *(f"-I{folder}" for folder in includes)]
    libraries = ["-Wl,--no-as-needed", "-lllama", "-lggml", "-lggml-cpu", "-lggml-base"]
    subprocess.run([*command, f"-L{library}", f"-Wl,-rpath,{library.resolve()}", *libraries], check=True)


def llamacpp_logits(
    driver: Path, model: Path, positions: tuple[int, ...] = POSITIONS, context: int = 512
) -> np.ndarray:
    bounds = itertools.pairwise([0, *(position + 1 for position in positions)])
    lines = "".join(" ".join(map(str, tokens_up_to(positions)[begin:end])) + "\n" for begin, end in bounds)
    command = [str(driver), str(model), str(context)]
    run = subprocess.run(command, input=lines, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode != 0:
        sys.exit(f"llama.cpp failed on {model.name}:\n{run.stderr}")
    return np.loadtxt(run.stdout.splitlines())


def write_dequantized(source: Path, folder: Path) -> None:
    weights = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(source).tensors}
    write_checkpoint(folder, QUANTIZED, weights)


def unpack_mxfp4(folder: Path) -> None:
    """With transformers' own decoder, so that the model loads on any machine, and in float32."""
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    for stem in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
        blocks, scales = tensors.pop(f"{stem}_blocks"), tensors.pop(f"{stem}_scales")
        tensors[stem] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).contiguous()
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    del config["quantization_config"]
    (folder / "config.json").write_text(json.dumps(config))


def save(path: Path, logits: np.ndarray, positions: tuple[int, ...]) -> None:
    lines = [" ".join(map(str, tokens_up_to(positions)))]
    lines += [" ".join([str(at), *(f"{x:.6g}" for x in row)]) for at, row in zip(positions, logits, strict=True)]
    path.write_text("\n".join(lines) + "\n")


def gap(first: np.ndarray, second: np.ndarray) -> float:
    return float((np.abs(first - second).max(axis=1) / np.abs(first).max(axis=1)).max())


def remake_phi(models: Path, driver: Path, out: Path) -> None:
    """llama.cpp ignores Phi-3's window. It chooses LongRoPE's factors by its context, and transformers by the text."""
    for name, case, positions, context in [
        ("phi3", "phi3", LONG_POSITIONS, 512),
        ("phi4mini", "phi4mini", LONG_POSITIONS, 512),
        ("phi4mini", "phi4mini_short", POSITIONS, SHORT_CONTEXT),
    ]:
        reference = transformers_logits(models / name, positions)
        save(out / f"{case}.transformers.txt", reference, positions)
        shared = tuple(at for at in positions if name != "phi3" or at < WINDOW)
        logits = llamacpp_logits(driver, models / f"{name}.gguf", shared, context)
        if not gap(reference[: len(shared)], logits) <= TOLERANCE:
            sys.exit(f"{case}: the oracles differ by more than {TOLERANCE}")
        save(out / f"{case}.llamacpp.txt", logits, shared)


def remake(models: Path, driver: Path, out: Path) -> None:
    write_models(models)
    write_dequantized(models / "quantized.gguf", models / "quantized")
    unpack_mxfp4(models / "gptoss")
    for name in (*(model.name for model in (*MODELS, QUANTIZED)), *STATEFUL):
        positions = LONG_POSITIONS if name in STATEFUL else POSITIONS
        reference = transformers_logits(models / name, positions)
        save(out / f"{name}.transformers.txt", reference, positions)
        if not (models / f"{name}.gguf").exists():
            continue
        logits = llamacpp_logits(driver, models / f"{name}.gguf", positions)
        print(f"{name}: the oracles differ by {gap(reference, logits):.1e} of the largest logit")
        if name != QUANTIZED.name and not gap(reference, logits) <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")
        save(out / f"{name}.llamacpp.txt", logits, positions)
    remake_phi(models, driver, out)
    packed = llamacpp_logits(driver, models / "gptoss_mxfp4.gguf", LONG_POSITIONS)
    save(out / "gptoss_mxfp4.llamacpp.txt", packed, LONG_POSITIONS)
    split, whole = (llamacpp_logits(driver, models / name) for name in ("split-00001-of-00003.gguf", "qwen3moe.gguf"))
    if not np.array_equal(split, whole):
        sys.exit("llama.cpp reads another model from the split GGUF than from the whole one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="the folder that holds libllama")
    parser.add_argument("includes", type=Path, nargs="+", help="the folders that hold llama.h and ggml.h")
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data/logits")
    args = parser.parse_args()
    require_interleaved_indexer()
    torch.set_num_threads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        driver = Path(scratch) / "logits_llamacpp"
        build_driver(driver, args.library, args.includes)
        remake(Path(scratch) / "models", driver, args.out)


if __name__ == "__main__":
    main()
