"""Writes tests/data/schema_cases.jsonl: schemas, and which of some values Python's jsonschema finds valid.

The valid values are all of a kind that the grammar writes: properties in the schema's order, and listed ones only.
"""

import json
import sys

import jsonschema

Case = tuple[dict[str, object], list[object]]

INTEGER: dict[str, object] = {"type": "integer"}
STRING = {"type": "string"}


def record(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def matching(pattern: str, *values: object) -> Case:
    return {"type": "string", "pattern": pattern}, list(values)


def formatted(name: str, *values: object) -> Case:
    return {"type": "string", "format": name}, list(values)


TREE = record(name=STRING, children={"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 2})
LEAF = {"name": "b", "children": []}

CASES: list[Case] = [
    ({}, [None, True, -0.5, "a\n", [[], {}], {"a": {"b": [1]}}]),
    ({"type": ["boolean", "null"]}, [None, True, False, 0, "null"]),
    (INTEGER, [0, -12, 1.5, "1"]),
    ({"type": "integer", "minimum": -7, "maximum": 120}, [-8, -7, 0, 9, 10, 99, 100, 120, 121, 1000]),
    ({"type": "integer", "exclusiveMinimum": 0, "maximum": 2**53 - 1}, [0, 1, 600000, -1, 2**53]),
    ({"type": "number", "minimum": 0.1, "exclusiveMaximum": 1}, [0.1, 0.09, 0.999, 1, 1.0, 0, -0.5]),
    ({"type": "number", "maximum": -2.5}, [-2.5, -2.49, -3, -1000.25, 3]),
    ({"type": "string", "minLength": 2, "maxLength": 3}, ["a", "ab", "\U0001f989\n\xe9", "abcd", "\U0001f989"]),
    ({"enum": ["a", "ab", 1, 12, None, {"k": True}]}, ["a", "ab", "abc", "", 1, 12, 2, None, {"k": True}, {}]),
    ({"type": "string", "enum": ["a", "long", 1], "maxLength": 2}, ["a", "long", 1]),
    ({"const": 'say "x"'}, ['say "x"', "say"]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[], [1], [1, 2], [1, 2, 3], [1] * 4, [1, ""]]),
    ({"type": "array", "prefixItems": [STRING, INTEGER], "items": False}, [[], ["a"], ["a", 1], ["a", 1, 2], [1]]),
    (
        record(a=INTEGER, b=STRING),
        [{"a": 1, "b": ""}, {"a": 1}, {"b": ""}, {"a": "", "b": ""}, {"a": 1, "b": "", "c": 1}],
    ),
    (
        {"type": "object", "properties": {"a": INTEGER, "ab": STRING, "no": False, "c": INTEGER}, "required": ["ab"]},
        [{}, {"ab": ""}, {"a": 1, "ab": ""}, {"ab": "", "c": 1}, {"a": 1, "c": 1}, {"ab": "", "no": 1}],
    ),
    (
        {"type": "object", "properties": {"id": INTEGER}, "additionalProperties": STRING},
        [{}, {"id": 1, "idea": "", "x": ""}, {"x": ""}, {"id": ""}, {"x": 1}],
    ),
    (
        {"anyOf": [record(a=INTEGER), record(a=STRING, b=STRING)]},
        [{"a": 1}, {"a": "", "b": ""}, {"a": ""}, {"a": 1, "b": ""}],
    ),
    (
        {"oneOf": [record(kind={"const": "x"}, v=INTEGER), record(kind={"const": "y"}, v=STRING), STRING]},
        [{"kind": "x", "v": 1}, {"kind": "y", "v": ""}, {"kind": "x", "v": ""}, "", 1],
    ),
    ({"allOf": [{"type": "number", "minimum": 3}, {"type": "integer", "maximum": 5}]}, [2, 3, 3.5, 5, 6]),
    ({"type": "integer", "anyOf": [{"maximum": -5}, {"minimum": 5}]}, [-5, -4, 4, 5, ""]),
    (
        {"$ref": "#/$defs/tree", "$defs": {"tree": TREE}},
        [
            LEAF,
            {"name": "a", "children": [LEAF, LEAF]},
            {"name": "a", "children": [LEAF] * 3},
            {"name": "a", "children": [{}]},
        ],
    ),
    matching(r"^[A-Z]{2}-\d{2,3}(\.x)?$", "AB-12", "AB-123.x", "AB-1", "AB-1234", "ab-12", "AB-12yx"),
    matching(r'^(?:a|b"|\\)+[^a-z]$', "aaZ", 'b"\\\xe9', "ab", "Z"),
    matching("b$|^c", "ab", "ca", "ba", "ac"),
    formatted("date", "2024-02-29", "2023-02-29", "2023-12-31", "2023-04-31", "2023-13-01"),
    formatted("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456"),
    formatted("ipv4", "10.0.255.1", "10.0.256.1", "10.0.1"),
    formatted("email", "a.b+c@mail.example.org", "nobody"),
]


def main() -> None:
    for schema, values in CASES:
        validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
        texts: dict[str, list[str]] = {"valid": [], "invalid": []}
        for value in values:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            texts["valid" if validator.is_valid(value) else "invalid"].append(text)
        sys.stdout.write(json.dumps({"schema": schema, **texts}) + "\n")


if __name__ == "__main__":
    main()
