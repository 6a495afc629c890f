"""What is particular to each API."""

import json
import math

import anthropic
import openai
import pytest
from server_process import events_of, wait_until

HELLO = [{"role": "user", "content": "Hello"}]


def test_models_give_the_planned_window(server):
    [model] = server.openai().models.list()
    assert (model.id, model.context_length, model.max_model_len) == ("chat", 4096, 4096)
    assert server.openai().models.retrieve("any").id == "chat"
    assert [model.id for model in server.anthropic().models.list()] == ["chat"]


def test_chat_logprobs_have_every_digit(server, plimsoll, chat_model):
    run = plimsoll("run", chat_model, "Hello", "--temperature", 0, "--max-tokens", 12, "--json").json
    options = {"messages": HELLO, "temperature": 0, "max_tokens": 12, "logprobs": True, "top_logprobs": 3}
    create = server.openai().chat.completions.create
    whole = create(model="any", **options).choices[0].logprobs.content
    choices = [chunk.choices[0] for chunk in create(model="any", stream=True, **options)]
    assert [entry for choice in choices if choice.logprobs for entry in choice.logprobs.content] == whole
    assert [(entry.id, entry.logprob) for entry in whole] == list(zip(run["tokens"], run["logprobs"], strict=True))
    assert bytes(byte for entry in whole for byte in entry.bytes).decode(errors="replace") == run["text"]
    for entry in whole:
        first, second, third = (other.logprob for other in entry.top_logprobs)
        assert entry.logprob == first >= second >= third
        assert math.exp(first) + math.exp(second) + math.exp(third) < 1


def test_completions_of_text_and_of_ids(server, plimsoll, chat_model):
    run = plimsoll("run", chat_model, "xyz", "--raw", "--temperature", 0, "--max-tokens", 16, "--json").json
    for prompt in ("xyz", ["xyz"], list(b"xyz"), [list(b"xyz")]):
        options = {"model": "any", "prompt": prompt, "temperature": 0, "logprobs": 2}
        body = server.json("/v1/completions", options)
        [choice] = body["choices"]
        assert (choice["text"], choice["logprobs"]["token_logprobs"]) == (run["text"], run["logprobs"])
        for token, top in zip(choice["logprobs"]["tokens"], choice["logprobs"]["top_logprobs"], strict=True):
            assert len(top) == 2 and max(top, key=top.get) == token
    assert body["usage"]["prompt_tokens_details"]["cached_tokens"] >= 2
    chunks = [event["choices"][0] for event in events_of(server.request("/v1/completions", options | {"stream": True}))]
    assert "".join(chunk["text"] for chunk in chunks) == run["text"]
    assert [i for chunk in chunks if chunk["logprobs"] for i in chunk["logprobs"]["token_ids"]] == run["tokens"]


def test_count_tokens_agrees_with_usage_and_counts_past_the_context(server):
    messages = server.anthropic().messages
    options = {"model": "any", "messages": HELLO, "system": "Be brief.", "tools": [{"name": "t", "input_schema": {}}]}
    usage = messages.create(max_tokens=1, **options).usage
    assert messages.count_tokens(**options).input_tokens == usage.input_tokens + usage.cache_read_input_tokens
    assert messages.count_tokens(model="any", messages=[{"role": "user", "content": "x" * 5000}]).input_tokens > 5000


def test_a_changing_billing_line_does_not_break_reuse(server):
    def usage(nonce):
        blocks = [f"x-anthropic-billing-header: cch={nonce};", "You are an agent."]
        system = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in blocks]
        return server.json("/v1/messages?beta=true", {"system": system, "messages": HELLO, "max_tokens": 1})["usage"]

    assert usage(1)["input_tokens"] > 10
    assert usage(2)["input_tokens"] <= 1


def test_messages_name_their_stop_sequence_and_go_on_from_a_prefill(scripted):
    create = scripted("one ", "two ", "three").anthropic().messages.create
    reply = create(model="any", messages=HELLO, max_tokens=9, stop_sequences=["four", "two"])
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ("one ", "stop_sequence", "two")
    prefilled = create(model="any", messages=[*HELLO, {"role": "assistant", "content": "xyz"}], max_tokens=9).usage
    assert prefilled.input_tokens + prefilled.cache_read_input_tokens == reply.usage.input_tokens + 3


def test_custom_and_namespaced_tools(scripted):
    call = '\n{"name": "files__patch", "arguments": {"input": "a\\n\\"b\\""}}\n'
    server = scripted("<tool_call>", call, "</tool_call>")
    tools = [{"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "patch"}]}]
    body = {"input": HELLO, "tools": [*tools, {"type": "web_search"}]}
    first = server.json("/v1/responses", body)
    [item] = first["output"]
    expected = {"type": "custom_tool_call", "namespace": "files", "name": "patch", "input": 'a\n"b"'}
    assert item.items() >= expected.items()
    events = list(events_of(server.request("/v1/responses", body | {"stream": True})))
    assert events[-2]["item"].items() >= expected.items()

    output = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "done"}
    second = server.json("/v1/responses", body | {"input": [*HELLO, item, output]})
    assert second["usage"]["input_tokens_details"]["cached_tokens"] >= first["usage"]["input_tokens"]


def test_what_clients_really_send_is_accepted(server):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "Hello", "name": "someone"},
        {"role": "assistant", "content": None},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "t", "arguments": ""}}]},
        {"role": "tool", "tool_call_id": "1", "content": ""},
        {"role": "system", "content": "A reminder."},
        *HELLO,
    ]
    body = {"messages": messages, "max_tokens": 1, "tools": [], "stop": None, "logit_bias": {}, "n": 1.0, "big": 10**30}
    text = b"\xef\xbb\xbf" + json.dumps(body, indent=1).replace("\n", "\r\n").encode()
    assert server.json("/v1/chat/completions", text)["model"] == "chat"
    assert server.json("/v1/chat/completions", iter([text[:9], text[9:]]))["usage"]["completion_tokens"] == 1


def test_overflow_in_the_form_that_each_client_knows(serve):
    server = serve("--context", 512)
    messages = [{"role": "system", "content": "The code is 7."}, {"role": "user", "content": "x" * 700 + " Code?"}]
    tokens = server.json("/v1/messages/count_tokens", {"messages": messages})["input_tokens"]
    words = f"prompt is too long: {tokens} tokens > 512 maximum. This model's maximum context length is 512 tokens."
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError) as caught:
            server.openai().chat.completions.create(model="any", messages=messages, stream=stream)
        assert (caught.value.code, caught.value.body["message"]) == ("context_length_exceeded", words)
        with pytest.raises(anthropic.BadRequestError) as caught:
            server.anthropic().messages.create(model="any", messages=messages, max_tokens=9, stream=stream)
        assert caught.value.body["error"] == {"type": "invalid_request_error", "message": words}
    assert server.json("/v1/responses", {"input": messages}, status=400)["error"]["message"] == words
    *_, last = events_of(server.request("/v1/responses", {"input": messages, "stream": True}))
    assert last["type"] == "response.failed"
    assert last["response"]["error"] == {"code": "context_length_exceeded", "message": words}

    assert server.json("/v1/completions", {"prompt": [1] * 511, "max_tokens": -1})["usage"]["completion_tokens"] == 1
    for prompt in ([1] * 512, "x" * 100_000):
        assert (
            server.json("/v1/completions", {"prompt": prompt}, status=400)["error"]["code"] == "context_length_exceeded"
        )


def image(kind):
    return [{"role": "user", "content": [{"type": kind}]}]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("chat/completions", {"messages": image("image_url")}, "messages[0].content[0].type is 'image_url'"),
        ("responses", {"input": image("input_image")}, "reads only text"),
        ("messages", {"messages": image("document")}, "reads only text"),
        ("messages", {"messages": image("text")}, "messages[0].content[0].text is missing"),
        ("messages", {"messages": image(None)}, "messages[0].content[0].type is missing"),
        ("chat/completions", {}, "messages is missing"),
        ("chat/completions", {"messages": []}, "message"),
        ("chat/completions", {"messages": [5]}, "messages[0] must be an object"),
        ("chat/completions", {"messages": [{"role": "robot"}]}, "'robot'"),
        ("chat/completions", {"messages": HELLO, "n": 0}, "n must be a whole number from 1 to 128"),
        ("chat/completions", {"messages": HELLO, "max_tokens": 0}, "max_tokens must be"),
        ("chat/completions", {"messages": HELLO, "temperature": -1}, "temperature"),
        ("chat/completions", {"messages": HELLO, "top_logprobs": 21}, "from 0 to 20"),
        ("chat/completions", {"messages": HELLO, "logit_bias": {"9999": 5}}, "logit_bias.9999 is not a token id"),
        ("chat/completions", {"messages": HELLO, "stop": ["x"] * 257}, "256 strings at most"),
        ("chat/completions", {"messages": HELLO, "tool_choice": {"function": {"name": "absent"}}}, "tool"),
        ("chat/completions", {"messages": HELLO * 4000}, "list items"),
        ("completions", {"prompt": ["a", 5]}, "must be a string"),
        ("completions", {"prompt": [10**6]}, "vocabulary"),
        ("completions", {"prompt": [-1]}, "token ids"),
        ("completions", {"prompt": ""}, "empty"),
        ("responses", {"input": "Hello", "previous_response_id": "resp_1"}, "keeps none"),
        ("messages", b"", "not valid JSON"),
        ("messages", b'{"messages": "\xff"}', "not valid JSON"),
        ("messages", b"[]", "the body must be an object"),
        ("messages", b"[" * 9999 + b"]" * 9999, "64 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_are_told_what_is_wrong(server, path, body, words):
    error = server.json(f"/v1/{path}", body, status=400)["error"]
    assert error["type"] == "invalid_request_error"
    assert words in error["message"]


def test_the_log_says_where_the_prefix_diverged(serve):
    server = serve()
    for number, prompt in enumerate(([1] * 50, [1] * 60, [1] * 20 + [2] * 20), 1):
        server.json("/v1/completions", {"prompt": prompt, "max_tokens": 1})
        wait_until(lambda line=f"#{number} /v1": line in server.log())
    assert "prompt 50 tokens, 0 cached (new)" in server.log()
    assert "prompt 60 tokens, 50 cached (extends #1)" in server.log()
    assert "prompt 40 tokens, 20 cached (diverges from #2 at token 20)" in server.log()
    metrics = server.metrics()
    assert [metrics[f"{name}_tokens_total"] for name in ("prompt", "cached", "reply")] == [150, 70, 3]
    assert metrics['requests_total{outcome="completed"}'] == 3
