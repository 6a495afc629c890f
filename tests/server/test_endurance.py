"""Memory, threads and files under load. Each server's peak is also held to its plan when it stops."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import Chat
from server_process import wait_until


@pytest.mark.measures_memory
def test_nothing_grows_over_500_requests(serve, models):
    server = serve("--context", 512, "--prefix-cache", "1MiB", "--prefix-entries", 8, model=models / "qwen3moe.gguf")
    threads, files = server.threads(), server.open_files()
    rng = random.Random(1)

    def run(count):
        for i in range(count):
            body = {
                "prompt": rng.choices(range(256), k=rng.choice([3, 20, 100])),
                "max_tokens": 4,
                "stream": i % 2 == 0,
            }
            if i % 5 == 0:
                server.request("/v1/completions", body | {"max_tokens": 400, "stream": True}).close()
            else:
                assert b'"usage"' in server.request("/v1/completions", body).read()
        wait_until(lambda: not server.requests_in_progress())
        wait_until(lambda: server.open_files() <= files)
        assert server.threads() == threads
        return server.live_bytes()["heap"], server.status("VmRSS") * 1024

    heap, resident = run(100)
    later_heap, later_resident = run(400)
    assert later_heap < heap + (32 << 10)
    assert later_resident < resident + (2 << 20)  # the prefix cache is now fuller, now emptier


@pytest.mark.slow
def test_unrelated_chats_keep_within_a_small_prefix_cache(serve):
    server = serve("--prefix-cache", "256KiB")
    for i in range(200):
        Chat(server, False).ask(f"{i} is the topic. " * 5, max_tokens=2)
        assert server.live_bytes()["cached prefixes"] <= 256 << 10
    again = Chat(server, False).ask("199 is the topic. " * 5, max_tokens=2)
    assert again.cached_tokens >= again.prompt_tokens - 1


@pytest.mark.measures_memory
def test_the_costliest_bodies_at_once_in_the_least_memory(serve, plimsoll, chat_model):
    flags = ("--context", 4096, "--threads", 1)
    least = plimsoll("plan", chat_model, "--serve", "--json", *flags).json["min_memory_bytes"]
    server = serve(*flags, "--memory", least)
    limits = server.json("/plan")["limits"]
    size, text, items = limits["body_bytes"] - 200, limits["prompt_text_bytes"] - 200, limits["list_items"]
    hello = [{"role": "user", "content": "Hello"}]
    bodies = [
        {"messages": hello, "unknown": [0] * (size // 2)},
        {"messages": hello, "unknown": [[]] * (size // 3)},
        {"messages": [{"role": "user"}] * items},
        {"messages": [{"role": "user", "content": "x" * size}]},
        {"messages": [{"role": "user", "content": "x" * text}]},
        {"messages": [{"role": "user", "content": "\U0001d160" * (text // 4)}]},
        {"messages": hello, "tools": [{"function": {"name": f"t{i}"}} for i in range(items - 1)]},
        {"messages": hello, "tools": [{"function": {"name": "t", "parameters": {"default": [[]] * (size // 3)}}}]},
        {
            "messages": [
                {
                    "role": "assistant",
                    "tool_calls": [{"function": {"name": "t", "arguments": {"a": [[]] * (size // 3)}}}],
                }
            ]
        },
        {
            "messages": hello,
            "response_format": {"type": "json_schema", "json_schema": {"schema": {"enum": [*range(size // 7)]}}},
        },
    ]

    def send(body):
        content = json.dumps(body | {"max_tokens": 2}, separators=(",", ":"), ensure_ascii=False).encode()
        response = server.request("/v1/chat/completions", content)
        return response.status, response.read().decode()

    with ThreadPoolExecutor(20) as pool:
        for status, answer in pool.map(send, bodies * 2):
            assert status in (200, 400, 503), answer
            assert "more memory" not in answer and "no memory for this" not in answer
