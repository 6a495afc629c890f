"""The chat on a terminal, and the signals that end a command."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import termios
import threading
from pathlib import Path

import pytest
from modelgen.chat_models import write_random, write_scripted
from server_process import wait_until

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
        self.screen, self.prompts = b"", threading.Semaphore(0)
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        seen = 0
        with contextlib.suppress(OSError):
            while more := os.read(self.terminal, 65536):
                self.screen += more
                while seen < self.screen.count(b"\n> ") + self.screen.count(b"\n. "):
                    seen += 1
                    self.prompts.release()

    def type(self, keys):
        assert self.prompts.acquire(timeout=60)
        with open(self.terminal, "wb", closefd=False) as keyboard:
            keyboard.write(keys)

    def say(self, keys):
        self.type(keys)
        return json.loads(self.process.stdout.readline())

    def leave(self):
        """Gives all that it has told."""
        self.type(b"/bye\r")
        return self.process.stderr.read().decode()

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
    "a path, which is no command": (b"/etc/hosts is what?\r", "/etc/hosts is what?"),
    "editing keys": ("bé\x7fc\x01a\r".encode(), "abc"),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_what_is_typed_or_pasted_is_one_whole_message(plimsoll, program, model, name):
    keys, message = MESSAGES[name]
    expected = plimsoll("run", model, *REQUEST, message).json
    with Chat(program, model) as chat:
        reply = chat.say(keys)
    assert (reply["prompt_tokens"], reply["logprobs"]) == (expected["prompt_tokens"], expected["logprobs"])


def test_quotes_make_one_message_of_several_lines(plimsoll, program, model):
    with Chat(program, model) as chat:
        for keys in (b'"""\r', b"/clear\r", b"\r"):
            chat.type(keys)
        reply = chat.say(b'  end"""\r')
    assert reply["logprobs"] == plimsoll("run", model, *REQUEST, "/clear\n\n  end").json["logprobs"]


def test_ctrl_c_clears_the_line_and_the_history_brings_one_back(program, model):
    with Chat(program, model) as chat:
        first = chat.say(b"Hello\r")
        chat.type(b"/undo\r")
        for keys in (b"half a line", b"another"):
            chat.type(keys)
            wait_until(lambda keys=keys: keys in chat.screen)
            chat.process.send_signal(signal.SIGINT)
        again = chat.say(b"\x10\x10\r")
        assert again["logprobs"] == first["logprobs"] and again["cached_tokens"] > 0
        assert f"{again['cached_tokens']} cached" in chat.leave()


def test_a_saved_chat_goes_on_with_its_system_message(plimsoll, program, model, tmp_path):
    saved, other = tmp_path / "my chat.json", tmp_path / "notes.txt"
    other.write_text("mine")
    with Chat(program, model) as chat:
        chat.type(b"/system Be brief\r")
        assert (
            chat.say(b"One\r")["logprobs"]
            == plimsoll("run", model, *REQUEST, "--system", "Be brief", "One").json["logprobs"]
        )
        for command in (f"/save {saved}", f"/save {saved}", f"/save {other}", f"/load {other}", "/hlep", "/help"):
            chat.type(f"{command}\r".encode())
        expected = chat.say(b"Two\r")["logprobs"]
        told = chat.leave()
    assert told.count("no saved chat") == 2 and "did you mean /help?" in told and "/undo" in told
    assert other.read_text() == "mine" and saved.stat().st_mode & 0o077 == 0
    with Chat(program, model) as chat:
        chat.type(f"/load {saved}\r".encode())
        assert chat.say(b"Two\r")["logprobs"] == expected


def test_a_chat_that_version_1_saved_loads(program, model):
    with Chat(program, model) as chat:
        chat.type(f"/load {Path(__file__).parent.parent / 'data' / 'saved_chat_1.json'}\r".encode())
        assert "Loaded 2 turns" in chat.leave()


def test_a_full_context_offers_a_way_on(plimsoll, program, model):
    with Chat(program, model, "--context", "128") as chat:
        chat.say(b"1" * 70 + b"\r")
        chat.type(b"2" * 70 + b"\r")
        assert chat.say(b"/trim\r")["logprobs"] == plimsoll("run", model, *REQUEST, "2" * 70).json["logprobs"]
        assert "The context is full. /trim" in chat.leave()


def test_thinking_is_switched_by_a_flag_or_a_command(plimsoll, program, tmp_path):
    thinker = write_scripted(tmp_path / "thinker.gguf", ["<think>", "Hm", "</think>", "Yes"])
    for flag, thinks in (("--think", True), ("--think=high", True), ("--no-think", False), ("--think=off", False)):
        assert ("Hm\n" in plimsoll("run", thinker, flag, "Hello").stdout) == thinks
    with Chat(program, thinker, "--max-tokens", "9") as chat:
        assert "Hm\n" in chat.say(b"Hello\r")["text"]
        chat.type(b"/think off\r")
        assert "Hm\n" not in chat.say(b"Hello\r")["text"]


def test_a_paste_that_is_too_long_is_refused_and_the_chat_goes_on(plimsoll, program, model):
    with Chat(program, model, "--context", "256") as chat:
        chat.type(marked("x1 " * 2_000_000) + b"\r")
        assert chat.say(b"Hello\r")["logprobs"] == plimsoll("run", model, *REQUEST, "Hello").json["logprobs"]
        chat.type(b"\x04")
        assert b"was pasted" in chat.process.stderr.read()


@pytest.mark.parametrize("ending", [signal.SIGTERM, b"\x04", b"/bye\r"])
def test_the_terminal_is_left_as_it_was_found(program, model, ending):
    with Chat(program, model) as chat:
        chat.say(b"Hello\r")
        chat.type(b"" if ending == signal.SIGTERM else ending)
        if ending == signal.SIGTERM:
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
