"""Routes without /v1, tokens, and seeds."""

import pytest

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.mark.parametrize("route", ["/chat/completions", "/completions", "/responses", "/messages"])
def test_the_version_may_be_left_out(server, route):
    prompt = {"/completions": {"prompt": "Hello"}, "/responses": {"input": "Hello"}}.get(route, {"messages": HELLO})
    body = prompt | {"max_tokens": 1}
    assert server.json(route, body).keys() == server.json(f"/v1{route}?beta=true", body).keys()


def test_and_so_for_the_other_routes(server):
    assert server.json("/models") == server.json("/v1/models")
    assert server.json("/models/a%2Fb")["id"] == "chat"
    assert server.json("/v1/health") == {"status": "ok"}
    assert server.json("/messages/count_tokens", {"messages": HELLO})["input_tokens"] > 0


def test_tokens_are_those_of_a_completion_and_give_the_text_back(server):
    text = "<|im_start|>Café 🦊"
    tokens = server.json("/tokenize", {"content": text})["tokens"]
    assert server.json("/detokenize", {"tokens": tokens}) == {"content": text}
    plain = server.json("/tokenize", {"content": text, "parse_special": False})["tokens"]
    assert plain[-len(tokens) + 1 :] == tokens[1:] and tokens[0] not in plain

    pieces = server.json("/tokenize", {"content": text, "with_pieces": True})["tokens"]
    assert [piece["id"] for piece in pieces] == tokens
    assert [piece["piece"] for piece in pieces[:7]] == ["<|im_start|>", "C", "a", "f", [0xC3], [0xA9], " "]

    whole = server.json("/tokenize", {"content": "Hello", "add_special": True})["tokens"]
    ask = {"max_tokens": 2, "seed": 1, "logprobs": 0}
    replies = [server.json("/v1/completions", ask | {"prompt": prompt})["choices"] for prompt in ("Hello", whole)]
    assert replies[0] == replies[1]
    assert server.json("/tokenize", {"content": ""}) == {"tokens": []}


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("/tokenize", {"prompt": "x"}, "content"),
        ("/tokenize", {"content": "x" * 200_000}, "send it in parts"),
        ("/detokenize", {}, "tokens"),
        ("/detokenize", {"tokens": [10**6]}, "the vocabulary ends at"),
    ],
)
def test_token_routes_name_what_is_wrong(server, route, body, words):
    assert words in server.json(route, body, status=400)["error"]["message"]


def test_only_a_seed_repeats_a_reply(serve):
    def reply(server, **fields):
        body = {"prompt": "Once", "temperature": 2, "max_tokens": 30, "ignore_eos": True, "logprobs": 0} | fields
        return tuple(server.json("/v1/completions", body)["choices"][0]["logprobs"]["token_ids"])

    first, restarted, seeded = serve("--context", 256), serve("--context", 256), serve("--context", 256, "--seed", 0)
    assert len({reply(first), reply(first), reply(restarted), reply(restarted, seed=-1)}) == 4
    assert reply(seeded) == reply(seeded) == reply(first, seed=0) != reply(seeded, seed=1)
