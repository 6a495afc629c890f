"""The chat on a terminal, and the signals that end a command."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import termios
import threading

import pytest
from modelgen.chat_models import write_random

REQUEST = ["--max-tokens", "1", "--json"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("terminal") / "model.gguf", context=8192)


class Chat:
    def __init__(self, program, model, *flags):
        self.terminal, self.device = pty.openpty()
        self.settings = termios.tcgetattr(self.device)
        command = [program, "run", model, *REQUEST, *flags]
        self.process = subprocess.Popen(command, stdin=self.device, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.prompts = threading.Semaphore(0)
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        screen, seen = b"", 0
        with contextlib.suppress(OSError):
            while more := os.read(self.terminal, 65536):
                screen += more
                while seen < screen.count(b"\n> "):
                    seen += 1
                    self.prompts.release()

    def type(self, keys):
        assert self.prompts.acquire(timeout=60)
        with open(self.terminal, "wb", closefd=False) as keyboard:
            keyboard.write(keys)

    def say(self, keys):
        self.type(keys)
        return json.loads(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()
        os.close(self.device)
        os.close(self.terminal)


def marked(text):
    return b"\033[200~" + text.replace("\n", "\r").encode() + b"\033[201~"


LINES = "def f():\n\treturn 'é'\n\n/clear\n" * 150 + "end"
MESSAGES = {
    "a line past the terminal's own limit": (b"word " * 1000 + b"end\r", "word " * 1000 + "end"),
    "a marked paste between typed words": (b"See " + marked(LINES) + b" ok\r", f"See {LINES} ok"),
    "a paste from a terminal that marks none": (b"one\rtwo\rthree\r", "one\ntwo\nthree"),
    "editing keys": ("bé\x7fc\x01a\r".encode(), "abc"),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_what_is_typed_or_pasted_is_one_whole_message(plimsoll, program, model, name):
    keys, message = MESSAGES[name]
    expected = plimsoll("run", model, *REQUEST, message).json
    with Chat(program, model) as chat:
        reply = chat.say(keys)
    assert (reply["prompt_tokens"], reply["logprobs"]) == (expected["prompt_tokens"], expected["logprobs"])


def test_a_paste_that_is_too_long_is_refused_and_the_chat_goes_on(plimsoll, program, model):
    with Chat(program, model, "--context", "256") as chat:
        chat.type(marked("x1 " * 2_000_000) + b"\r")
        assert chat.say(b"Hello\r")["logprobs"] == plimsoll("run", model, *REQUEST, "Hello").json["logprobs"]
        chat.type(b"\x04")
        assert b"was pasted" in chat.process.stderr.read()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None])
def test_the_terminal_is_left_as_it_was_found(program, model, ending):
    with Chat(program, model) as chat:
        chat.say(b"Hello\r")
        chat.type(b"" if ending else b"\x04")
        if ending:
            chat.process.send_signal(ending)
        assert chat.process.wait(60) == (-ending if ending == signal.SIGTERM else 0)
        assert termios.tcgetattr(chat.device) == chat.settings


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE])
def test_every_way_to_be_stopped_saves_the_prompt(plimsoll, program, model, tmp_path, ending):
    request = ["run", model, "--cache-dir", tmp_path, "ab " * 100]
    command = [program, *request, "--ignore-eos", "--temperature", "1"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        if ending == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(ending)
            process.stdout.read()
    assert process.returncode == (0 if ending == signal.SIGINT else -ending)
    again = plimsoll(*request, *REQUEST).json
    assert again["cached_tokens"] >= again["prompt_tokens"] - 1 > 100
