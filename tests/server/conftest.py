import os
from contextlib import ExitStack
from functools import cache

import anthropic
import openai
import pytest
from modelgen.chat_models import write_random, write_scripted
from server_process import ServerProcess

SANITIZED = os.environ.get("PLIMSOLL_SANITIZED")  # the program, as built with a sanitizer


@cache  # making a client takes longer than a request
def client_for(maker, url, key, strict):
    return maker(base_url=url, api_key=key, max_retries=0, _strict_response_validation=strict)


class Server(ServerProcess):
    """With the makers' own clients, which also check each response against their types."""

    keeps_its_plan = not SANITIZED

    def openai(self, key="none", strict=True):
        return client_for(openai.OpenAI, f"{self.url}/v1", key, strict)

    def anthropic(self, key="none"):
        return client_for(anthropic.Anthropic, self.url, key, True)


@pytest.fixture(scope="session", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("PLIMSOLL_API_KEY", raising=False)
        yield


@pytest.fixture(scope="session")
def program(program):
    return SANITIZED or program


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """Its context is so long that a reply with ignore_eos does not end while a test runs."""
    return write_random(tmp_path_factory.mktemp("model") / "chat.gguf", context=131072)


@pytest.fixture(scope="session")
def server(program, chat_model):
    with Server(program, chat_model, "--threads", 1, "--context", 4096) as running:
        yield running


@pytest.fixture
def serve(program, chat_model):
    with ExitStack() as stack:
        yield lambda *flags, model=chat_model, **options: stack.enter_context(
            Server(program, model, "--threads", 1, *flags, **options)
        )


@pytest.fixture
def scripted(serve, tmp_path_factory):
    """A server whose model says just these tokens."""
    return lambda *pieces: serve(model=write_scripted(tmp_path_factory.mktemp("script") / "script.gguf", pieces))
