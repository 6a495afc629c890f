"""Copies into an install, or an unpacked wheel, the licences of the conda packages whose code it carries."""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path

COMPILED_IN = {"cli11", "libboost-headers", "libvulkan-headers", "nlohmann_json"}
ALSO_IN_A_WHEEL = {"libstdcxx", "nanobind"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("install", type=Path)
    arguments = parser.parse_args()

    bundled = {f"lib/{library.name}" for library in arguments.install.glob("lib*/plimsoll/*")}
    folder, compiled_in = arguments.install / "share/doc/plimsoll/licenses", COMPILED_IN
    for record in arguments.install.glob("*.dist-info"):
        renamed = arguments.install.glob("plimsoll.libs/*")
        bundled = {"lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name) for library in renamed}
        folder, compiled_in = record / "licenses/bundled", COMPILED_IN | ALSO_IN_A_WHEEL
    folder.mkdir()
    index = []
    for record in sorted(arguments.environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in compiled_in and bundled.isdisjoint(package["files"]):
            continue
        index.append(f"{package['name']} {package['version']} ({package['build']}): {package['license']}\n")
        unpacked = Path(package["extracted_package_dir"])
        if not unpacked.is_dir():
            sys.exit(f"{package['name']} has left conda's package cache; remove {arguments.environment} and try again")
        for texts in [*unpacked.glob("info/licenses"), *unpacked.glob("share/licenses")]:
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
    (folder / "INDEX").write_text("These packages are conda-forge's builds.\n\n" + "".join(index))


if __name__ == "__main__":
    main()
