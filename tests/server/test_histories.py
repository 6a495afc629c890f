"""An odd item in a history gives the prompt that its plain equivalent gives."""

import base64
import json
import random

import pytest

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
PICTURE = "data:image/png;base64,AAAA"
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": PICTURE}},
    RESPONSES: {"type": "input_image", "image_url": PICTURE},
    MESSAGES: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def left_out(kind):
    return f"[{kind} left out: not readable here]"


def body_for(path, history, **more):
    return {"input" if path == RESPONSES else "messages": history, "max_tokens": 1, "thinking": False, **more}


def prompt_tokens(reply):
    usage = reply["usage"]
    return usage.get("prompt_tokens") or usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)


def assert_same_prompt(server, path, history, plain, **more):
    """The second prompt has the first one's length, and is found whole in the cache."""
    nonce = [said("system", random.randbytes(6).hex())]
    tokens = prompt_tokens(server.json(path, body_for(path, nonce + history, **more)))
    usage = server.json(CHAT, body_for(CHAT, nonce + plain, **(more if path == CHAT else {})))["usage"]
    assert usage["prompt_tokens"] == tokens
    assert usage["prompt_tokens_details"]["cached_tokens"] >= tokens - 1


def call_and_result(path, content, name="look", arguments="{}"):
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "1", "name": name, "arguments": arguments}
        return [call, {"type": "function_call_output", "call_id": "1", "output": content}]
    if path == MESSAGES:
        call = {"type": "tool_use", "id": "1", "name": name, "input": json.loads(arguments)}
        return [
            said("assistant", [call]),
            said("user", [{"type": "tool_result", "tool_use_id": "1", "content": content}]),
        ]
    call = {"id": "1", "function": {"name": name, "arguments": arguments}}
    return [said("assistant", None, tool_calls=[call]), said("tool", content, tool_call_id="1")]


GO, LATER = said("user", "Go"), [said("assistant", "Done"), said("user", "Next")]


@pytest.mark.parametrize("path", IMAGES)
def test_an_image_is_refused_while_it_is_new_and_then_left_out(server, path):
    image, mark = IMAGES[path], left_out(IMAGES[path]["type"])
    asking = said("user", [{"type": "text", "text": "See"}, image])
    for history in ([asking], [GO, LATER[0], asking, said("system", "A reminder")], [said("system", [image]), GO]):
        assert image["type"] in server.json(path, body_for(path, history), status=400)["error"]["message"]
    server.json(path, body_for(path, [asking, LATER[0]], continue_final_message=True), status=400)
    for after in (LATER, [GO]):
        assert_same_prompt(server, path, [asking, *after], [said("user", f"See\n{mark}"), *after])
    assert_same_prompt(server, path, [GO, *call_and_result(path, [image])], [GO, *call_and_result(CHAT, mark)])


@pytest.mark.parametrize("path", IMAGES)
@pytest.mark.parametrize(
    ("content", "text"),
    [
        ([{"type": "hologram"}, "and"], left_out("hologram") + "\nand"),
        ([{"type": "tool_reference", "tool_name": "read"}], "read"),
        ([{"type": "text"}, {"type": "text", "text": 7}, None], "7"),
        ({"rows": [1, None]}, '{"rows":[1,null]}'),
        (None, ""),
    ],
)
def test_odd_results(server, path, content, text):
    assert_same_prompt(
        server, path, [GO, *call_and_result(path, content, "")], [GO, *call_and_result(CHAT, text, "unnamed")]
    )


@pytest.mark.parametrize("path", IMAGES)
def test_a_screenshot_past_the_limit_of_a_body_is_left_out(server, path):
    image = json.loads(
        json.dumps(IMAGES[path]).replace("AAAA", base64.b64encode(random.Random(1).randbytes(1 << 20)).decode())
    )
    plain = [GO, *call_and_result(CHAT, left_out(image["type"]))]
    assert_same_prompt(server, path, [GO, *call_and_result(path, [image])], plain)
    server.json(path, body_for(path, [said("user", [image])]), status=400)


def test_text_documents_are_read(server):
    url = "data:text/plain;base64," + base64.b64encode("Grüße".encode()).decode()
    text = [{"type": "text", "text": "Grüße"}]
    for path, part in [
        (MESSAGES, {"type": "document", "title": "a.txt", "source": {"type": "text", "data": "Grüße"}}),
        (MESSAGES, {"type": "document", "title": "a.txt", "source": {"type": "content", "content": text}}),
        (MESSAGES, {"type": "search_result", "source": "a.txt", "content": text}),
        (CHAT, {"type": "file", "file": {"filename": "a.txt", "file_data": url}}),
        (RESPONSES, {"type": "input_file", "filename": "a.txt", "file_data": url}),
    ]:
        assert_same_prompt(server, path, [said("user", [part])], [said("user", "a.txt\nGrüße")])
    for data in ("data:application/pdf;base64,AAAA", "data:text/plain;base64,/w==", "data:text/plain;base64,="):
        server.json(RESPONSES, body_for(RESPONSES, [said("user", [{"type": "input_file", "file_data": data}])]), 400)


def test_other_items_and_roles(server):
    shell = [
        {"type": "shell_call", "call_id": "1", "action": {"run": "ls"}},
        {"type": "shell_call_output", "call_id": "1", "output": "a"},
    ]
    older = [
        said("assistant", None, function_call={"name": "look", "arguments": "{}"}),
        said("function", "a", name="look"),
    ]
    failed = call_and_result(MESSAGES, "a")
    failed[1]["content"][0]["is_error"] = True
    for path, items, plain in [
        (RESPONSES, [{"type": "novelty"}], [said("user", left_out("novelty"))]),
        (RESPONSES, [{"type": "web_search_call"}], [said("assistant", left_out("web_search_call"))]),
        (RESPONSES, shell, call_and_result(CHAT, "a", "shell_call", '{"run":"ls"}')),
        (CHAT, older, call_and_result(CHAT, "a")),
        (CHAT, [said("critic", "No")], [said("user", "critic: No")]),
        (CHAT, [said("assistant", [{"type": "thinking", "thinking": "Hm"}])], [said("assistant", "", reasoning="Hm")]),
        (MESSAGES, failed, call_and_result(CHAT, "[error] a")),
    ]:
        assert_same_prompt(server, path, [GO, *items, GO], [GO, *plain, GO])
    for item, words in [({"type": "novelty"}, "'novelty'"), ({"type": "item_reference", "id": "1"}, "store false")]:
        assert words in server.json(RESPONSES, {"input": [GO, item]}, status=400)["error"]["message"]


def test_tools_that_a_history_loads_are_offered_once(server):
    tool = {"type": "function", "name": "look", "parameters": {"type": "object"}}
    loading = {"type": "additional_tools", "role": "developer", "tools": [tool]}
    loaded = server.json(RESPONSES, body_for(RESPONSES, [loading, GO, loading]))
    assert prompt_tokens(loaded) == prompt_tokens(server.json(RESPONSES, body_for(RESPONSES, [GO], tools=[tool])))


@pytest.mark.parametrize("path", IMAGES)
def test_the_last_message_is_continued_when_asked(server, path):
    def tokens(history, **more):
        return prompt_tokens(server.json(path, body_for(path, history, **more)))

    begun, continued = [GO, said("assistant", "xyz")], tokens([GO]) + 3
    assert tokens(begun, continue_final_message=True, add_generation_prompt=False) == continued
    assert tokens(begun, chat_template_kwargs={"add_generation_prompt": False}) == continued
    assert tokens(begun, continue_final_message=False) > continued
    assert (tokens(begun) == continued) == (path == MESSAGES)
    if path == CHAT:
        assert tokens([GO, said("assistant", "xyz", prefix=True)]) == continued
    for history, more in [([GO], {}), (begun, {"add_generation_prompt": True})]:
        error = server.json(path, body_for(path, history, continue_final_message=True, **more), status=400)["error"]
        assert "continue_final_message" in error["message"]


def test_half_a_surrogate_pair_reads_as_in_utf_16(server):
    draw = random.Random(1)
    for _ in range(30):
        text = "x" + "".join(draw.choices(["\ud83e", "\udd89", "\\", "ud83e", '"', "1e999", "é"], k=12))
        reply = server.json("/v1/completions", {"prompt": text, "echo": True, "max_tokens": 0})
        assert reply["choices"][0]["text"] == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def test_a_huge_number_is_the_nearest_float(server):
    exact = [2**64 - 1, -(2**63), 0.5]
    numbers = [*exact, 2**64, -(2**63) - 1, 18446744073709552000, 10**30, 10**400, "1e999", "-2E+308"]
    schema = '{"examples": [' + ",".join(map(str, numbers)) + "]}"
    body = (
        '{"input": "Go", "max_tokens": 1, "tools": [{"type": "function", "name": "f", "parameters": ' + schema + "}]}"
    )
    echoed = server.json(RESPONSES, body.encode())["tools"][0]["parameters"]["examples"]
    assert echoed == [*exact, 2.0**64, -(2.0**63), 2.0**64, 1e30, 1e308, 1e308, -1e308]
