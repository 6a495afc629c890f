#!/usr/bin/env python3
"""Compare embeddings with those of sentence-transformers.

With --record, it writes what that gives for the tiny models to tests/data/embeddings.json. Given trained models, it
serves each one's folder and the GGUF that llama.cpp's converter makes of it, and fails below a cosine of 0.9999, or if
a text's tokens differ or its batch-mates change a bit. Needs sentence-transformers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))
from server_process import ServerProcess  # noqa: E402

LEAST_COSINE = 0.9999
TINY = ("bert", "bert_cls", "qwen3_embedding")
ODD_TEXTS = [
    "The ship is loading.",
    "",
    "Café «ÉTÉ» naïve İs STRAßE, Σ σ!",
    "tab\there\u00a0and\u200bthere\x07 船船x e\u0301 $5+3 🚢 한글",
    "a" * 101 + " b",
    "it's a well-loaded ship? " * 4,
    "the ship, " * 200,
]


def reference(folder: Path, texts: list[str]) -> tuple[np.ndarray, list[int]]:
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": "float32"})
    counts = [len(model.tokenizer(text, truncation=True, max_length=model.max_seq_length).input_ids) for text in texts]
    return np.asarray(model.encode(texts, batch_size=1, normalize_embeddings=True)), counts


def record(models: Path) -> None:
    lines = []
    for name in TINY:
        rows, counts = reference(models / "embedders" / name, ODD_TEXTS)
        found = {"tokens": counts, "embeddings": rows.astype(float).round(5).tolist()}
        lines.append(f'"{name}": {json.dumps(found, separators=(",", ":"))}')
    text = ",\n".join([f'"texts": {json.dumps(ODD_TEXTS)}', *lines])
    (ROOT / "tests/data/embeddings.json").write_text(f"{{{text}}}\n")


def least_cosine(program: str, model: Path, texts: list[str], expected: np.ndarray, counts: list[int]) -> float:
    with ServerProcess(program, model) as server:
        ask = {"truncate_prompt_tokens": max(counts)}
        together = [row["embedding"] for row in server.json("/v1/embeddings", ask | {"input": texts})["data"]]
        for text, row, count in zip(texts, together, counts, strict=True):
            alone = server.json("/v1/embeddings", ask | {"input": text})
            assert (alone["data"][0]["embedding"], alone["usage"]["prompt_tokens"]) == (row, count), text
    return float((np.array(together) * expected).sum(1).min())


def check(program: str, folder: Path, llama_cpp: Path) -> bool:
    prose = (ROOT / "tests/data/prose.txt").read_text()
    texts = [*ODD_TEXTS, *prose.split("\n\n"), prose]
    expected, counts = reference(folder, texts)
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch, "model.gguf")
        convert = [sys.executable, llama_cpp / "convert_hf_to_gguf.py", folder, "--outfile", gguf, "--outtype", "f16"]
        subprocess.run([str(word) for word in convert], check=True, capture_output=True)
        cosines = [least_cosine(program, model, texts, expected, counts) for model in (folder, gguf)]
    print(f"{folder}: {len(texts)} texts, least cosine {cosines[0]:.7f}, and from an F16 GGUF {cosines[1]:.7f}")
    return min(cosines) >= LEAST_COSINE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--program", default="build/plimsoll")
    parser.add_argument("--llama-cpp", type=Path, help="a checkout of it")
    parser.add_argument("--record", type=Path, metavar="TINY_MODELS")
    args = parser.parse_args()
    if args.record:
        record(args.record)
    passed = [check(args.program, folder, args.llama_cpp) for folder in args.folders]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
