"""What a caller sends is obeyed, or refused by name."""

import json
import re

import pytest
from clients import Chat, Messages, Responses, same_turn
from modelgen.chat_models import TEMPLATE, write_scripted
from modelgen.tiny import VOCABULARY

HELLO = [{"role": "user", "content": "Hello"}]
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/completions": {"prompt": "Hello"},
    "/v1/responses": {"input": HELLO},
    "/v1/messages": {"messages": HELLO},
}
SEVEN = {"const": {"n": 7}}
APIS = (Chat, Responses, Messages)
TAGGED_TEMPLATE = (
    "{{ tools | tojson if tools }}{% for message in messages %}<|im_start|>{{ message.content }}"
    "{% for call in message.tool_calls %}<tool_call>\n<function={{ call.function.name }}>\n"
    "{% for key, value in call.function.arguments | items %}<parameter={{ key }}>\n{{ value }}\n</parameter>\n"
    "{% endfor %}</function>\n</tool_call>{% endfor %}<|im_end|>{% endfor %}<|im_start|>"
)


def complete(server, prompt="Hello", **fields):
    return server.json("/v1/completions", {"prompt": prompt, **fields})["choices"][0]


def texts(server, **fields):
    """From each of the four APIs."""
    fields = {"max_tokens": 40, "seed": 1, **fields}
    chats = [api(server, False).ask("Hello", thinking=False, **fields).text for api in APIS]
    return [*chats, complete(server, **fields)["text"]]


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object", "schema": SEVEN}},
        {"response_format": {"type": "json_schema", "schema": SEVEN}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SEVEN}}},
        {"json_schema": SEVEN, "response_format": {"type": "json_object"}},
        {"guided_json": SEVEN},
        {"guided_json": json.dumps(SEVEN)},
        {"structured_outputs": {"json": SEVEN}},
        {"guided_regex": r'\{"n": ?7\}'},
        {"structured_outputs": {"regex": r'\{"n": ?7\}'}},
        {"guided_choice": ['{"n":7}', '{"n": 7}']},
        {"structured_outputs": {"choice": ['{"n":7}']}},
    ],
    ids=str,
)
def test_a_constraint_in_any_spelling(server, fields):
    assert [json.loads(text) for text in texts(server, **fields, max_tokens=200)] == [{"n": 7}] * 4


def test_logit_bias_in_both_forms(server):
    for bias in ({"120": 100}, {"x": 100}, [[120, 100]], [["x", 100]], [[121, 200], [120, 100], ["y", False]]):
        assert texts(server, logit_bias=bias, max_tokens=3) == ["xxx"] * 4


def test_stop_token_ids_and_many_stop_strings(scripted):
    server = scripted("one ", "two ", "three")
    second = complete(server, logprobs=0)["logprobs"]["token_ids"][1]
    assert texts(server, stop_token_ids=[*range(255), second]) == ["one "] * 4
    assert texts(server, stop=[*(f"{i:0256}" for i in range(255)), "two"]) == ["one "] * 4
    assert texts(server, stop="three", stop_sequences=["two"]) == ["one "] * 4


def test_the_repeat_penalty_keeps_to_its_window(server):
    fields = {"logit_bias": {"x": 300, "y": 200, "z": 100}, "repeat_penalty": 100, "temperature": 0, "max_tokens": 3}
    for window, text in [(0, "xxx"), (1, "xyx"), (2, "xyz"), (-1, "xyz")]:
        assert complete(server, repeat_last_n=window, **fields)["text"] == text


def test_the_longest_reply_in_any_spelling(server):
    for name in ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"):
        for path, body in BODIES.items():
            usage = server.json(path, body | {name: 2, "ignore_eos": True})["usage"]
            assert usage.get("output_tokens", usage.get("completion_tokens")) == 2


def test_no_limit_on_a_completion(scripted):
    words = [f"{i} " for i in range(20)]
    server = scripted(*words)
    assert complete(server, max_tokens=-1)["text"] == complete(server, max_tokens=10**30)["text"] == "".join(words)


def test_max_tokens_0_fills_the_cache(server):
    options = {"model": "any", "messages": [{"role": "user", "content": "Only read this."}]}
    first = server.anthropic().messages.create(max_tokens=0, **options)
    assert (first.content, first.stop_reason, first.usage.output_tokens) == ([], "max_tokens", 0)
    assert server.anthropic().messages.create(max_tokens=1, **options).usage.input_tokens <= 1


def test_a_thinking_budget_in_any_spelling(serve, tmp_path):
    steps = [f"step {i}. " for i in range(20)]
    server = serve(model=write_scripted(tmp_path / "script.gguf", ["<think>", *steps, "</think>", "Done."]))
    assert "step 19" in same_turn(server, "Go").reasoning
    turn = same_turn(server, "Go", thinking={"type": "enabled", "budget_tokens": 4}, max_tokens=12)
    assert "step 1." in turn.reasoning and "step 5." not in turn.reasoning
    names = ["thinking_token_budget", "thinking_budget_tokens", "thinking_budget", "reasoning_budget"]
    nested = [{"reasoning": {"max_tokens": 4}}, {"chat_template_kwargs": {"thinking_budget": 4}}]
    for fields in [{name: 4} for name in names] + nested:
        assert Chat(server, False).ask("Go", max_tokens=12, **fields) == turn
    for stream in (False, True):
        hidden = Chat(server, stream).ask("Go", include_reasoning=False)
        assert (hidden.reasoning, hidden.text) == ("", "Done.")


def test_effort_and_template_arguments_reach_the_template(serve, tmp_path):
    template = "{{ 'e' * {'low': 1, 'medium': 2, 'high': 4, 'odd': 8}.get(reasoning_effort, 0) }}{{ pad }}" + TEMPLATE
    server = serve(model=write_scripted(tmp_path / "script.gguf", ["Fine."], template=template))
    plain = same_turn(server, "Go").prompt_tokens
    for fields, more in [
        ({"reasoning_effort": "low"}, 1),
        ({"reasoning": {"effort": "medium"}}, 2),
        ({"output_config": {"effort": "high"}}, 4),
        ({"chat_template_kwargs": {"reasoning_effort": "high", "pad": "xyz"}}, 7),
        ({"chat_template_kwargs": {"reasoning_effort": "odd"}}, 8),
    ]:
        assert {api(server, False).ask("Go", **fields).prompt_tokens for api in APIS} == {plain + more}


def test_allowed_tools_keep_the_prompt_and_bound_the_call(server):
    functions = [
        {"name": name, "parameters": {"type": "object", "properties": {}, "additionalProperties": False}}
        for name in "abc"
    ]

    def offer(api, chosen):
        return [{"type": "function", **({"function": function} if api is Chat else function)} for function in chosen]

    def ask(api, choice, **fields):
        client = api(server, False)
        client.history = list(HELLO)
        options = client.options(False, False, None, 200) | {"tools": offer(api, functions), "tool_choice": choice}
        return client.send(model="any", parallel_tool_calls=False, extra_body={"thinking": False, **fields}, **options)

    for api in (Chat, Responses):
        whole = ask(api, "required", seed=0).prompt_tokens
        for seed, name in enumerate("abcb"):
            allowed = {"mode": "required", "tools": offer(api, [{"name": name}])}
            turn = ask(
                api, {"type": "allowed_tools", **({"allowed_tools": allowed} if api is Chat else allowed)}, seed=seed
            )
            assert (turn.calls, turn.prompt_tokens) == ([(name, {})], whole)


def test_a_strict_tool_is_enforced_or_refused(server):
    schema = {"type": "object", "properties": {"a": {"$ref": "https://example.com/elsewhere"}}}
    for strict, status in [(False, 200), (True, 400)]:
        tool = {"name": "far", "strict": strict}
        for path, offered in [
            ("/v1/chat/completions", {"function": tool | {"parameters": schema}}),
            ("/v1/responses", tool | {"type": "function", "parameters": schema}),
            ("/v1/messages", tool | {"input_schema": schema}),
        ]:
            server.json(path, BODIES[path] | {"tools": [offered], "max_tokens": 1}, status)


def test_a_custom_tool_keeps_to_its_regular_expression(server):
    tool = {
        "type": "custom",
        "name": "dial",
        "format": {"type": "grammar", "syntax": "regex", "definition": r"\d{3}|x"},
    }
    body = {"input": "Go", "tools": [tool], "tool_choice": tool, "thinking": False, "parallel_tool_calls": False}
    for seed in range(3):
        assert re.fullmatch(r"\d{3}|x", server.json("/v1/responses", body | {"seed": seed})["output"][0]["input"])


EDITS = r"""
start: "*** Begin" LF edit+ "*** End" LF?
edit: "*** Add: " name LF ("+" /.*/ LF)+
    | "*** Drop: " name LF
    | "*** Change: " name LF ("*** Move: " name LF)? ((("@@" | "@@ " name) LF | line)+ ("*** Last" LF)?)?
line: ("+" | "-" | " ") /(.*)/ LF -> changed
name: /(.+)/
%import common.LF
"""


def with_grammar(definition):
    return {"type": "custom", "name": "edit", "format": {"type": "grammar", "syntax": "lark", "definition": definition}}


def test_a_custom_tool_keeps_to_its_lark_grammar(server):
    tool = with_grammar('start: SIGN DIGIT~2 LF\nSIGN: "+" | "\\""\n%import common (DIGIT, LF)')
    body = {"input": "Go", "tools": [tool], "tool_choice": tool, "thinking": False, "parallel_tool_calls": False}
    for seed in range(3):
        assert re.fullmatch(r'[+"]\d\d\n', server.json("/v1/responses", body | {"seed": seed})["output"][0]["input"])


@pytest.mark.parametrize("in_tags", [False, True])
def test_a_grammar_of_patches_lets_a_patch_through(serve, tmp_path, in_tags):
    patch = '*** Begin\n*** Change: a\n@@\n-\t"é"\r\n+</b>\r\n*** End'
    call, template = json.dumps({"name": "edit", "arguments": {"input": patch}}, ensure_ascii=False), TEMPLATE
    if in_tags:
        call, template = f"<function=edit>\n<parameter=input>\n{patch}\n</parameter>\n</function>", TAGGED_TEMPLATE
    script = ["<tool_call>", f"\n{call[:50]}", f"{call[50:]}\n", "</tool_call>"]
    server = serve(model=write_scripted(tmp_path / "script.gguf", script, template=template))
    assert server.json("/v1/responses", {"input": "Go", "tools": [with_grammar(EDITS)]})["output"][0]["input"] == patch


def test_responses_give_the_logprobs_of_the_answer(scripted):
    server = scripted("<think>", "Hm.", "</think>", "It is", " seven.")
    chat = server.openai().chat.completions.create(model="any", messages=HELLO, logprobs=True, top_logprobs=2)
    expected = [entry.model_dump() for entry in chat.choices[0].logprobs.content[3:5]]
    options = {"model": "any", "input": HELLO, "include": ["message.output_text.logprobs"], "top_logprobs": 2}
    events = list(server.openai().responses.create(stream=True, **options))
    for reply in (server.openai().responses.create(**options), events[-1].response):
        assert [entry.model_dump() for entry in reply.output[1].content[0].logprobs] == expected
    deltas = [event for event in events if event.type == "response.output_text.delta"]
    assert [entry.token for event in deltas for entry in event.logprobs] == ["It is", " seven."]


def test_completions_read_special_tokens_and_stop_on_them(serve, tmp_path):
    server = serve(model=write_scripted(tmp_path / "script.gguf", ["one", "<|gap|>", "two"], control=["<|gap|>"]))
    assert server.json("/v1/completions", {"prompt": "x<|im_start|>"})["usage"]["prompt_tokens"] == 2
    assert complete(server)["text"] == "onetwo"
    stopped = complete(server, stop="<|gap|>")
    assert (stopped["text"], stopped["finish_reason"]) == ("one", "stop")


def test_echo_scores_the_prompt_as_generating_it_did(server):
    made = complete(server, "xé", temperature=0, max_tokens=6, logprobs=1, ignore_eos=True)["logprobs"]
    prompt = [*"xé".encode(), *made["token_ids"][:-1]]
    for max_tokens in (0, 1):
        options = {"echo": True, "logprobs": 1, "max_tokens": max_tokens, "temperature": 0}
        scores = complete(server, [prompt], **options)["logprobs"]
        assert scores["token_ids"] == prompt + made["token_ids"][5 : 5 + max_tokens]
        assert scores["token_logprobs"][0] is scores["top_logprobs"][0] is None
        for column in ("token_logprobs", "top_logprobs"):
            assert scores[column][3:] == made[column][: 5 + max_tokens]


def test_echo_gives_the_text_and_its_offsets(scripted):
    server = scripted("one ", "two")
    options = {"prompt": "é<|im_start|>x", "echo": True, "logprobs": 0, "max_tokens": 2}
    whole = complete(server, **options)
    assert (whole["text"], whole["logprobs"]["text_offset"]) == ("é<|im_start|>xone two", [0, 1, 1, 13, 14, 18])
    create = server.openai(strict=False).completions.create
    chunks = [chunk.choices[0] for chunk in create(model="any", stream=True, **options)]
    assert "".join(chunk.text for chunk in chunks) == whole["text"]
    streamed = [score for chunk in chunks if chunk.logprobs for score in chunk.logprobs.token_logprobs]
    assert streamed == whole["logprobs"]["token_logprobs"]
    assert complete(server, [120, VOCABULARY.tokens.index("<|im_start|>")], echo=True)["text"] == "x<|im_start|>one two"


# The field, a value that changes nothing, and one that would.
LACKING = [
    ("typical_p", 1, 0.9),
    ("tfs_z", 1, 0.9),
    ("top_n_sigma", -1, 1),
    ("xtc_probability", 0, 0.5),
    ("dry_multiplier", 0, 0.8),
    ("dynatemp_range", 0, 0.5),
    ("mirostat", 0, 2),
    (
        "samplers",
        ["penalties", "dry", "top_k", "temperature", "top_p", "min_p"],
        ["penalties", "top_k", "top_p", "min_p", "temperature"],
    ),
    ("min_tokens", 0, 5),
    ("best_of", 1, 2),
    ("use_beam_search", False, True),
    ("grammar", "", 'root ::= "yes"'),
    ("guided_grammar", None, 'root ::= "yes"'),
    ("structured_outputs", {}, {"grammar": 'root ::= "yes"'}),
    ("allowed_token_ids", [], [1]),
    ("bad_words", [], ["no"]),
    ("prompt_logprobs", None, 0),
    ("truncate_prompt_tokens", None, 2),
    ("include_stop_str_in_output", False, True),
    ("skip_special_tokens", True, False),
    ("chat_template", None, "{{ 1 }}"),
    ("documents", [], [{"text": "x"}]),
    ("lora", [], [{"id": 0, "scale": 1}]),
    ("stop_token_ids", [], [10**6]),
    ("logit_bias", [], [[1, True]]),
]


def test_what_is_lacking_is_refused_only_where_it_would_matter(server):
    sampling = {"temperature": 0.7, "top_k": 40, "min_p": 0.05, "repeat_penalty": 1.1}
    harmless = {name: value for name, value, _ in LACKING} | {"mirostat_tau": 5, "user": "me", "novelty": [1]}
    assert texts(server, **sampling, **harmless, max_tokens=8) == texts(server, **sampling, max_tokens=8)
    for path, body in BODIES.items():
        for name, _, value in LACKING:
            assert server.json(path, body | sampling | {name: value}, status=400)["error"]["message"].startswith(name)


FUNCTION = {"type": "function", "name": "f"}


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        ("completions", {"guided_json": SEVEN, "guided_choice": ["a"]}, "guided_choice does not go with guided_json"),
        ("completions", {"repeat_last_n": 64, "presence_penalty": 1}, "repeat_last_n is not supported"),
        ("completions", {"logit_bias": [[1, 1]] * 1025}, "1024 tokens at most"),
        ("chat/completions", {"reasoning_effort": "heroic"}, "reasoning_effort is 'heroic'"),
        ("chat/completions", {"reasoning_format": "none"}, "reasoning_format is 'none'"),
        ("chat/completions", {"web_search_options": {}}, "web_search_options"),
        ("chat/completions", {"reason": {}, "logit_bias": {"1": 1}}, "reason does not go with logit_bias"),
        ("responses", {"tools": [{"type": "web_search"}]}, "tools[0].type is 'web_search'"),
        ("responses", {"tools": [FUNCTION, {"type": "file_search"}]}, "tools[1].type is 'file_search'"),
        ("responses", {"tools": [FUNCTION], "tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ("responses", {"tool_choice": {"type": "allowed_tools", "tools": [FUNCTION]}}, "not among the tools"),
        ("responses", {"tools": [with_grammar('start: "(" start? ")"')]}, "format.definition has a rule, start, that"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "'bash_20250124'"),
        ("messages", {"logprobs": True}, "logprobs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_field(server, path, fields, words):
    assert words in server.json(f"/v1/{path}", BODIES[f"/v1/{path}"] | fields, status=400)["error"]["message"]
