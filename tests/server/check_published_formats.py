"""Calls in each family's own format, under its published template. `make check-published` runs this."""

import os
import re
from pathlib import Path

import pytest
from clients import every_client
from modelgen.chat_models import write_scripted

ARGUMENTS = (("code", "7"), ("count", "8"))


def call_of(start, argument, end):
    return start + "".join(argument.format(key, value, str(key == "code").lower()) for key, value in ARGUMENTS) + end


QWEN = call_of("<tool_call>\n<function=order>\n", "<parameter={}>\n{}\n</parameter>\n", "</function>\n</tool_call>")
GLM = call_of("<tool_call>order", "<arg_key>{}</arg_key><arg_value>{}</arg_value>", "</tool_call>")
MINIMAX = call_of(
    '<minimax:tool_call>\n<invoke name="order">\n',
    '<parameter name="{}">{}</parameter>\n',
    "</invoke>\n</minimax:tool_call>",
)
DEEPSEEK = call_of(
    '<|DSML|tool_calls>\n<|DSML|invoke name="order">\n',
    '<|DSML|parameter name="{0}" string="{2}">{1}</|DSML|parameter>\n',
    "</|DSML|invoke>\n</|DSML|tool_calls>",
).replace("|", "\uff5c")
CALLS = {
    "Qwen3.5-4B": QWEN,
    "Qwen3-Coder": QWEN,
    "GLM-4.7-Flash": GLM,
    "inclusionai-ling-3.0-flash": GLM.replace("<arg_", "\n<arg_"),
    "poolside-Laguna-S-2.1": GLM,
    "poolside-Laguna-XS-2.1": GLM.replace("<arg_", "\n<arg_"),
    "MiniMax-M2": MINIMAX,
    "deepseek-ai-DeepSeek-V4": DEEPSEEK,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_comes_back_as_a_call_in_every_api(serve, tmp_path, name):
    template = Path(os.environ["LLAMA_CPP"], "models/templates", f"{name}.jinja").read_text()
    reasons = "think>" in template
    call = CALLS[name]
    pieces = [*(["Hm.", "</think>"] if reasons else []), call[:30], call[30:]]
    model = write_scripted(tmp_path / "script.gguf", pieces, added=["</think>"], template=template)
    options = {"chat_template_kwargs": {"enable_thinking": True}} if reasons else {}
    for client in every_client(serve(model=model)):
        for question in (["Go"], []):  # the second time, the call and its result are in the history
            turn = client.ask(*question, tools=True, temperature=0, **options)
            assert (turn.calls, turn.ending) == ([("order", {"code": "7", "count": 8})], "calls")
            assert (turn.reasoning, turn.text) == ("Hm." if reasons else "", "")


ATEM = call_of('<atem:invoke name="order">\n', '<atem:parameter name="{}">{}</atem:parameter>\n', "</atem:invoke>\n")
# A script's tokens must differ, so a tag that comes again is spelled out.
MESSAGES = {
    "muse-glimmer": [
        *(" to=self", "<|message|>", "Hm.", "<|eom|>", "<|start|>", "assistant to=order<|message|>"),
        *("<atem:function_calls>\n", ATEM, "</atem:function_calls>"),
    ],
    "thinkingmachines-Inkling-2-Small": [
        *("<|message_model|>", "<|content_thinking|>", "Hm.", "<|end_message|>", "<|message_model|>order"),
        *("<|content_invoke_tool_json|>", '{"name":"order","args":{"code":"7","count":8}}<|end_message|>'),
    ],
}


@pytest.mark.parametrize("name", MESSAGES)
def test_a_call_in_a_message_of_its_own_comes_back_in_every_api(serve, tmp_path, name):
    template = Path(os.environ["LLAMA_CPP"], "models/templates", f"{name}.jinja").read_text()
    control = [piece for piece in MESSAGES[name] if re.fullmatch(r"<\|\w+\|>", piece) and piece != "<|end_message|>"]
    model = write_scripted(tmp_path / "script.gguf", MESSAGES[name], template=template, control=control)
    for client in every_client(serve(model=model)):
        for question in (["Go"], []):
            turn = client.ask(*question, tools=True, temperature=0)
            assert (turn.calls, turn.ending) == ([("order", {"code": "7", "count": 8})], "calls")
            assert (turn.reasoning, turn.text) == ("Hm.", "")
