#!/usr/bin/env python3
"""Check tiny GGUFs against what llama.cpp's own converter makes of their folders. Needs torch and transformers.

It fails unless both have the same tensors, and the tiny GGUF has each of the converter's settings and no others. The
tokenizer is left out, since the converter knows only published ones.
"""

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelgen.tiny import VOCABULARY
from tiny_models import write_models

CONVERTERS = {
    "granite": ("GraniteForCausalLM", "granite", "GraniteModel"),
    "phi3": ("Phi3ForCausalLM", "phi", "Phi3MiniModel"),
    "phi4mini": ("Phi3ForCausalLM", "phi", "Phi3MiniModel"),
    "zaya": ("ZayaForCausalLM", "zaya1", "ZayaModel"),
}


def contents(gguf: Any, path: Path) -> dict[str, Any]:
    reader = gguf.GGUFReader(path)
    family = reader.fields["general.architecture"].contents() + "."
    settings = {name: field.contents() for name, field in reader.fields.items() if name.startswith(family)}
    return settings | {tensor.name: tensor.data for tensor in reader.tensors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a checkout of llama.cpp")
    source = parser.parse_args().source
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    gguf: Any = importlib.import_module("gguf")
    gguf.LlamaHfVocab = lambda _: SimpleNamespace(vocab_size=len(VOCABULARY.tokens))
    wrong = []
    with tempfile.TemporaryDirectory() as scratch:
        models, converted = Path(scratch), Path(scratch) / "converted.gguf"
        write_models(models)
        for name, (architecture, module, kind) in CONVERTERS.items():
            config = models / name / "config.json"
            config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": [architecture]}))
            converter = getattr(importlib.import_module(f"conversion.{module}"), kind)
            converter.set_vocab = lambda _: None
            converter(models / name, gguf.LlamaFileType.ALL_F32, converted).write()
            theirs, ours = contents(gguf, converted), contents(gguf, models / f"{name}.gguf")
            wrong += [
                f"{name}: {key} is {ours.get(key)}, and the converter's is {theirs.get(key)}"
                for key in sorted(theirs.keys() | ours.keys())
                if not np.array_equal(np.asarray(theirs.get(key)), np.asarray(ours.get(key)))
            ]
    if wrong:
        sys.exit("\n".join(wrong))


if __name__ == "__main__":
    main()
