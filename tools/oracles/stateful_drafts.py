#!/usr/bin/env python3
"""Remake tests/data/logits/*_mtp*.draft.txt: three steps of the stateful families' draft layers, in llama.cpp.

A folder goes through llama.cpp's converter first. Needs what families.py needs.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from family_configs import FAMILIES  # noqa: E402
from modelgen.drafted import DRAFTED, write_drafted  # noqa: E402
from modelgen.recorded import write_file  # noqa: E402

# Plimsoll's draft layers have no indexer, so they are the same only while that keeps every row.
POSITIONS = {"qwen4exp": (20, 21, 22), "glm5next": (20, 21, 22)}
BEYOND_THE_WINDOW = (70, 71, 72)


def converted(name: str, folder: Path) -> Path:
    family = next(family for family in FAMILIES if family.name == name)
    saved, config = json.loads((folder / "config.json").read_text()), family.config
    # As in families.py, the settings are those from before transformers renamed any.
    counts = ("mtp_num_hidden_layers", "num_nextn_predict_layers")
    config.get("text_config", config).update({k: v for k, v in saved.get("text_config", saved).items() if k in counts})
    file = folder.with_suffix(".whole")
    write_file(file, *importlib.import_module("families").convert(family, folder, with_draft=True))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="the folder that holds convert_hf_to_gguf.py")
    parser.add_argument("library", type=Path, help="the folder that holds libllama")
    parser.add_argument("includes", type=Path, nargs="+", help="the folders that hold llama.h and ggml.h")
    args = parser.parse_args()
    sys.path[:0] = [str(args.source / "gguf-py"), str(args.source)]
    logits = importlib.import_module("logits")
    with tempfile.TemporaryDirectory() as scratch:
        driver = Path(scratch, "driver")
        logits.build_driver(driver, args.library, args.includes, "draft_llamacpp.cc")
        # Once the converter has seen Qwen4, it no longer knows the names of GLM's indexer.
        for model in sorted(DRAFTED, key=lambda model: model.name):
            write_drafted(Path(scratch), model)
            name, positions = f"{model.name}_mtp", POSITIONS.get(model.name, BEYOND_THE_WINDOW)
            files = {f"{name}.gguf": Path(scratch, f"{name}.gguf")}
            if model.has_folder:
                files[name] = converted(model.name, Path(scratch, name))
            tokens = " ".join(map(str, logits.tokens_up_to(positions)))
            for label, file in files.items():
                done = subprocess.run([driver, file, "3"], input=tokens, capture_output=True, text=True, check=False)
                if done.returncode != 0:
                    sys.exit(f"llama.cpp failed on {label}:\n{done.stderr[-1000:]}")
                found = np.loadtxt(done.stdout.splitlines())
                logits.save(HERE.parents[1] / f"tests/data/logits/{label}.draft.txt", found, positions)


if __name__ == "__main__":
    main()
