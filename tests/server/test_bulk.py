"""Bursts of requests, and several replies to one."""

import json

import pytest
from server_process import allow_open_files, events_of

HELLO = [{"role": "user", "content": "Hello"}]
SEEDED = {"seed": 3, "temperature": 1, "max_tokens": 6, "ignore_eos": True}


@pytest.mark.parametrize("count", [pytest.param(1000, marks=pytest.mark.slow), 60])
@pytest.mark.parametrize("constraint", [{}, {"guided_choice": ["yes", "no"]}])
def test_a_burst_waits_and_is_answered(serve, count, constraint):
    allow_open_files()
    server = serve("--context", 256)
    body = {"messages": HELLO, "max_tokens": 2, "user": "x" * 1500} | constraint
    connections = [server.send("/v1/chat/completions", body, {"User-Agent": "x" * 600}) for _ in range(count)]
    assert [connection.getresponse().status for connection in connections] == [200] * count
    for connection in connections:
        connection.close()


def test_n_gives_different_replies_of_which_the_first_is_the_usual(server):
    create = server.openai().chat.completions.create
    one, three = (create(model="any", messages=HELLO, n=n, extra_body=SEEDED) for n in (1, 3))
    texts = [choice.message.content for choice in three.choices]
    assert [choice.index for choice in three.choices] == [0, 1, 2] and len(set(texts)) == 3
    assert texts[0] == one.choices[0].message.content
    assert (three.usage.prompt_tokens, three.usage.completion_tokens) == (one.usage.prompt_tokens, 18)

    *chunks, last = create(
        model="any", messages=HELLO, n=3, stream=True, stream_options={"include_usage": True}, extra_body=SEEDED
    )
    deltas = [chunk.choices[0] for chunk in chunks]
    assert ["".join(each.delta.content or "" for each in deltas if each.index == i) for i in range(3)] == texts
    assert last.usage.completion_tokens == 18


@pytest.mark.parametrize("parallel", [1, 4])
def test_several_prompts_are_each_answered_as_if_alone(serve, parallel):
    server = serve("--context", 256, "--parallel", parallel)
    prompts = [[i + 1, 2, 3][: 1 + i % 3] for i in range(64)]
    ask = SEEDED | {"echo": True, "logprobs": 1}
    reply = server.json("/v1/completions", ask | {"prompt": prompts, "n": 2})
    assert [choice.pop("index") for choice in reply["choices"]] == list(range(128))
    assert reply["usage"]["prompt_tokens"] == sum(map(len, prompts))
    for i in (0, 1, 63):
        alone = server.json("/v1/completions", ask | {"prompt": prompts[i], "n": 2})["choices"]
        assert [{**choice, "index": 0} for choice in alone] == [
            c | {"index": 0} for c in reply["choices"][2 * i : 2 * i + 2]
        ]
    events = list(events_of(server.request("/v1/completions", SEEDED | {"prompt": ["a", "b"], "stream": True})))
    assert [event["choices"][0]["index"] for event in events if event["choices"][0]["finish_reason"]] == [0, 1]


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("/v1/completions", {"prompt": ["a"] * 65, "n": 2}, "more than 128 replies"),
        ("/v1/completions", {"prompt": ["a", "1" * 5000]}, "prompt is too long"),
        ("/v1/completions", {"prompt": "a", "n": 2, "best_of": 3}, "best_of"),
        ("/v1/completions", {"prompt": "a", "n": 128, "guided_regex": "a+"}, "send it in parts"),
        ("/v1/responses", {"input": "a", "n": 2}, "chat and text completions"),
    ],
)
def test_too_much_is_refused_at_once(server, route, body, words):
    assert words in json.dumps(server.json(route, body, status=400))
