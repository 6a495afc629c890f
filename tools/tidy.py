"""Runs clang-tidy on a build's sources, several to a run: most of its time goes on the headers that they share.

The sources of a batch are joined as text, not included, so checks that look only at the main file still see them.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_LINES = 4000  # in a batch
# It follows each source, and makes readability-duplicate-include forget what it has seen.
SEPARATOR = "#undef PLIMSOLL_NEXT_SOURCE\n"
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
ENTRY_POINT = re.compile(r"\bint (main|LLVMFuzzerTestOneInput)\(")
DECLARED_NAME = re.compile(
    r"^(?!TEST|INSTANTIATE|template|static_assert|using [\w:]+;)\w.*?(\w+) ?(?:[(={;\[]|: )", re.M
)


@dataclass
class Batch:
    flags: tuple[str, ...]
    sources: list[Path]


def flags_of(command: str) -> tuple[str, ...]:
    """Without GCC's precompiled header, so that an include which only that header supplies is missed here."""
    words = shlex.split(re.sub(r" -include .*?cmake_pch\.hxx\"?", "", command))
    return tuple(words[1 : words.index("-o")])


def private_names(text: str) -> set[str]:
    names = {name for block in ANONYMOUS_NAMESPACE.findall(text) for name in DECLARED_NAME.findall(block)}
    return names | {*ENTRY_POINT.findall(text)}


def make_batches(flags: tuple[str, ...], sources: list[Path]) -> list[Batch]:
    """Keeps apart sources whose anonymous namespaces share a name, and those that Highway has include themselves."""
    alone = [source for source in sources if "foreach_target.h" in source.read_text()]
    filling: list[tuple[Batch, list[str]]] = []
    for source in sorted(set(sources) - set(alone)):
        text = source.read_text()
        for batch, texts in filling:
            joined = "".join(texts)
            if (joined + text).count("\n") <= MOST_LINES and not private_names(joined) & private_names(text):
                batch.sources.append(source)
                texts.append(text)
                break
        else:
            filling.append((Batch(flags, [source]), [text]))
    return [batch for batch, _ in filling] + [Batch(flags, [source]) for source in alone]


def run_tidy(source: Path, flags: tuple[str, ...]) -> str:
    """What clang-tidy finds. Warnings are left to the compiler."""
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", str(source), "--", *flags, "-w"]
    done = subprocess.run(command, capture_output=True, text=True)
    return "" if done.returncode == 0 else done.stdout or f"{source}: clang-tidy failed\n{done.stderr}"


def check(batch: Batch) -> str:
    if len(batch.sources) == 1:
        return run_tidy(batch.sources[0], batch.flags)
    texts = [source.read_text() + SEPARATOR for source in batch.sources]
    places = [
        f"{path}:{i + 1}" for path, text in zip(batch.sources, texts, strict=True) for i in range(text.count("\n"))
    ]
    folders = tuple(sorted({f"-iquote{source.parent}" for source in batch.sources}))
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.write("".join(texts))
        joined.flush()
        findings = run_tidy(Path(joined.name), batch.flags + folders)
    if "[clang-diagnostic-error]" in findings:  # these sources cannot share a file after all
        print(f"splitting the batch of {batch.sources[0]}", file=sys.stderr)
        return "".join(check(Batch(batch.flags, batch.sources[half::2])) for half in (0, 1))
    return re.sub(re.escape(joined.name) + r":(\d+)", lambda found: places[int(found[1]) - 1], findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("files", nargs="+", type=Path, help="those that the build does not compile are passed over")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--headers", required=True, help="the folder that the build's compiler searches by itself")
    arguments = parser.parse_args()

    wanted = {file.resolve() for file in arguments.files}
    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    by_flags = defaultdict(list)
    for source, command in {Path(entry["file"]).resolve(): entry["command"] for entry in commands}.items():
        if source in wanted:
            by_flags[(*flags_of(command), f"-isystem{arguments.headers}")].append(source)
    batches = [batch for flags, sources in by_flags.items() for batch in make_batches(flags, sources)]
    batches.sort(key=lambda batch: -len(batch.sources))

    failures = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for findings in pool.map(check, batches):
            print(findings, end="", flush=True)
            failures += bool(findings)
    print(f"clang-tidy: {sum(map(len, by_flags.values()))} sources in {len(batches)} batches, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
