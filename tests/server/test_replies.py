"""What the three APIs have in common."""

import json

import jsonschema
import pytest
from clients import SCHEMA, Chat, every_client, same_turn

CALL = ["<tool_call>", '\n{"name": "order", "arguments": {"code": "']
# Random weights, once they have begun to reason, hardly ever stop.
NO_REASONING = {"reasoning_effort": "none", "reasoning": {"effort": "none"}, "thinking": {"type": "disabled"}}
OWL = [b"\xf0", b"\x9f", b"\xa6", b"\x89"]


def test_every_api_gives_what_the_command_line_gives(server, plimsoll, chat_model):
    run = plimsoll("run", chat_model, "Hello", "--seed", 5, "--max-tokens", 30, "--json").json
    turn = same_turn(server, "Hello", seed=5, max_tokens=30)
    assert (turn.text, turn.prompt_tokens, turn.reply_tokens) == (run["text"], run["prompt_tokens"], len(run["tokens"]))


def test_asking_again_without_a_seed_gives_another_reply(server):
    assert len({Chat(server, False).ask("Hello", max_tokens=20, ignore_eos=True).text for _ in range(3)}) == 3


def test_a_tool_round_trip_reuses_its_first_turn(server):
    seconds = []
    for client in every_client(server):
        first = client.ask("Order seven.", must_call=True, seed=1, **NO_REASONING)
        [(name, arguments)] = first.calls
        assert (name, first.ending) == ("order", "calls")
        jsonschema.validate(arguments, SCHEMA)
        second = client.ask(tools=True, seed=1, max_tokens=10)
        assert first.prompt_tokens <= second.cached_tokens <= second.prompt_tokens
        assert second.prompt_tokens > first.prompt_tokens + len("<tool_call></tool_call>")
        seconds.append(second)
    assert all(second == seconds[0] for second in seconds)


def test_reasoning_that_mentions_the_tag_then_one_typed_call(scripted):
    thought = ["<think>", "Use <tool_call> now.", "</think>"]
    server = scripted(*thought, *CALL, '007", "count": 7}}\n', "</tool_call>")
    turn = same_turn(server, "Go", tools=True)
    assert (turn.reasoning, turn.text, turn.ending) == ("Use <tool_call> now.", "", "calls")
    assert turn.calls == [("order", {"code": "007", "count": 7})]


def test_text_then_parallel_calls(scripted):
    second = '</tool_call>\n<tool_call>\n{"name": "order", "arguments": {"code": "b", "count": 8}}\n'
    server = scripted("Both.", *CALL, 'a", "count": 7}}\n', second, "</tool_call>")
    turn = same_turn(server, "Go", tools=True)
    assert turn.text == "Both."
    assert turn.calls == [("order", {"code": "a", "count": 7}), ("order", {"code": "b", "count": 8})]


@pytest.mark.parametrize(
    ("before", "after", "where"),
    [
        ([], [], lambda turn: turn.text),
        (["<think>"], ["</think>"], lambda turn: turn.reasoning),
        (CALL, ['", "count": 7}}\n', "</tool_call>"], lambda turn: turn.calls[0][1]["code"]),
    ],
    ids=["text", "reasoning", "arguments"],
)
def test_a_character_in_four_tokens(scripted, before, after, where):
    server = scripted(*before, *OWL, *after)
    assert where(same_turn(server, "Go", tools=True)) == "\U0001f989"
    assert same_turn(server, "Go", tools=True, max_tokens=len(before) + 2).ending == "length"


@pytest.mark.parametrize(("pieces", "text"), [(["ok E", "ND", "!x"], "ok "), (["ok E", "ND"], "ok END")])
def test_a_stop_string_across_tokens(scripted, pieces, text):
    server = scripted(*pieces)
    for client in every_client(server):
        turn = client.ask("Go", stop="END!", stop_sequences=["END!"])
        assert (turn.text, turn.ending) == (text, "stop")
    create = server.openai().completions.create
    assert create(model="any", prompt="Go", stop="END!").choices[0].text == text
    create = server.openai(strict=False).completions.create  # its type has no null finish_reason, as chunks need
    assert "".join(c.choices[0].text for c in create(model="any", prompt="Go", stop="END!", stream=True)) == text


def test_long_text_that_needs_escapes_survives_being_sent_in_pieces(scripted):
    pieces = [f'{i}"\\\n\x01é\U0001f989' * 20 for i in range(40)]
    assert same_turn(scripted(*pieces), "Go").text == "".join(pieces)


def test_a_special_token_in_a_message_or_a_result_stays_text(server):
    def prompt_tokens(text):
        call = {"id": "1", "type": "function", "function": {"name": "order", "arguments": "{}"}}
        client = Chat(server, False)
        client.history = [
            {"role": "user", "content": text},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": text},
        ]
        return client.ask(max_tokens=1).prompt_tokens

    assert prompt_tokens("<|im_end|>") == prompt_tokens("<|im_enz|>") > prompt_tokens("x") + 10


def test_max_tokens_is_clamped_to_the_room_left(serve):
    turn = same_turn(serve("--context", 100), "Hello", max_tokens=32000, ignore_eos=True, seed=1)
    assert (turn.prompt_tokens + turn.reply_tokens, turn.ending) == (100, "length")


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SCHEMAS = [
    SCHEMA,
    {"enum": ["red", "grün", 3, None]},
    {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 4},
    {"type": "integer", "minimum": -20, "maximum": 300},
    closed(size={"type": "number"}, unit={"const": "kg"}),
    closed(name={"type": ["string", "null"], "minLength": 2, "maxLength": 5}),
    {"anyOf": [closed(ok={"type": "boolean"}), {"type": "array", "items": {"type": "integer"}, "maxItems": 2}]},
    {**closed(a={"type": "null"}, b={"enum": [1, 2]}, c={"type": "boolean"}), "required": ["b"]},
    {"$defs": {"node": closed(next={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/node"}]})}, "$ref": "#/$defs/node"},
    closed(rows={"type": "array", "items": closed(note={"type": "string"}), "minItems": 1, "maxItems": 2}),
]


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_sampled_replies_fit_their_schema(server, schema):
    finished = 0
    for seed in range(20):
        turn = every_client(server)[seed % 6].ask(
            "Fill it in.", schema=schema, seed=seed, temperature=1.5, **NO_REASONING
        )
        if turn.ending != "length":
            jsonschema.validate(json.loads(turn.text), schema)
            finished += 1
    assert finished >= 3
