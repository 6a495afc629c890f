#!/usr/bin/env python3
"""Remake the Gemma files of tests/data/logits, and check that the tiny models are what the real tools make.

transformers must load each folder as it is, and save the text-only ones with the same names and settings. llama.cpp's
converter must make each GGUF's keys and tensors from the folder. Needs what logits.py needs, and llama.cpp's source.
"""

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.tiny_gemma import GEMMAS, Gemma, write_gemmas  # noqa: E402

# llama.cpp takes GELU from a table of half-precision values.
TOLERANCE = 1e-3
CONVERTERS = {"gemma3": "Gemma3Model", "gemma4": "Gemma4Model", "gemma4_unified": "Gemma4UnifiedModel"}


def require_same(what: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    if differing := [name for name in ours | theirs if not np.array_equal(ours.get(name, ()), theirs.get(name, ()))]:
        sys.exit(f"{what} differ in {differing}")


def load_in_transformers(folder: Path) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    of_images = ("model.vision_tower.", "model.multi_modal_projector.")
    report["missing_keys"] = [name for name in report["missing_keys"] if not name.startswith(of_images)]
    if any(report.values()):
        sys.exit(f"transformers did not load {folder.name} as it is: {report}")
    return model


def check_saved_form(loaded: Any, folder: Path) -> None:
    saved = folder.with_suffix(".saved")
    loaded.save_pretrained(saved)
    require_same(f"{folder.name}'s tensors", *(load_file(each / "model.safetensors") for each in (folder, saved)))
    ours, theirs = (json.loads((each / "config.json").read_text()) for each in (folder, saved))
    require_same(f"{folder.name}'s settings", ours, {key: theirs[key] for key in ours})


def check_converted_form(model: Gemma, folder: Path) -> None:
    gguf = importlib.import_module("gguf")
    converted = folder.with_suffix(".converted")
    converter = getattr(importlib.import_module("conversion.gemma"), CONVERTERS[model.model_type])
    converter.set_vocab = lambda _: None  # the tiny vocabulary is not Gemma's
    converter(folder, gguf.LlamaFileType.ALL_F32, converted, eager=True).write()
    files = [gguf.GGUFReader(path) for path in (folder.with_suffix(".gguf"), converted)]
    require_same(f"{model.name}'s GGUF tensors", *({t.name: t.data for t in file.tensors} for file in files))
    keys = [{k: v.contents() for k, v in file.fields.items() if k.startswith(model.architecture)} for file in files]
    require_same(f"{model.name}'s GGUF keys", *keys)


def remake(scratch: Path, args: argparse.Namespace) -> None:
    logits = importlib.import_module("logits")
    positions = logits.LONG_POSITIONS
    logits.build_driver(scratch / "driver", args.library, args.includes)
    write_gemmas(scratch)
    for model in GEMMAS:
        folder = scratch / model.name
        loaded = load_in_transformers(folder)
        with torch.inference_mode():
            reference = np.asarray(loaded(torch.tensor([logits.tokens_up_to(positions)])).logits[0, list(positions)])
        logits.save(args.out / f"{model.name}.transformers.txt", reference, positions)
        if not model.published:
            check_saved_form(loaded, folder)
            continue
        check_converted_form(model, folder)
        found = logits.llamacpp_logits(scratch / "driver", folder.with_suffix(".gguf"), positions)
        print(f"{model.name}: the oracles differ by {logits.gap(reference, found):.1e} of the largest logit")
        if not logits.gap(reference, found) <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")
        logits.save(args.out / f"{model.name}.llamacpp.txt", found, positions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="the folder that holds convert_hf_to_gguf.py")
    parser.add_argument("library", type=Path, help="the folder that holds libllama")
    parser.add_argument("includes", type=Path, nargs="+", help="the folders that hold llama.h and ggml.h")
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data/logits")
    args = parser.parse_args()
    # The converter needs its own gguf package, so whatever imports one is imported after this.
    sys.path[:0] = [str(args.source / "gguf-py"), str(args.source)]
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        remake(Path(scratch), args)


if __name__ == "__main__":
    main()
