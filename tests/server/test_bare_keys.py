"""Gemma 4's format, from models that say what a script gives them."""

from pathlib import Path

import pytest
from clients import every_client, same_turn
from modelgen.chat_models import write_scripted

TEMPLATE = (Path(__file__).parent.parent / "data" / "templates" / "bare_keys.jinja").read_text()
PAIRED = ("turn", "channel", "tool", "tool_call", "tool_response")
CONTROL = ['<|"|>', "<|think|>", *(tag for name in PAIRED for tag in (f"<|{name}>", f"<{name}|>"))]
THOUGHT = ["<|channel>", "thought\n", "Let me", " think.", "<channel|>"]
# A script's tokens must differ, so the second quote is spelled out.
CALL = ["<|tool_call>", "call:order{code:", '<|"|>', '"7"', '<|"|>,count:7', "}", "<tool_call|>", "<|tool_response>"]
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


@pytest.fixture
def script(serve, tmp_path):
    def served(*pieces):
        return serve(model=write_scripted(tmp_path / "script.gguf", pieces, template=TEMPLATE, control=CONTROL))

    return served


def test_reasoning_then_an_answer(script):
    turn = same_turn(script(*THOUGHT, "Seven.", "<turn|>", "Never said."), "Go", temperature=0, **THINKING)
    assert (turn.reasoning, turn.text, turn.ending) == ("Let me think.", "Seven.", "stop")


def test_a_call_and_its_result(script):
    for client in every_client(script("On it.", *CALL, "Never said.")):
        for question in (["Go"], []):
            turn = client.ask(*question, tools=True, temperature=0)
            assert (turn.text, turn.calls, turn.ending) == ("On it.", [("order", {"code": '"7"', "count": 7})], "calls")


def test_a_cut_call_reaches_no_client(script):
    for client in every_client(script(*CALL)):
        turn = client.ask("Go", tools=True, temperature=0, max_tokens=CALL.index("}"))
        assert (turn.text, turn.calls, turn.ending) == ("", [], "length")
