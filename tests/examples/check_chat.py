"""examples/chat.cc on models that follow a script. `make examples` builds it against an install, and runs this."""

import datetime
import subprocess

import pytest
from conftest import ROOT
from modelgen.chat_models import TEMPLATE, write_scripted

YEAR = datetime.datetime.now(datetime.UTC).year
# A script goes on from its latest token, and only a prompt with the reasoning, the call and its result ends with this.
TOLD = "<|told|>"
WHEN_TOLD = f"""
{{%- if messages | length == 3 and messages[2].role == 'tool' and messages[2].content == '{YEAR}'
    and (messages[1].thinking or messages[1].reasoning_content) == 'I will ask.'
    and messages[1].tool_calls[0].function.name == 'current_year'
    and messages[1].tool_calls[0].id == messages[2].tool_call_id %}}{TOLD}{{% endif %}}"""

TAGS = {
    "template": TEMPLATE + WHEN_TOLD,
    "control": [TOLD],
    "pieces": [
        *["<think>", "I will ask.", "</think>"],
        *['<tool_call>\n{"name": "current_year", "arguments": ', "{}}\n</tool_call>", "<|im_end|>"],
        *[TOLD, "It is", " late."],
    ],
}
CHANNELS = {
    "template": (ROOT / "tests" / "data" / "templates" / "channels.jinja").read_text() + WHEN_TOLD,
    "control": [TOLD, *(f"<|{tag}|>" for tag in ("start", "channel", "constrain", "message", "end", "call", "return"))],
    "pieces": [
        *["<|channel|>", "analysis", "<|message|>", "I will ask.", "<|end|>", "<|start|>", "assistant"],
        *["<|channel|>commentary to=functions.current_year ", "<|constrain|>", "json<|message|>", "{}", "<|call|>"],
        *[TOLD, "<|channel|>final<|message|>", "It is", " late.", "<|return|>"],
    ],
}


@pytest.mark.parametrize("script", [TAGS, CHANNELS], ids=["tags", "gpt-oss"])
def test_a_tool_round_trip(tmp_path, script):
    model = write_scripted(tmp_path / "script.gguf", **script)
    command = [ROOT / "build" / "examples" / "chat", model, "256MiB", "What year is it?"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stderr == f"I will ask.[current_year {{}} gave {YEAR}]\n"
    assert (done.returncode, done.stdout) == (0, "It is late.\n")
