#!/usr/bin/env python3
"""Compares `plimsoll tokenize` with the `tokenizers` package, or with the cases in llama.cpp's folder `models`."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tokenizer_texts import TEXTS, shuffled_text
from tokenizers import Tokenizer


def load_oracle(model: str) -> Tokenizer:
    if model.startswith("hf:"):
        oracle = Tokenizer.from_pretrained(model.split(":")[1])
    else:
        oracle = Tokenizer.from_file(str(Path(model) / "tokenizer.json"))
    oracle.no_truncation()
    oracle.no_padding()
    oracle.encode_special_tokens = True  # plain text never yields a control token
    return oracle


def plimsoll_tokens(plimsoll: str, model: str, text: str) -> list[int]:
    with tempfile.NamedTemporaryFile() as prompt:
        prompt.write(text.encode())
        prompt.flush()
        command = [plimsoll, "tokenize", model, "--prompt-file", prompt.name, "--json"]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{model}: plimsoll tokenize ended with status {result.returncode}")
    return list(json.loads(result.stdout)["tokens"])


def describe_difference(oracle: Tokenizer, expected: list[int], actual: list[int]) -> str:
    common = min(len(expected), len(actual))
    at = next((i for i in range(common) if expected[i] != actual[i]), common)
    near = slice(max(at - 3, 0), at + 5)
    context = oracle.decode(expected[near], skip_special_tokens=False)
    return f"token {at}, in {context!a}: expected {expected[near]}, got {actual[near]}"


def check(plimsoll: str, model: str) -> bool:
    oracle = load_oracle(model)
    added = [token.content for _, token in sorted(oracle.get_added_tokens_decoder().items())]
    texts = [text for text in TEXTS if text] + [shuffled_text(seed, added) for seed in range(3)]
    compared = 0
    for text in texts:
        expected = oracle.encode(text, add_special_tokens=False).ids
        actual = plimsoll_tokens(plimsoll, model, text)
        if actual != expected:
            print(f"{model}: differs at {describe_difference(oracle, expected, actual)}")
            return False
        compared += len(expected)
    print(f"{model}: {compared} tokens of {len(texts)} texts agree")
    return True


def check_cases(plimsoll: str, vocabulary: Path) -> bool:
    texts = Path(f"{vocabulary}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{vocabulary}.out").read_text().splitlines()
    for text, line in zip(texts, lines, strict=True):
        expected, actual = [int(word) for word in line.split()], plimsoll_tokens(plimsoll, str(vocabulary), text)
        if actual != expected:
            print(f"{vocabulary}: differs for {text!a}: expected {expected}, got {actual}")
            return False
    print(f"{vocabulary}: {len(texts)} cases agree")
    return bool(texts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plimsoll", help="the executable")
    parser.add_argument(
        "models",
        nargs="+",
        metavar="model",
        help="a folder with tokenizer.json, hf:OWNER/NAME, or NAME.gguf with NAME.gguf.inp and NAME.gguf.out beside it",
    )
    arguments = parser.parse_args()
    agreed = [
        check_cases(arguments.plimsoll, Path(model)) if model.endswith(".gguf") else check(arguments.plimsoll, model)
        for model in arguments.models
    ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
