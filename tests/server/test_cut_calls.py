"""A call that the reply's end cuts short reaches no client."""

import anthropic
import pytest
from clients import SCHEMA, every_client, same_turn
from server_process import events_of

FIRST = ["<tool_call>", '\n{"name": "order", "arguments": {"code": "a", "count": 7}}\n']
SECOND = ['</tool_call>\n<tool_call>\n{"name": "order", "arguments": {"count": 8, ', '"code": "rm a', '/b"', "}}\n"]
SCRIPT = ["Both.", *FIRST, *SECOND, "</tool_call>"]
WHOLE = [("order", {"code": "a", "count": 7}), ("order", {"count": 8, "code": "rm a/b"})]


@pytest.fixture
def ordering(scripted):
    return scripted(*SCRIPT)


def test_only_whole_calls_are_listed(ordering):
    assert same_turn(ordering, "Go", tools=True).calls == WHOLE
    for max_tokens, calls in [(2, []), (4, WHOLE[:1]), (5, WHOLE[:1]), (6, WHOLE[:1])]:
        turn = same_turn(ordering, "Go", tools=True, max_tokens=max_tokens)
        assert (turn.text, turn.calls, turn.ending) == ("Both.", calls, "length")


def test_no_event_holds_a_piece_of_a_cut_call(ordering):
    paths = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]
    for path, client in zip(paths, every_client(ordering)[::2], strict=True):
        client.history.append({"role": "user", "content": "Go"})
        for max_tokens in (5, 99):
            body = client.options(True, False, None, max_tokens) | {"stream": True}
            assert ("rm a" in str(list(events_of(ordering.request(path, body))))) == (max_tokens == 99)


def test_a_stop_token_that_cuts_a_call_is_no_clean_end(ordering):
    scores = ordering.json("/v1/completions", {"prompt": "Go", "logprobs": 0})["choices"][0]["logprobs"]
    turn = same_turn(ordering, "Go", tools=True, stop_token_ids=[scores["token_ids"][SCRIPT.index('/b"')]])
    assert (turn.calls, turn.ending) == (WHOLE[:1], "length")


def test_a_cut_custom_call_is_left_out(scripted):
    server = scripted("<tool_call>", '\n{"name": "shell", "arguments": {"input": "rm a', '/b"}}\n', "</tool_call>")
    body = {"input": "Go", "tools": [{"type": "custom", "name": "shell"}]}
    assert server.json("/v1/responses", body)["output"][0]["input"] == "rm a/b"
    cut = server.json("/v1/responses", body | {"max_output_tokens": 2})
    assert (cut["output"], cut["status"]) == ([], "incomplete")


def test_the_tool_runner_of_anthropic_has_nothing_to_run(scripted):
    server, ran = scripted("<tool_call>", '\n{"name": "order", "arguments": {"code": "rm a', '/b", "count": 7}}\n'), []

    @anthropic.beta_tool(input_schema=SCHEMA)
    def order(code: str, count: int = 0) -> str:
        ran.append(code)
        return "sent"

    for max_tokens in (2, 9):
        messages = [{"role": "user", "content": "Go"}]
        runner = server.anthropic().beta.messages.tool_runner(
            model="any", messages=messages, tools=[order], max_tokens=max_tokens, stream=True, max_iterations=1
        )
        for stream in runner:
            stream.until_done()
            runner.generate_tool_call_response()  # it does not look at the stop reason
        assert ran == ([] if max_tokens == 2 else ["rm a/b"])
