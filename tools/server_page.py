#!/usr/bin/env python3
"""Try the server's page in Firefox. Run it with the Python of environment-clients.yml, which has the browser."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelgen.chat_models import write_random, write_scripted
from selenium import webdriver
from server_process import ServerProcess, wait_until

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><b>bold</b>"
CODE = "if a < b:\n    print('<b>')\n"
MARKDOWN = ["**Bold** and ![a picture](https://pictures.invalid/a.png)\n\n", "```python\n", CODE, "```\n"]
QUESTIONS = (
    "Why do steel ships float? Answer in one sentence.",
    "Write a short Python function that reverses a string.",
)
# As version 1 of the page saved it.
SAVED_CHAT = (
    '{"version":1,"id":"old","updated":1,"model":"","system":"Be brief","sampling":{"top_k":3},"messages":['
    '{"role":"user","content":"One"},'
    '{"role":"assistant","content":"*Two*","reasoning_content":"","note":"","failed":false}]}'
)


class Page:
    def __init__(self, browser: Any) -> None:
        self.browser = browser

    def find(self, selector: str) -> Any:
        return self.browser.find_element("css selector", selector)

    def script(self, code: str, *arguments: object) -> Any:
        return self.browser.execute_script(code, *arguments)

    def text(self, selector: str) -> str:
        return str(
            self.script("return [...document.querySelectorAll(arguments[0])].at(-1)?.textContent ?? ''", selector)
        )

    def open(self, server: ServerProcess) -> None:
        self.browser.get(server.url)
        wait_until(lambda: self.text("#state") != "connecting")

    def reload(self) -> None:
        self.browser.refresh()
        wait_until(lambda: "context" in self.text("#state"))

    def count(self, selector: str) -> int:
        return len(self.browser.find_elements("css selector", selector))

    def press(self, label: str, index: int = -1) -> None:
        self.browser.find_elements("xpath", f"//button[text()='{label}']")[index].click()

    def choose(self, model: str) -> None:
        self.find(f"option[value='{model}']").click()

    def ask(self, question: str) -> None:
        self.find("#prompt").send_keys(question, webdriver.Keys.ENTER)

    def wait_for_reply(self) -> None:
        wait_until(lambda: self.text("#send") == "Send" and not self.text(".answer > .plain"))

    def resize(self, width: int, height: int) -> None:
        context = self.browser.current_window_handle
        self.browser.browsing_context.set_viewport(context=context, viewport={"width": width, "height": height})


@contextmanager
def firefox(dark: bool) -> Iterator[Page]:
    """With no name lookups, the browser cannot call home."""
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = f"{sys.prefix}/bin/FirefoxApp/firefox"
    options.enable_bidi = True
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)
    options.set_preference("network.dns.disabled", True)
    # conda-forge's Firefox does not look for GTK in its own environment.
    env = os.environ | {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}
    with webdriver.Firefox(options, webdriver.FirefoxService(f"{sys.prefix}/bin/geckodriver", env=env)) as browser:
        yield Page(browser)


def check_markup_and_key(page: Page, program: str, folder: Path) -> None:
    model = write_scripted(folder / "markup.gguf", ["<think>", f"<i>{MARKUP}", "</think>", MARKUP])
    with ServerProcess(program, model, "--threads", 1, "--api-key", "sesame") as server:
        page.open(server)
        page.find("#key").send_keys("sesame", webdriver.Keys.ENTER)
        wait_until(lambda: "context" in page.text("#state"))
        assert not page.find("#unlock").is_displayed()
        page.ask(MARKUP)
        page.wait_for_reply()
        assert page.text(".user div") == page.text(".answer").strip() == MARKUP
        assert page.text(".assistant details div") == f"<i>{MARKUP}"
        assert page.count("#chat :is(img, script, b, i)") == 0 and page.count("#chat details[open]") == 0
        assert page.browser.title == "Plimsoll"
        page.ask("Again")
        page.wait_for_reply()
        assert " 0 cached" not in page.text(".assistant footer") and "cached" in page.text(".assistant footer")
        loaded = page.script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert loaded and all(name.startswith((f"{server.url}/", "data:")) for name in loaded), loaded
        page.resize(360, 720)
        assert page.script("return [innerWidth, document.documentElement.scrollWidth <= innerWidth]") == [360, True]
        page.resize(1100, 700)


def check_progress_and_stop(page: Page, program: str, folder: Path) -> None:
    with ServerProcess(
        program, write_random(folder / "long.gguf", 131072), "--threads", 1, "--context", 131072
    ) as server:
        page.open(server)
        assert "resident weights" in page.text("#live")
        page.script("document.getElementById('prompt').value = 'x '.repeat(60000)")
        page.find("#send").click()
        wait_until(lambda: page.script("return document.querySelector('#chat progress')?.value"))
        wait_until(lambda: page.text("#prefill") != "–")
        page.find("#send").click()
        wait_until(lambda: not server.requests_in_progress())
        assert page.count("article") == 0 and page.find("#prompt").get_property("value").startswith("x x")


def check_chats(page: Page, program: str, folder: Path) -> None:
    models = [write_scripted(folder / "coder.gguf", MARKDOWN), write_scripted(folder / "other.gguf", ["Other"])]
    with ServerProcess(program, models, "--threads", 1, "--context", 512) as server:
        page.open(server)
        page.ask("First")
        page.wait_for_reply()
        assert (page.text(".answer strong"), page.text(".answer a"), page.count("img")) == ("Bold", "a picture", 0)
        page.press("Copy", 0)
        page.find("#prompt").send_keys(webdriver.Keys.CONTROL, "v")
        assert page.find("#prompt").get_property("value") == page.text(".answer pre") == CODE
        page.find("#prompt").clear()

        page.choose("other")
        page.ask("Second")
        page.wait_for_reply()
        page.reload()
        page.wait_for_reply()
        assert (page.count("article"), page.count(".answer pre"), page.text(".answer").strip()) == (4, 1, "Other")
        assert page.count("#shares li") == 2 and page.find("#model").get_property("value") == "other"

        page.find("#settings summary").click()
        page.find("#system").send_keys("1" * 600)
        page.press("Regenerate")
        wait_until(lambda: "prompt is too long" in page.text("#notice"))
        assert page.find("#notice").is_displayed() and page.count("article") == 4
        page.find("#system").clear()
        page.find("#system").send_keys("Be brief")
        page.find("#max_tokens").send_keys("1")
        page.choose("coder")
        page.press("Regenerate")
        page.wait_for_reply()
        assert page.count("article") == 4
        assert "reply 1 tokens, cut short" in page.text(".assistant footer"), page.text("main")

        page.press("Edit", 0)
        page.find(".editing textarea").send_keys(" again")
        page.press("Send", 0)
        page.wait_for_reply()
        assert (page.count("article"), page.text(".user div")) == (2, "First again")
        page.press("New chat")
        page.script("localStorage['plimsoll.chat.old'] = arguments[0]", SAVED_CHAT)
        page.reload()
        assert (page.count("article"), page.count("#chats li")) == (0, 2)
        page.press("One")
        wait_until(lambda: page.text(".answer em") == "Two")
        assert page.find("#top_k").get_property("value") == "3"


def take_screenshots(page: Page, server: ServerProcess, stem: Path) -> None:
    page.open(server)
    for model in server.json("/plan")["models"]:
        if not model["chats"]:
            server.json("/v1/embeddings", {"model": model["name"], "input": "So that it is loaded"})
    for question in QUESTIONS:
        page.ask(question)
        page.wait_for_reply()
    wait_until(lambda: not page.text("#requests"))
    for name, width, height in (("wide", 1200, 720), ("phone", 390, 800)):
        page.resize(width, height)
        page.browser.save_screenshot(f"{stem}-{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further flags go to the server in the screenshots.")
    parser.add_argument("program")
    parser.add_argument("--screenshots", nargs="+", metavar=("DIR", "MODEL"))
    args, flags = parser.parse_known_args()
    backgrounds = []
    for theme in ("light", "dark"):
        with firefox(theme == "dark") as page, tempfile.TemporaryDirectory() as folder:
            check_markup_and_key(page, args.program, Path(folder))
            check_progress_and_stop(page, args.program, Path(folder))
            check_chats(page, args.program, Path(folder))
            backgrounds.append(page.script("return getComputedStyle(document.body).backgroundColor"))
            if args.screenshots:
                with ServerProcess(args.program, args.screenshots[1:], *flags) as server:
                    take_screenshots(page, server, Path(args.screenshots[0], theme))
    assert backgrounds[0] != backgrounds[1]
    print("the page works in light and dark")


if __name__ == "__main__":
    main()
