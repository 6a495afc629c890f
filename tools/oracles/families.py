#!/usr/bin/env python3
"""Remake tests/data/layouts, and the logits of the tiny models that are drawn from it.

transformers builds and saves each model of family_configs.py, and llama.cpp's converter makes the GGUF. It fails unless
the two agree on that model. Needs what logits.py needs, and llama.cpp's source.
"""

import argparse
import copy
import importlib
import json
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from family_configs import FAMILIES, Family  # noqa: E402
from modelgen.recorded import LAYOUTS, write_file, write_folder, write_recorded  # noqa: E402
from modelgen.tiny import Weights  # noqa: E402

POSITIONS = (2, 79, 299)
TOLERANCE = 1e-4
OF_IMAGES = ("model.visual.", "model.vision_")
# By the end of a name. Some heads are to remember hundreds of tokens.
RANGES = {
    "A_log": (-5.0, 0.0),
    "dt_bias": (-1.0, 1.0),
    "conv1d.weight": (-1.0, 1.0),
    "e_score_correction_bias": (-0.2, 0.2),
    "embed_tokens.weight": (-1.7, 1.7),
    "ngram_embedding.weight": (-1.7, 1.7),
    "norm.scale": (0.3, 1.5),
    "relative_position_bias.proj": (-0.5, 0.5),
    "_input.query": (-2.0, 2.0),
}


def far_from_neutral(model: Any) -> None:
    torch.manual_seed(1)
    for name, values in model.state_dict().items():
        if name.endswith("tid2eid"):
            values.copy_(torch.rand(len(values), model.config.n_routed_experts).argsort()[:, : values.shape[1]])
        if not values.is_floating_point():
            continue
        if ranges := [bounds for end, bounds in RANGES.items() if name.endswith(end)]:
            values.uniform_(*ranges[0])
        elif values.dim() == 1:
            values += torch.empty_like(values).uniform_(-0.5, 0.5)
        else:
            values.uniform_(-2, 2).mul_(values.shape[-1] ** -0.5)


def save_with_transformers(family: Family, folder: Path) -> tuple[dict[str, Any], Weights]:
    config = transformers.AutoConfig.for_model(**copy.deepcopy(family.config))
    model = getattr(transformers, family.config["architectures"][0])(config)
    far_from_neutral(model)
    model.save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    tensors = {name: np.array(saved[name]) for name in sorted(saved) if not name.startswith(OF_IMAGES)}
    for saved_as, published_as in family.renames:
        tensors = {name.replace(saved_as, published_as): values for name, values in tensors.items()}
    return family.config if family.as_published else json.loads((folder / "config.json").read_text()), tensors


def transformers_logits(family: Family, folder: Path, tokens: list[int]) -> np.ndarray:
    model, report = getattr(transformers, family.config["architectures"][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    report["missing_keys"] = [name for name in report["missing_keys"] if not name.startswith(OF_IMAGES)]
    if any(report.values()):
        sys.exit(f"transformers did not load {folder.name} as it is: {report}")
    with torch.inference_mode():
        return np.asarray(model(torch.tensor([tokens])).logits[0, list(POSITIONS)])


def stack_float_experts(converter: Any, layer: int, part: str, kind: Any) -> list[str]:
    """DeepSeek V4's converter takes experts only in MXFP4."""
    names = [f"layers.{layer}.ffn.experts.{i}.{part}.weight" for i in range(converter.hparams["n_routed_experts"])]
    stack = np.stack([converter.model_tensors[name]().numpy() for name in names])
    converter.gguf_writer.add_tensor(converter.format_tensor_name(kind, layer), stack)
    return names


def convert(family: Family, folder: Path, with_draft: bool = False) -> tuple[dict[str, Any], Weights]:
    gguf, conversion = (importlib.import_module(name) for name in ("gguf", "conversion"))
    converter = conversion.get_model_class(family.converter or family.config["architectures"][0])
    converter.set_vocab = lambda _: None  # the tiny vocabulary is no family's
    converter.no_mtp = not with_draft
    converter._write_mxfp4_expert_tensor = stack_float_experts
    path = folder.with_suffix(".converted")
    # Given the folder alone, it takes transformers' new name for indexed layers, and leaves their indexer out.
    converter(folder, gguf.LlamaFileType.ALL_F32, path, eager=True, hparams=copy.deepcopy(family.config)).write()
    file = gguf.GGUFReader(path)
    architecture = file.fields["general.architecture"].contents()
    keys = {"general.architecture": architecture}
    for key, field in file.fields.items():
        if key.startswith(architecture):
            value = field.contents()
            keys[key] = value if isinstance(value, str) else [field.parts[field.data[0]].dtype.name, value]
    return keys, {tensor.name: np.array(tensor.data) for tensor in file.tensors}


def describe(tensors: Weights) -> dict[str, list[Any]]:
    return {
        name: [values.shape, float(f"{values.min():.2g}"), float(f"{values.max():.2g}")]
        if values.dtype.kind == "f"
        else [values.dtype.name, values.tolist()]
        for name, values in tensors.items()
    }


def write_layout(path: Path, sections: Mapping[str, Mapping[str, Any]]) -> None:
    """An entry to a line."""
    texts = [
        f'"{section}": {{\n' + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in entries.items()) + "\n}"
        for section, entries in sections.items()
    ]
    path.write_text("{" + ",\n".join(texts) + "}\n")


def remake(family: Family, scratch: Path, out: Path) -> None:
    logits = importlib.import_module("logits")
    tokens, folder, file = logits.tokens_up_to(POSITIONS), scratch / family.name, scratch / f"{family.name}.gguf"
    config, tensors = save_with_transformers(family, scratch / f"{family.name}_saved")
    sections: dict[str, Mapping[str, Any]] = {"config": config, "tensors": describe(tensors)}
    if family.as_published:
        write_folder(folder, config, tensors)
        keys, converted = convert(family, folder)
        sections |= {"gguf_keys": keys, "gguf_tensors": describe(converted)}
        write_file(file, keys, converted)
        gap = logits.gap(
            transformers_logits(family, folder, tokens), logits.llamacpp_logits(scratch / "driver", file, POSITIONS)
        )
        print(f"{family.name}: the oracles differ by {gap:.1e} of the largest logit")
        if not gap <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")
    write_layout(LAYOUTS / f"{family.name}.json", sections)
    write_recorded(scratch, LAYOUTS / f"{family.name}.json")
    logits.save(out / f"{family.name}.transformers.txt", transformers_logits(family, folder, tokens), POSITIONS)
    if family.as_published:
        found = logits.llamacpp_logits(scratch / "driver", file, POSITIONS)
        logits.save(out / f"{family.name}.llamacpp.txt", found, POSITIONS)
    if (packed := scratch / f"{family.name}_nvfp4.gguf").exists():
        logits.save(
            out / f"{packed.stem}.llamacpp.txt",
            logits.llamacpp_logits(scratch / "driver", packed, POSITIONS),
            POSITIONS,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="the folder that holds convert_hf_to_gguf.py")
    parser.add_argument("library", type=Path, help="the folder that holds libllama")
    parser.add_argument("includes", type=Path, nargs="+", help="the folders that hold llama.h and ggml.h")
    parser.add_argument("--only", nargs="+", choices=[family.name for family in FAMILIES])
    args = parser.parse_args()
    # The converter needs its own gguf package, so whatever imports one is imported after this.
    sys.path[:0] = [str(args.source / "gguf-py"), str(args.source)]
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    LAYOUTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        importlib.import_module("logits").build_driver(Path(scratch) / "driver", args.library, args.includes)
        for family in FAMILIES:
            if not args.only or family.name in args.only:
                remake(family, Path(scratch), LAYOUTS.parent / "logits")


if __name__ == "__main__":
    main()
