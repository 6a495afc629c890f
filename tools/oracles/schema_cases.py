"""Writes tests/data/schema_cases.jsonl: schemas, and which of some values Python's jsonschema finds valid.

The valid values are all of a kind that the grammar writes: properties in the schema's order, and listed ones only.
"""

import enum
import json
import sys
from typing import Annotated, Any, Literal

import jsonschema
import pydantic

Case = tuple[dict[str, object], list[object]]

INTEGER: dict[str, object] = {"type": "integer"}
STRING = {"type": "string"}


def record(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def matching(pattern: str, *values: object) -> Case:
    return {"type": "string", "pattern": pattern}, list(values)


def formatted(name: str, *values: object) -> Case:
    return {"type": "string", "format": name}, list(values)


def typed(annotation: Any, *values: object) -> Case:
    return pydantic.TypeAdapter(annotation).json_schema(), list(values)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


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
    formatted("ipv6", "::1", "1:2:3:4:5:6:7:8", "fe80::a:b", "1:2:3:4::5:6:7:8", "1::2::3", "1:2"),
    formatted("path", "", "any thing", 1),
    matching("^[a-z\xe0-\xff]+$", "d\xe9j\xe0", "\u0100", ""),
    matching(r"^[\u4e00-\u9fa5]{2,3}$", "\u4e2d\u6587", "\u4e2d", "ab"),
    matching(r"^(?=.*\d)(?!.*\.\.)[a-z\d.]{3,6}$", "a.1", "abc", "a..1", "a1", "abcdef1"),
    matching("^(a*)*$", "", "aa", "ab"),
    matching("(?i)^ab$", "aB", "ac"),
    ({**STRING, "format": "email", "pattern": "^[a-z@.]+$"}, ["a@b.cd", "A@b.cd", "abc"]),
    ({**STRING, "pattern": "^a+b$", "minLength": 3, "maxLength": 4}, ["ab", "aab", "aaab", "aaaab"]),
    ({"enum": ["ab", "b", 1], "allOf": [{"pattern": "^a"}, {"pattern": "b$"}]}, ["ab", "b", 1]),
    ({"enum": [[1], [1, 1], {"a": 1}, {}], "uniqueItems": True, "required": ["a"]}, [[1], [1, 1], {"a": 1}, {}]),
    ({"type": "number", "multipleOf": 0.25, "minimum": -1}, [-1.25, -0.75, 0, 0.3, 2, 10.5]),
    ({"type": "array", "uniqueItems": True}, [[1, "1"], [1, 1.0], [[1, 1], [1]], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]]),
    (
        {"type": "array", "contains": {"const": 1}, "items": INTEGER, "maxItems": 2},
        [[], [2], [2, 1], [1, 2], [2, 2, 1]],
    ),
    ({"type": "object", "properties": {}}, [{}, {"env": "staging"}]),
    ({"properties": {"id": INTEGER}, "additionalProperties": True}, [{"\u540d": 1, "i": 1, "": 1}, {"id": ""}]),
    ({"properties": {"\xe9": INTEGER}, "additionalProperties": STRING}, [{"\xe9": 1, "\xe8": ""}, {"\xe9": ""}]),
    (
        {"patternProperties": {"^a": INTEGER, "z$": {"minimum": 5}}, "additionalProperties": False},
        [{"ab": 1, "z": ""}, {"az": 5}, {"az": 4}, {"ab": ""}, {"b": 1}],
    ),
    (
        {"propertyNames": {"maxLength": 1}, "minProperties": 2, "maxProperties": 2},
        [{"a": 1, "b": 1}, {"a": 1}, {"a": 1, "bc": 1}],
    ),
    ({"oneOf": [INTEGER, {"type": "number", "maximum": 3}]}, [4, 3, 2.5, 3.5]),
    ({"not": {"enum": ["a", 2, None, True]}}, ["a", "ab", "", 2, 3, 2.5, None, True, False, []]),
    (
        {"properties": {"a": INTEGER, "b": INTEGER}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    (
        {
            "properties": {"a": INTEGER, "b": {}, "c": {}},
            "if": {"properties": {"a": {"const": 1}}},
            "then": {"required": ["b"]},
            "dependentRequired": {"c": ["a"]},
        },
        [{}, {"a": 1}, {"a": 2}, {"a": 1, "b": 1}, {"b": 1, "c": 1}, {"a": 2, "c": 1}],
    ),
    (
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "items": [{"$ref": "#/definitions/a%20b"}],
            "additionalItems": STRING,
            "definitions": {"a b": {"type": "integer", "minimum": 1, "exclusiveMinimum": True}},
        },
        [[2], [1], [2, ""], [2, 2], [""]],
    ),
    typed(set[str], ["a", "ab"], ["a", "b", "a"], []),
    typed(set[Colour], ["red", "green"], ["red", "red"], ["blue"]),
    typed(Annotated[int, pydantic.Field(multiple_of=7)], 0, -14, 7007, 7008, 1),
    typed(dict[Colour, int], {"green": 1, "red": 2}, {}, {"blue": 1}, {"red": ""}),
    typed(
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
        {"kind": "cat", "lives": 9},
        {"kind": "dog"},
        {},
        {"kind": "cow"},
    ),
]


def main() -> None:
    for schema, values in CASES:
        draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        validator = draft(schema, format_checker=jsonschema.FormatChecker())
        texts: dict[str, list[str]] = {"valid": [], "invalid": []}
        for value in values:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            texts["valid" if validator.is_valid(value) else "invalid"].append(text)
        sys.stdout.write(json.dumps({"schema": schema, **texts}) + "\n")


if __name__ == "__main__":
    main()
