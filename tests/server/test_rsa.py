"""The `reason` field of chat completions."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from modelgen.chat_models import write_scripted
from server_process import events_of, wait_until

PATH = "/v1/chat/completions"
PROBLEM = "What is 6 x 7?"
SETTINGS = {"rounds": 2, "parallel": 6, "subsample": 2, "chunk_tokens": 30, "tail_tokens": 10}
ENDLESS = {"rounds": 4, "parallel": 4, "chunk_tokens": 30000}


def request(reason=SETTINGS, **fields):
    return {"messages": [{"role": "user", "content": PROBLEM}], "reason": reason, **fields}


def test_it_gives_what_the_command_line_gives_whole_and_streamed(server, plimsoll, chat_model):
    flags = [word for key, value in SETTINGS.items() for word in ("--" + key.replace("_", "-"), value)]
    run = plimsoll("reason", chat_model, PROBLEM, *flags, "--seed", 5, "--json").json
    ask = {"model": "any", "messages": request()["messages"], "seed": 5, "extra_body": {"reason": SETTINGS}}
    whole = server.openai().chat.completions.create(**ask)
    assert whole.choices[0].message.content == run["aggregation"]["text"] == whole.reason["answer"] == run["answer"]
    assert whole.usage.completion_tokens == run["generated_tokens"]
    assert (whole.reason["width"], whole.reason["serial"]) == (4, True)
    served, own = whole.reason["rounds"][1], run["rounds"][1]
    assert [(t["tails"], t["completion_tokens"]) for t in served] == [(t["tails"], len(t["tokens"])) for t in own]

    chunks = list(server.openai().chat.completions.create(**ask, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == run["answer"]
    assert chunks[-1].reason == whole.reason


def test_traces_differ_where_the_default_is_greedy_unless_the_request_is_too(serve, tmp_path):
    model = write_scripted(tmp_path / "either.gguf", [[r"\boxed{1}", r"\boxed{2}"]])
    server = serve("--temperature", 0, model=model)

    def answers(**fields):
        reply = server.json(PATH, request(SETTINGS | {"rounds": 1, "parallel": 16}, seed=1, **fields))
        return {trace["answer"] for trace in reply["reason"]["rounds"][0]}

    assert answers() == {"1", "2"}
    assert len(answers(temperature=0)) == 1


def test_the_reply_is_a_trace_of_the_majority(scripted):
    server = scripted("<think>", "Hm.", "</think>", "So ", [r"\boxed{1}", r"\boxed{2}"], ". More")
    reply = server.json(PATH, request(SETTINGS | {"parallel": 5}, stop=". M"))
    answers = [trace["answer"] for trace in reply["reason"]["rounds"][-1]]
    answer = max("12", key=answers.count)
    assert (reply["reason"]["answer"], reply["reason"]["votes"]) == (answer, answers.count(answer))
    message = reply["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Hm.", rf"So \boxed{{{answer}}}")
    assert reply["usage"]["completion_tokens"] == 10 * 7
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 9 * 7 + 3


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (request({}), "context_length_exceeded", "reason.chunk_tokens"),
        (request(SETTINGS | {"auto_serial": False}), "context_length_exceeded", "reason.auto_serial"),
        (request(SETTINGS | {"subsample": 7}), "invalid_request", "reason.subsample"),
        (request(SETTINGS | {"rounds": 64, "parallel": 1024}), "invalid_request", "for replies"),
        (request({"preset": "huge"}), "invalid_request", "paper-16k"),
        (request("yes"), "invalid_request", "reason"),
        (request(logprobs=True), "invalid_request", "logprobs"),
        (request() | {"messages": [{"role": "system", "content": "x"}]}, "invalid_request", "last message"),
    ],
)
def test_refusals_name_the_field(server, body, code, words):
    error = server.json(PATH, body, status=400)["error"]
    assert error["code"] == code and words in error["message"]


def test_max_tokens_bounds_each_trace(server):
    reply = server.json(PATH, request({"preset": "paper-16k"}, max_tokens=8, ignore_eos=True))
    assert reply["usage"]["completion_tokens"] == 9 * 8 and reply["choices"][0]["finish_reason"] == "length"


def test_keep_alives_show_progress_others_are_served_and_a_disconnect_stops_it(serve):
    server = serve("--context", 65536, "--parallel", 5, "--keep-alive", 0.02)
    connection = server.send(PATH, request(ENDLESS, stream=True, ignore_eos=True))
    response = connection.getresponse()
    next(event for event in events_of(response) if event.get("reason", {}).get("completion_tokens", 0) > 0)
    assert server.json("/v1/completions", {"prompt": "x", "max_tokens": 2})["choices"]
    response.close()
    connection.close()
    wait_until(lambda: not server.requests_in_progress())
    assert server.metrics()['requests_total{outcome="cancelled"}'] == 1
    assert server.json(PATH, request())["reason"]["width"] == 5


@pytest.mark.measures_memory
def test_many_at_once_in_the_least_memory(serve, plimsoll, chat_model):
    least = plimsoll("plan", chat_model, "--serve", "--context", 512, "--threads", 1, "--json").json["min_memory_bytes"]
    server = serve("--context", 512, "--memory", least)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: server.json(PATH, request(seed=1)), range(6)))
    assert replies[0]["reason"]["width"] < 4
    assert all(reply["choices"] == replies[0]["choices"] for reply in replies)
