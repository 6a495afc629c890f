"""Access, limits, and clients that wait, leave or read slowly."""

import http.client
import itertools
import json
import os
import socket

import anthropic
import openai
import pytest
from server_process import events_of, wait_until

HELLO = [{"role": "user", "content": "Hello"}]
SHORT = {"prompt": "x", "max_tokens": 1}
ENDLESS = {"prompt": "x", "max_tokens": 10**6, "ignore_eos": True}


def test_the_key_in_either_header(serve):
    server = serve(env=os.environ | {"PLIMSOLL_API_KEY": "sesame"})
    assert server.openai("sesame").models.list().data
    assert server.anthropic("sesame").messages.count_tokens(model="any", messages=HELLO).input_tokens > 0
    with pytest.raises(openai.AuthenticationError):
        server.openai("sesam").completions.create(model="any", prompt="x")
    with pytest.raises(anthropic.AuthenticationError):
        server.anthropic("sesami").messages.count_tokens(model="any", messages=HELLO)
    assert [server.request(path).status for path in ("/", "/health", "/plan", "/metrics")] == [200, 200, 401, 401]
    assert "sesame" not in server.log()


def test_web_pages_cannot_drive_it(serve):
    server = serve("--allow-host", "box.test", "--allow-origin", "https://app.test")
    assert server.url.startswith("http://127.0.0.1:")

    def response(**headers):
        return server.request("/v1/completions", SHORT, headers)

    for host in ("localhost:1", "LOCALHOST", "[::1]:80", "box.test:80"):
        assert response(Host=host).status == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", ""):
        assert response(Host=host, Origin=f"http://{host}").status == 403
    for origin in ("https://other.test", "null", "http://127.0.0.1:1", f"{server.url}.other.test"):
        assert response(Origin=origin).status == 403
    assert response(Origin=server.url).status == 200
    allowed = response(Origin="https://app.test")
    assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, "https://app.test")


def test_unknown_routes_and_methods(server):
    assert server.json("/v1/images/generations", {}, status=404)["error"]["code"] == "not_found"
    assert server.json("/v1/messages", status=405)["type"] == "error"


def test_bodies_and_headers_past_their_limits(server):
    most = server.json("/plan")["limits"]["body_bytes"]
    fitting = b'{"prompt": "x", "max_tokens": 1}'.ljust(most)
    assert server.json("/v1/completions", fitting)["choices"]
    for body in (fitting + b" ", iter([fitting, b" "]), fitting * 50):
        assert str(most) in server.json("/v1/completions", body, status=413)["error"]["message"]
    assert server.request("/health", headers={f"X-{i}": "x" * 4000 for i in range(10)}).status == 400


def test_a_screenshot_in_the_history_does_not_count_towards_the_body(server):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo" + "A" * (3 << 20)}}
    history = [{"role": "user", "content": [image]}, {"role": "assistant", "content": "Seen."}, *HELLO]
    assert server.json("/v1/chat/completions", {"messages": history, "max_tokens": 1})["choices"]


def test_a_taken_port_is_refused(server, plimsoll, chat_model):
    assert "--port" in plimsoll("serve", chat_model, "--port", server.port, status=1).stderr


@pytest.mark.measures_memory
def test_plan_serve_is_the_plan_that_it_runs_with(serve, plimsoll, chat_model):
    flags = ("--memory", "125MiB", "--threads", 1)
    expected = plimsoll("plan", chat_model, "--serve", "--json", *flags).json
    plan = serve(*flags).json("/plan")
    assert (plan["items"], plan["context"], plan["parallel"]) == (expected["items"], expected["context"], 4)
    assert sum(item["bytes"] for item in plan["live"]["items"]) <= plan["planned_bytes"] <= 125 << 20


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_stops_the_work(serve, stream):
    server = serve("--context", 131072)
    for body, progress in ((ENDLESS, "reply_tokens"), ({"prompt": [1] * 130_000}, "prompt_tokens_done")):
        connection = server.send("/v1/completions", body | {"stream": stream})
        wait_until(lambda key=progress: any(request[key] > 0 for request in server.requests_in_progress()))
        connection.close()
        wait_until(lambda: not server.requests_in_progress())
    assert server.metrics()['requests_total{outcome="cancelled"}'] == 2


def test_a_side_request_passes_a_long_prefill_and_a_retry_resumes_it(serve):
    server = serve("--context", 131072)
    long = server.send("/v1/completions", {"prompt": [1] * 130_000})
    wait_until(lambda: any(request["prompt_tokens_done"] > 2000 for request in server.requests_in_progress()))
    assert server.json("/v1/completions", SHORT)["choices"]
    assert [request["reply_tokens"] for request in server.requests_in_progress()] == [0]
    long.close()
    wait_until(lambda: not server.requests_in_progress())
    usage = server.json("/v1/completions", {"prompt": [1] * 1000 + [2], "max_tokens": 1})["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == 1000


def test_behind_a_full_queue_a_request_waits_until_the_server_stops(serve):
    server = serve("--parallel", 1, "--context", 131072)
    places = server.json("/plan")["limits"]["requests"]
    ahead = [server.request("/v1/completions", ENDLESS | {"stream": True}) for _ in range(places)]
    waiting = server.send("/v1/messages", {"messages": HELLO, "max_tokens": 1})
    assert len(server.requests_in_progress()) == places
    server.process.terminate()
    response = waiting.getresponse()
    assert (response.status, json.load(response)["error"]["type"]) == (503, "overloaded_error")
    assert 1 <= int(response.headers["Retry-After"]) <= 60
    for response in ahead:
        response.close()
    assert server.process.wait(60) == 0


def test_keep_alives_are_events_that_leave_the_reply_intact(serve):
    server = serve("--parallel", 1, "--context", 131072, "--keep-alive", 0.01)
    options = {"model": "any", "messages": HELLO, "max_tokens": 9, "extra_body": {"temperature": 0}}
    expected = server.anthropic().messages.create(**options).content[0].text
    ahead = server.request("/v1/completions", ENDLESS | {"stream": True})
    with server.anthropic().messages.stream(**options) as stream:
        assert list(itertools.islice(stream.text_stream, 3)) == [""] * 3
        ahead.close()
        assert [block.text for block in stream.get_final_message().content] == [expected]


def test_a_client_that_does_not_read_holds_up_nobody(serve):
    server = serve("--parallel", 1, "--context", 4096)
    slow = server.request("/v1/completions", ENDLESS | {"stream": True, "logprobs": 20})
    assert server.json("/v1/completions", SHORT)["usage"]["completion_tokens"] == 1
    assert not server.requests_in_progress()
    *_, last = events_of(slow)
    assert last["usage"]["total_tokens"] == 4096


def test_idle_and_broken_connections_leave_it_working(server):
    for start in (b"", b"\x16\x03\x01 not HTTP\r\n\r\n", b"POST /v1/messages HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"):
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(start)
            assert server.json("/v1/completions", SHORT)["choices"]


def test_http_1_0_gets_no_chunks(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET /health HTTP/1.0\r\nHost: localhost\r\n\r\n")
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert (response.chunked, response.read()) == (False, b'{"status":"ok"}')


def test_sigterm_finishes_what_was_accepted(serve):
    server = serve("--parallel", 1, "--context", 131072, "--drain", 600)
    ahead = server.request("/v1/completions", ENDLESS | {"stream": True})
    queued = server.request("/v1/completions", SHORT | {"stream": True})
    server.process.terminate()
    wait_until(lambda: server.request("/health").status == 503)
    assert server.request("/v1/completions", SHORT).status == 503
    ahead.close()
    assert list(events_of(queued))[-1]["usage"]["completion_tokens"] == 1
    assert server.process.wait() == 0


def test_what_outlasts_the_drain_gets_an_error(serve):
    server = serve("--context", 131072, "--drain", 0)
    running = server.request("/v1/completions", ENDLESS | {"stream": True})
    server.process.terminate()
    assert "shutting down" in list(events_of(running))[-1]["error"]["message"]
    assert server.process.wait() == 0
