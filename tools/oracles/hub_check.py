#!/usr/bin/env python3
"""Compares the cache that `plimsoll pull` makes with huggingface_hub's. Downloads the model twice."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import scan_cache_dir, snapshot_download

FOLDER_VARIABLES = ["XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"]
SPELLINGS = ["~", "~/a", "~root/a", "/a/$PLACE/${PLACE}b/$NOT_SET/${PLACE/$"]


def pull(plimsoll: str, name: str, cache: Path, offline: bool) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": str(int(offline))}
    return subprocess.run([plimsoll, "pull", name], env=environment, capture_output=True, text=True)


def layout(cache: Path) -> dict[str, str]:
    """Where each link points, what each ref says, and the size of each blob."""
    found = {path: os.readlink(path) for path in cache.glob("models--*/snapshots/**/*") if path.is_symlink()}
    found |= {path: path.read_text() for path in cache.glob("models--*/refs/*")}
    found |= {path: str(path.stat().st_size) for path in cache.glob("models--*/blobs/*")}
    return {str(path.relative_to(cache)): value for path, value in found.items()}


def check_cache(plimsoll: str, name: str, scratch: Path) -> Iterator[tuple[str, bool]]:
    ours, theirs, repository = scratch / "ours", scratch / "theirs", name.split(":")[1]
    pulled = pull(plimsoll, name, ours, offline=False)
    if pulled.returncode:
        sys.exit(pulled.stderr)
    (snapshot,) = ours.glob("models--*/snapshots/*")
    files = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()]
    snapshot_download(repository, cache_dir=theirs, allow_patterns=files)
    yield f"the layouts of {len(files)} files are the same", layout(ours) == layout(theirs)

    scan = scan_cache_dir(ours)
    yield "huggingface_hub scans ours without a warning", len(scan.repos) == 1 and not scan.warnings
    yield "it opens ours offline", snapshot_download(repository, cache_dir=ours, local_files_only=True) == str(snapshot)
    opened = pull(plimsoll, name, theirs, offline=True)
    yield "we open its cache offline, without a warning", opened.returncode == 0 and not opened.stderr
    (theirs / snapshot.relative_to(ours) / min(files)).unlink()
    yield f"but not without {min(files)}", min(files) in pull(plimsoll, name, theirs, offline=True).stderr


def check_variables(plimsoll: str) -> Iterator[tuple[str, bool]]:
    ask = "from huggingface_hub.constants import HF_HUB_CACHE; print(HF_HUB_CACHE)"
    base = {name: value for name, value in os.environ.items() if name not in FOLDER_VARIABLES}
    base |= {"PLACE": "place", "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "yes"}
    for index, winner in enumerate(FOLDER_VARIABLES):
        for spelling in SPELLINGS:
            environment = base | dict.fromkeys(FOLDER_VARIABLES[:index], "/outranked") | {winner: spelling}
            folder = subprocess.check_output([sys.executable, "-c", ask], env=environment, text=True).strip()
            done = subprocess.run([plimsoll, "pull", "hf:not/cached"], env=environment, capture_output=True, text=True)
            yield f"{winner}={spelling} means {folder}", f" in {folder}, " in done.stderr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plimsoll", help="the executable")
    parser.add_argument("model", help="hf:OWNER/NAME")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = [*check_cache(arguments.plimsoll, arguments.model, Path(scratch))]
    results += check_variables(arguments.plimsoll)
    for claim, holds in results:
        print("ok   " if holds else "WRONG", claim)
    return 0 if all(holds for _, holds in results) else 1


if __name__ == "__main__":
    sys.exit(main())
