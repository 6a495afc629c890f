"""No idle, slow or stalled client, and no log, holds up another client or the server's end."""

import http.client
import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from server_nuisance import KINDS, Nuisance
from server_process import allow_open_files, wait_until

SHORT = {"prompt": "x", "max_tokens": 1}
ENDLESS = {"prompt": "x", "max_tokens": 10**6, "ignore_eos": True, "stream": True}


@pytest.fixture
def bother():
    allow_open_files()
    with ExitStack() as stack:

        def start(server, kind, count):
            body_bytes = server.json("/plan")["limits"]["body_bytes"]
            return [stack.enter_context(closing(Nuisance(server, kind, body_bytes))) for _ in range(count)]

        yield start


def test_one_connection_serves_many_requests(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.connect()
        first = connection.sock
        for body in (SHORT, SHORT | {"stream": True}, {"prompt": False}, SHORT):
            connection.request("POST", "/v1/completions", json.dumps(body))
            assert (b'"usage"' in connection.getresponse().read()) == (body["prompt"] == "x")
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'
        assert connection.sock is first


def test_idle_connections_stay_open_at_the_cost_that_is_planned(serve, bother):
    server = serve("--context", 256)
    heap, files, threads = server.live_bytes()["heap"], server.open_files(), server.threads()
    bother(server, "idle", 1000)
    assert server.live_bytes()["heap"] - heap < 1000 * 1024
    assert server.json("/v1/completions", SHORT)["choices"]
    assert server.open_files() >= files + 990 and server.threads() == threads


def test_more_connections_than_it_may_open(serve, bother):
    server = serve("--context", 256, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 128)))
    bother(server, "idle", 300)
    assert server.json("/v1/completions", SHORT)["choices"]
    assert 60 < server.open_files() < 100


@pytest.mark.parametrize("kind", ["slow head", "slow body", "stalled body", "unread probes"])
def test_slow_clients_leave_room_for_the_largest_body(server, bother, kind):
    most = server.json("/plan")["limits"]["body_bytes"]
    nuisances = bother(server, kind, 12 if "body" in kind else 150)
    with ThreadPoolExecutor(1) as pool:
        assert server.json("/v1/completions", SHORT)["choices"]
        reply = pool.submit(server.json, "/v1/completions", json.dumps(SHORT).encode().ljust(most))
        wait_until(lambda: [nuisance.nudge() for nuisance in nuisances] and reply.done())
    assert reply.result()["choices"]


@pytest.mark.slow
def test_a_stalled_reader_loses_its_place_to_a_new_request(serve, bother):
    server = serve("--parallel", 1, "--context", 8192)
    places = server.json("/plan")["limits"]["requests"]
    bother(server, "stalled reader", places)
    wait_until(lambda: server.metrics()['requests_total{outcome="completed"}'] == places)
    wait_until(lambda: server.request("/v1/completions", SHORT).status == 200)
    wait_until(lambda: server.log().count("reply 1000 tokens") == 1)


def test_a_reply_that_may_be_long_reserves_nothing(serve):
    server = serve("--parallel", 3, "--context", 131072)
    responses = [server.request("/v1/completions", ENDLESS | {"logprobs": 20}) for _ in range(3)]
    wait_until(lambda: [request["reply_tokens"] > 0 for request in server.requests_in_progress()] == [True] * 3)
    for response in responses:
        response.close()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_the_drain_does_not_wait_for_idle_or_unfinished_requests(serve, bother, stop):
    server = serve("--context", 256, "--drain", 600)
    for kind in ("idle", "slow head", "stalled body"):
        bother(server, kind, 2)
    server.process.send_signal(stop)
    assert server.process.wait(60) == 0


def test_the_drain_ends_whatever_clients_do(serve, bother):
    server = serve("--context", 1024, "--drain", 0)
    for kind in KINDS:
        bother(server, kind, 1)
    wait_until(lambda: server.metrics()['requests_total{outcome="completed"}'] == 1)
    server.process.terminate()
    assert server.process.wait(60) == 0


@pytest.mark.parametrize("fault", ["closed pipe", "full disk"])
def test_a_log_that_cannot_be_written_fails_nothing(serve, fault):
    unread, log = os.pipe()
    os.close(unread)
    with open("/dev/full", "wb") as full:
        server = serve("--context", 256, stderr=full if fault == "full disk" else log)
    os.close(log)
    for _ in range(3):
        assert server.json("/v1/completions", SHORT)["choices"]


@pytest.mark.parametrize("read_again", [False, True])
def test_a_log_that_nobody_reads_costs_only_lines(serve, read_again):
    unread, log = os.pipe()
    server = serve("--context", 256, stderr=log)
    os.close(log)
    with open(unread, "rb") as lines:
        for _ in range(800):
            server.json("/" + "x" * 80, {}, status=404)
        assert server.json("/v1/completions", SHORT)["choices"]
        assert not read_again or any(b"lines of this log could not be written" in line for line in lines)
        server.process.terminate()
        assert server.process.wait(60) == 0
