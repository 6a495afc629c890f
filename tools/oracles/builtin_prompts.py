"""Writes the prompts that the makers' own code gives, for the templates in src/text/builtin_templates.cc to match.

    python tools/oracles/builtin_prompts.py chat_template.jinja encoding_dsv32.py tests/data/builtin_prompts.json

The first file is from zai-org/GLM-5.2 on huggingface.co, and the second from deepseek-ai/DeepSeek-V3.2.
"""

import argparse
import copy
import json
import runpy
from collections.abc import Callable
from pathlib import Path

from template_cases import Json, conversations, make_environment


def chats() -> dict[str, Json]:
    """Shapes that Plimsoll never passes on are left out, and each setting is tried where it matters."""
    usual = conversations()
    names = ["question", "turns", "no_thinking", "reasoning", "inline_reasoning", "calls"]
    again = usual["after_call"]["messages"][-2:]
    return {name: usual[name] for name in names} | {
        "call_while_thinking": {**usual["call"], "tools": None, "enable_thinking": True},
        "call_before_question": {
            **usual["reasoning"],
            "messages": usual["call"]["messages"] + again,
            "reasoning_effort": "max",
        },
        "kept_reasoning": {**usual["reasoning"], "clear_thinking": False},
    }


def deepseek_prompt(encode: Callable[..., str], chat: Json) -> str:
    """Its program takes the tools in the system message, and arguments as text."""
    messages = copy.deepcopy(chat["messages"])
    if chat.get("tools"):
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system"})
        messages[0]["tools"] = chat["tools"]
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return encode(messages, thinking_mode="thinking" if chat.get("enable_thinking") else "chat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("glm", "deepseek", "prompts"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    glm = make_environment().from_string(arguments.glm.read_text(encoding="utf-8"))
    encode = runpy.run_path(str(arguments.deepseek))["encode_messages"]
    cases = [
        {"name": name, "variables": chat, "glm": glm.render(chat), "deepseek": deepseek_prompt(encode, chat)}
        for name, chat in chats().items()
    ]
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    arguments.prompts.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
