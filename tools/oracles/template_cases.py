"""Renders a folder of chat templates with jinja2, set up as transformers sets it up, into cases for text_test.

    python tools/oracles/template_cases.py tests/data/templates tests/data/template_cases.jsonl
    python tools/oracles/template_cases.py FOLDER cases.jsonl && PLIMSOLL_TEMPLATE_CASES=cases.jsonl build/text_test

Each *.jinja file below the folder, and the template in each tokenizer_config.json, is rendered with every conversation
here. Each line of a *.snippets file is a template of its own, rendered with SAMPLE; in it, ↵ is a line break.
The first line written holds the variables, and each further line a template and its outcomes.
"""

import argparse
import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.sandbox

Json = dict[str, Any]

# Hides the real function, so that the cases stay true on another day.
FIXED_DATE = "{% macro strftime_now(format) %}2025-07-04{% endmacro %}\n"

SAMPLE: Json = {
    "text": '  Grüße, 世界! It\'s "fine"\t<b>&\\ 🙂\n',
    "numbers": [3, -1, 2.5, 10, 0],
    "odd": [1e16, 1e-5, 0.0001, -0.0, 123456789.125, 18446744073709551615, None, True, "\x00\x7f\u00a0\u200b\u2028"],
    "people": [
        {"name": "bo", "age": 31, "home": {"city": "Oslo"}},
        {"name": "Cy", "age": 4, "home": {"city": "Lima"}, "pet": "cat"},
        {"name": "al", "age": 31, "home": {"city": "Lima"}},
    ],
    "table": {"b": 1, "C": [], "a": {"z": None, "y": {}}, "items": "an entry"},
    "tree": [{"id": 1, "kids": [{"id": 2, "kids": [{"id": 3}]}, {"id": 4}]}, {"id": 5}],
}


def tool(name: str, description: str, properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(identifier: str, name: str, arguments: Json | str) -> Json:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def say(role: str, content: Any, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def conversations() -> dict[str, Json]:
    stop = {"type": "object", "properties": {"at": {"type": "string"}}, "required": ["at"]}
    tools = [
        tool(
            "weather",
            'The "current" weather, in °C & more',
            {
                "city": {"type": "string", "description": "A city's name"},
                "unit": {"type": "string", "description": "Scale", "enum": ["c", "f"], "default": "c"},
            },
        ),
        tool(
            "route",
            "Plans a trip.\nMay be slow.",
            {
                "stops": {"type": "array", "description": "In order", "items": stop},
                "speed": {"type": "number", "description": "km/h", "minimum": 0.5},
                "tolls": {"type": "boolean", "description": "Allowed?"},
            },
        ),
    ]
    system = say("system", "Be brief.\n")
    ask = say("user", '  Weather in 東京? It\'s <b>"urgent"</b> 🙂\n')
    again = say("user", "And tomorrow?")
    weather = call("call00001", "weather", {"city": "東京", "unit": "c"})
    route = call("call00002", "route", {"stops": [{"at": "A\nB"}], "speed": 2.5, "tolls": False, "note": None})
    sunny = say("tool", '{"sky": "clear"}', tool_call_id="call00001", name="weather")
    planned = say("tool", "12 km", tool_call_id="call00002", name="route")
    thought = {"reasoning_content": "\nLet me see.\n", "thinking": "Let me see."}
    chats: dict[str, Json] = {
        "question": {"messages": [ask]},
        "turns": {"messages": [system, ask, say("assistant", "Sunny. "), again]},
        "finished": {"messages": [ask, say("assistant", "Sunny.")], "add_generation_prompt": False},
        "late_system": {"messages": [ask, say("developer", "Use French."), system, again]},
        "parts": {"messages": [say("user", [{"type": "text", "text": "One "}, {"type": "text", "text": "two"}])]},
        "no_thinking": {"messages": [system, ask], "enable_thinking": False, "thinking": False},
        "reasoning": {
            "messages": [ask, say("assistant", "Sunny.", **thought), again],
            "enable_thinking": True,
            "thinking": True,
            "reasoning_effort": "high",
        },
        "inline_reasoning": {"messages": [ask, say("assistant", "<think>\nHm.\n</think>\n\nSunny."), again]},
        "tools": {"messages": [ask], "tools": tools},
    }
    rounds = {
        "call": [system, ask, say("assistant", "", tool_calls=[weather], **thought), sunny],
        "call_without_content": [ask, say("assistant", None, tool_calls=[weather]), sunny],
        "call_as_text": [ask, say("assistant", "", tool_calls=[call("call00001", "weather", '{"city": "A"}')]), sunny],
        "calls": [ask, say("assistant", "Checking.", tool_calls=[weather, route]), sunny, planned],
        "after_call": [ask, say("assistant", "", tool_calls=[weather]), sunny, say("assistant", "Clear."), again],
    }
    chats |= {name: {"messages": messages, "tools": tools} for name, messages in rounds.items()}
    return {name: {"add_generation_prompt": True, **chat} for name, chat in chats.items()}


class Raised(Exception):
    """The template called raise_exception."""


def raise_exception(message: str) -> NoReturn:
    raise Raised(message)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def parse_generation(_extension: Any, parser: Any) -> Any:
    next(parser.stream)
    return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def make_environment() -> Any:
    """Unlike transformers' sandbox, this one lets a template change its own lists and dicts, as Plimsoll does."""
    generation = type("Generation", (jinja2.ext.Extension,), {"tags": {"generation"}, "parse": parse_generation})
    environment = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals.update(
        raise_exception=raise_exception, bos_token="<s>", eos_token="</s>", tools=None, documents=None
    )
    return environment


def outcomes(environment: Any, source: str, variables: dict[str, Json]) -> Json:
    try:
        template = environment.from_string(source)
    except (jinja2.TemplateError, SyntaxError) as error:
        return {name: {"broken": str(error)} for name in variables}
    results: Json = {}
    for name, values in variables.items():
        try:
            results[name] = {"output": template.render(copy.deepcopy(values))}
        except Raised as error:
            results[name] = {"raised": str(error)}
        except (jinja2.TemplateError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            results[name] = {"broken": str(error)}
    return results


def templates(folder: Path, chats: dict[str, Json]) -> Iterator[tuple[str, str, dict[str, Json]]]:
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.suffix == ".jinja":
            yield name, path.read_bytes().decode(), chats
        elif path.name == "tokenizer_config.json":
            if isinstance(source := json.loads(path.read_bytes()).get("chat_template"), str):
                yield name, source, chats
        elif path.suffix == ".snippets":
            for line in filter(None, path.read_text(encoding="utf-8").split("\n")):
                yield name, line.replace("↵", "\n"), {"sample": SAMPLE}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", type=Path)
    arguments = parser.parse_args()
    environment = make_environment()
    chats = conversations()
    lines: list[Json] = [{**chats, "sample": SAMPLE}]
    for name, text, variables in templates(arguments.folder, chats):
        source = FIXED_DATE + text if "strftime_now" in text else text
        lines.append({"name": name, "source": source, "outcomes": outcomes(environment, source, variables)})
    arguments.cases.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
