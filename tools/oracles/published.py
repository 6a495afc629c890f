#!/usr/bin/env python3
"""Run the tests of text_test that need published vocabularies and chat templates, on those in a checkout of llama.cpp.

It fails if one of them fails or is skipped. Needs jinja2.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = "*Published*:*OutsideTemplates*:Channels.*"
VOCABULARIES = (
    "deepseek-coder",
    "deepseek-llm",
    "gemma-4",
    "gpt-2",
    "llama-bpe",
    "llama-spm",
    "phi-3",
    "qwen2",
    "qwen35",
    "refact",
)
# At least one for each format of calls.
TEMPLATES = (
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen3-Coder",
    "Qwen3.5-4B",
    "GLM-4.6",
    "GLM-4.7-Flash",
    "deepseek-ai-DeepSeek-V3.1",
    "deepseek-ai-DeepSeek-V3.2",
    "deepseek-ai-DeepSeek-V4",
    "deepseek-ai-DeepSeek-V4-Flash-0731",
    "MiniMax-M2",
    "inclusionai-ling-3.0-flash",
    "poolside-Laguna-S-2.1",
    "poolside-Laguna-XS-2.1",
    "moonshotai-Kimi-K2",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "ibm-granite-granite-4.0",
    "meta-llama-Llama-3.1-8B-Instruct",
    "google-gemma-4-31B-it",
    "openai-gpt-oss-120b",
    "muse-glimmer",
    "thinkingmachines-Inkling-2-Small",
)


def linked(folder: Path, files: list[Path]) -> str:
    folder.mkdir()
    for file in files:
        (folder / file.name).symlink_to(file.resolve(strict=True))
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text_test", type=Path)
    parser.add_argument("source", type=Path, help="a checkout of llama.cpp")
    args = parser.parse_args()
    models = args.source.resolve() / "models"
    vocabularies = [models / f"ggml-vocab-{name}.gguf{end}" for name in VOCABULARIES for end in ("", ".inp", ".out")]
    with tempfile.TemporaryDirectory() as scratch:
        templates = linked(Path(scratch, "templates"), [models / f"templates/{name}.jinja" for name in TEMPLATES])
        cases = f"{scratch}/cases.jsonl"
        subprocess.run([sys.executable, HERE / "template_cases.py", templates, cases], check=True)
        variables = {
            "PLIMSOLL_VOCABULARIES": linked(Path(scratch, "vocabularies"), vocabularies),
            "PLIMSOLL_TOOL_TEMPLATES": templates,
            "PLIMSOLL_TEMPLATE_CASES": cases,
            "PLIMSOLL_CHANNELS_TEMPLATE": f"{templates}/openai-gpt-oss-120b.jinja",
        }
        command = [str(args.text_test.resolve()), f"--gtest_filter={TESTS}"]
        run = subprocess.run(
            command, env=os.environ | variables, cwd=HERE.parents[1], stdout=subprocess.PIPE, check=False
        )
    sys.stdout.buffer.write(run.stdout)
    if run.returncode != 0 or b"[  SKIPPED ]" in run.stdout:
        sys.exit("a test failed or was skipped")


if __name__ == "__main__":
    main()
