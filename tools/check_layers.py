"""Checks what each layer of src/ includes, and that the library's messages name no flag.

The order of the layers is the one in CMakeLists.txt.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "plimsoll"
# These are written on the public API, as a user's program is.
CLIENTS = ("reason", "server", "cli", "cluster", "python")
FRONT_ENDS = ("server", "cli", "cluster")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">/]+)/[^">]*[">]')
STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
FLAG = re.compile(r"(?<![\w<!-])--[a-z][a-z-]+")


def layers_of(root: Path) -> list[str]:
    found = re.search(r"foreach\(layer ([^)]+)\)", (root / "CMakeLists.txt").read_text())
    if not found:
        sys.exit("CMakeLists.txt does not list the layers")
    return found[1].split()


def may_include(layer: str, layers: list[str]) -> list[str]:
    if layer == PUBLIC:
        return [PUBLIC]
    below = layers[: layers.index(layer) + 1]
    return [PUBLIC, *(other for other in below if layer not in CLIENTS or other in ("base", *CLIENTS))]


def check_line(line: str, layer: str, layers: list[str]) -> Iterator[str]:
    if include := INCLUDE.match(line):
        allowed = may_include(layer, layers)
        if include[1] in (*layers, ".", "..") and include[1] not in allowed:
            yield f"{layer} includes {include[1]}/, and may include only {', '.join(allowed)}"
    elif layer not in FRONT_ENDS:
        for flag in FLAG.findall(" ".join(STRING.findall(line))):
            yield f"the library names the flag {flag}; use name_of(Setting), which a front end rewords"


def check_tree(root: Path) -> Iterator[str]:
    layers = layers_of(root)
    for folder in [root / "include" / PUBLIC, *sorted(path for path in (root / "src").iterdir() if path.is_dir())]:
        if folder.name not in (PUBLIC, *layers):
            yield f"src/{folder.name}: CMakeLists.txt does not list this layer"
            continue
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cc")]):
            for number, line in enumerate(path.read_text().splitlines(), 1):
                for fault in check_line(line, folder.name, layers):
                    yield f"{path.relative_to(root)}:{number}: {fault}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).parent.parent)
    if faults := list(check_tree(parser.parse_args().root)):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
