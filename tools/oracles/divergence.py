#!/usr/bin/env python3
"""Measure what rounding costs on trained weights, beside llama.cpp on the same files.

llama.cpp's converter and quantiser make each file. The figure is the mean KL divergence of a runtime's next-token
probabilities from those of transformers in float32. It fails if Plimsoll's passes 1.1 times llama.cpp's.
Needs torch, transformers, a native build of llama.cpp, and 6 GB of temporary files.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).resolve().parent
TYPES = ("Q8_0", "Q4_K_M", "IQ4_XS")
TOKENS = 1024
MOST_RATIO = 1.1


def run(*command: str | Path, given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
    return done.stdout


def build_peer(source: Path, libraries: Path, program: Path) -> Path:
    flags = [f"-I{source}/include", f"-I{source}/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    flags += ["-Wl,--no-as-needed", "-lllama", "-lggml", "-lggml-cpu", "-lggml-base"]
    run(os.environ.get("CXX", "c++"), "-o", program, HERE / "all_logits_llamacpp.cc", *flags)
    return program


def float_log_probabilities(folder: Path, tokens: list[int]) -> torch.Tensor:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        return torch.log_softmax(model(torch.tensor([tokens]), use_cache=False).logits[0].double(), -1)


def divergence(program: Path, file: Path, tokens: list[int], reference: torch.Tensor) -> float:
    logits = np.frombuffer(run(program, file, given=" ".join(map(str, tokens)).encode()), np.float32)
    found = torch.log_softmax(torch.from_numpy(logits.astype(np.float64)).reshape(reference.shape), -1)
    return float((reference.exp() * (reference - found)).sum(-1).mean())


def quantised(peer: Path, source: Path, folder: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    whole, file = scratch / "whole.gguf", scratch / "quantised.gguf"
    run(sys.executable, source / "convert_hf_to_gguf.py", folder, "--outfile", whole, "--outtype", "bf16")
    for kind in TYPES:
        run(peer, whole, file, kind)
        yield kind, file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("all_logits", type=Path, help="built from bench/all_logits.cc")
    parser.add_argument("source", type=Path, help="the folder that holds convert_hf_to_gguf.py")
    parser.add_argument("libraries", type=Path, help="the folder that holds libllama.so, built from that source")
    parser.add_argument("model_folders", type=Path, nargs="+")
    args = parser.parse_args()
    text = (HERE.parents[1] / "tests/data/prose.txt").read_text()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        peer = build_peer(args.source, args.libraries.resolve(), Path(scratch, "peer"))
        programs = (args.all_logits.resolve(), peer)
        for folder in args.model_folders:
            tokens = AutoTokenizer.from_pretrained(folder)(text)["input_ids"][:TOKENS]
            reference = float_log_probabilities(folder, tokens)
            print(f"{folder}, {len(tokens)} tokens", flush=True)
            for kind, file in quantised(peer, args.source, folder, Path(scratch)):
                ours, theirs = (divergence(program, file, tokens, reference) for program in programs)
                ratios.append(ours / theirs)
                print(f"  {kind}: {ours:.5f}, and llama.cpp {theirs:.5f}: {ratios[-1]:.2f} times", flush=True)
    if not all(ratio <= MOST_RATIO for ratio in ratios):
        sys.exit(f"Plimsoll's divergence must be at most {MOST_RATIO} times llama.cpp's")


if __name__ == "__main__":
    main()
