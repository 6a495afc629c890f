"""gpt-oss's format, from models that say what a script gives them."""

import json
from pathlib import Path

import jsonschema
import pytest
from clients import SCHEMA, Chat, every_client, same_turn
from modelgen.chat_models import write_scripted

TEMPLATE = (Path(__file__).parent.parent / "data" / "templates" / "channels.jinja").read_text()
CONTROL = [f"<|{name}|>" for name in ("start", "channel", "constrain", "message", "end", "call", "return")]
# A script's tokens must differ, so the second header's tags are spelled out.
THOUGHT = ["<|channel|>", "analysis", "<|message|>", "Let me", " think.", "<|end|>", "<|start|>", "assistant"]
ANSWER = [*THOUGHT, "<|channel|>final<|message|>", "It is", " seven.", "<|return|>", "Never said."]
CALL = [*THOUGHT, "<|channel|>commentary to=functions.order ", "<|constrain|>", "json<|message|>"]
NO_REASONING = {"reasoning_effort": "none", "reasoning": {"effort": "none"}, "thinking": {"type": "disabled"}}


@pytest.fixture
def script(tmp_path):
    return lambda *pieces: write_scripted(tmp_path / "script.gguf", pieces, template=TEMPLATE, control=CONTROL)


def test_reasoning_then_an_answer(serve, plimsoll, script):
    model = script(*ANSWER)
    turn = same_turn(serve(model=model), "Go", temperature=0)
    assert (turn.reasoning, turn.text, turn.ending) == ("Let me think.", "It is seven.", "stop")
    run = ["run", model, "Go", "--temperature", 0]
    assert plimsoll(*run).stdout == "<think>\nLet me think.\n</think>\n\nIt is seven.\n"
    stopped = plimsoll(*run, "--json", "--stop", "e", "--stop", "final").json
    assert (stopped["text"], stopped["finish_reason"]) == ("<think>\nLet me think.\n</think>\n\nIt is s", "stop")
    assert stopped["prompt_tokens"] == turn.prompt_tokens


def test_a_call_and_its_result(serve, script):
    server = serve(model=script(*CALL, '{"code": "007", ', '"count": 7}', "<|call|>", "Never said."))
    seconds = []
    for client in every_client(server):
        first = client.ask("Go", tools=True, temperature=0)
        assert (first.reasoning, first.text, first.ending) == ("Let me think.", "", "calls")
        assert first.calls == [("order", {"code": "007", "count": 7})]
        seconds.append(client.ask(tools=True, temperature=0))
        assert seconds[-1].cached_tokens >= first.prompt_tokens
    assert all(second == seconds[0] for second in seconds), "every API gives the reasoning back to the template"


def test_a_model_that_knows_nothing_is_held_to_the_call_or_the_schema(serve, script):
    for seed, client in enumerate(every_client(serve(model=script()))):
        [(name, arguments)] = client.ask("Go", must_call=True, seed=seed, max_tokens=400, **NO_REASONING).calls
        assert name == "order"
        jsonschema.validate(arguments, SCHEMA)
        jsonschema.validate(json.loads(client.ask(schema=SCHEMA, seed=seed, **NO_REASONING).text), SCHEMA)


def test_the_effort_reaches_the_template(serve, script):
    server = serve(model=script(*ANSWER))
    efforts = ({}, {"reasoning_effort": "medium"}, {"reasoning_effort": "low"})
    default, medium, low = (Chat(server, False).ask("Go", **effort).prompt_tokens for effort in efforts)
    assert default == medium > low
