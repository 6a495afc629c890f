"""Counts the schemas of JSONSchemaBench that are accepted as response schemas, and the invalid values that pass.

    cmake --build build --target schema_probe
    python tools/schema_coverage.py jsonschemabench/maskbench/data

Each file holds a schema and instances labelled valid or invalid. Python's jsonschema judges what random walks of the
grammar write. The exit status is 1 if the grammar takes or writes anything invalid.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema


def multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[jsonschema.ValidationError]:
    """In decimal, as the specification has it. jsonschema divides doubles, so 0.07 is no multiple of 0.01 there."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)) != 0:
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def make_validator(schema: Any) -> Any:
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(draft, {"multipleOf": multiple_of})
    if isinstance(schema, dict):  # or a reference to the root would bring back the draft's own keywords
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    return exact(schema, format_checker=draft.FORMAT_CHECKER)


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def judge(case: Any, answer: Any, counts: Counter[str]) -> Iterator[str]:
    """Counts what the grammar did, and yields its faults."""
    for test, taken in zip(case.get("tests", []), answer["takes"], strict=True):
        label = "valid" if test["valid"] else "invalid"
        counts[f"{label} instances"] += 1
        counts[f"{label} instances taken"] += taken
        if taken and not test["valid"]:
            yield f"takes {compact(test['data']):.300}"
    counts["walks that met a dead end"] += len(answer["dead_ends"])
    validator = make_validator(case["schema"])
    for text in answer["written"]:
        try:
            error = next(validator.iter_errors(json.loads(text)), None)
        except re.error:
            counts["walks not judged, as Python lacks a pattern's syntax"] += 1
            continue
        counts["walks judged"] += 1
        counts["walks invalid"] += error is not None
        if error is not None:
            yield f"writes {error.instance!r:.200}, against {error.validator}: {error.validator_value!r:.200}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=8, help="take every Nth file, by name")
    parser.add_argument("--walks", type=int, default=10, help="for each schema")
    parser.add_argument("--probe", default="build/schema_probe")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    with subprocess.Popen([options.probe], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe:
        assert probe.stdin and probe.stdout
        for path in sorted(options.folder.glob("*.json"))[:: options.every]:
            case = json.loads(path.read_bytes())
            schema = compact(case["schema"])
            texts = [compact(test["data"]) for test in case.get("tests", [])]
            print(json.dumps({"schema": schema, "texts": texts, "walks": options.walks}), file=probe.stdin, flush=True)
            answer = json.loads(probe.stdout.readline())
            if len(schema.encode()) > 256 << 10:
                answer = {"error": "a response schema has at most 256 KiB"}
            counts["schemas"] += 1
            counts["schemas accepted"] += "error" not in answer
            for line in [f"refused: {answer['error']}"] if "error" in answer else judge(case, answer, counts):
                print(f"{path.name}: {line}", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    return 1 if counts["invalid instances taken"] or counts["walks invalid"] else 0


if __name__ == "__main__":
    sys.exit(main())
