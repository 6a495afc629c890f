"""What the engine saves behind the server, snapshots and drafts, changes no reply."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

# As in Qwen's, the prompt opens the reasoning, and an earlier turn is shown without it.
TEMPLATE = """\
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}
{{- '<|im_start|>assistant\\n<think>\\n' }}"""


def ask(server, messages, **fields):
    """The reply with its log-probabilities, the prompt's tokens, and those that were cached."""
    body = {"messages": messages, "seed": 1, "max_tokens": 12, "ignore_eos": True, "logprobs": True} | fields
    reply = server.json("/v1/chat/completions", body)
    return reply["choices"], reply["usage"]["prompt_tokens"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def message(role, content):
    return {"role": role, "content": content}


# llama.cpp 23013
@pytest.mark.parametrize("family", ["qwen35", "gptoss", "zaya"])
def test_a_chat_without_its_last_reasoning_is_reused_up_to_that_turn(serve, models, tmp_path, family):
    model = shutil.copytree(models / family, tmp_path / "model")
    (model / "chat_template.jinja").write_text(TEMPLATE)
    flags = ["--context", 2048, "--cache-dir", tmp_path]
    server, cold = serve(*flags, model=model), serve("--prefix-entries", 0, model=model)
    rules = message("system", "Keep to these rules. " * 20)
    chat, start_of_turn = [rules], 0
    for turn in range(4):
        if turn == 2:
            server = serve(*flags, model=model)
        chat.append(message("user", f"Question {turn}. " * 15))
        reply, prompt_tokens, cached = ask(server, chat)
        assert (reply, cached) == (ask(cold, chat)[0], start_of_turn)
        start_of_turn = prompt_tokens - 7  # "<think>\n" takes 7
        chat.append(message("assistant", f"Answer {turn}."))

    another = [rules, message("user", "Hello")]
    reply, prompt_tokens, cached = ask(server, another)
    assert reply == ask(cold, another)[0]
    assert prompt_tokens - 30 < cached < prompt_tokens


def test_speculation_changes_no_reply(serve, models):
    schema = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "string"}}}
    settings = [{"temperature": 0}, {"temperature": 0.7}, {"stop": "e"}, {"response_format": schema}]

    def replies(server):
        def reply(case):
            return ask(server, [message("user", f"Question {case}")], max_tokens=60, **settings[case % 4])[0]

        with ThreadPoolExecutor(3) as threads:
            return [*map(reply, range(4)), *threads.map(reply, range(4, 10))]

    plain, drafting = (serve("--draft", drafts, model=models / "predictable.gguf") for drafts in (0, 3))
    assert replies(drafting) == replies(plain)
    counts = drafting.metrics()
    assert 20 < counts["accepted_tokens_total"] < counts["drafted_tokens_total"]
    assert plain.metrics()["drafted_tokens_total"] == 0
