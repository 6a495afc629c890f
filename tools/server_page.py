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

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><b>bold</b> &amp;"
QUESTIONS = (
    "Why do steel ships float? Answer in two sentences.",
    "Give three short tips for saving memory in C++.",
)


class Page:
    def __init__(self, browser: Any) -> None:
        self.browser = browser

    def find(self, selector: str) -> Any:
        return self.browser.find_element("css selector", selector)

    def script(self, code: str, *arguments: object) -> Any:
        return self.browser.execute_script(code, *arguments)

    def text(self, selector: str) -> str:
        return str(self.script("return [...document.querySelectorAll(arguments[0])].at(-1)?.textContent", selector))

    def open(self, server: ServerProcess) -> None:
        self.browser.get(server.url)
        wait_until(lambda: self.text("#model") != "connecting")

    def ask(self, question: str) -> None:
        self.find("#prompt").send_keys(question, webdriver.Keys.ENTER)

    def wait_for_reply(self) -> None:
        wait_until(lambda: self.text("#send") == "Send")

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
        wait_until(lambda: "context" in page.text("#model"))
        assert not page.find("#unlock").is_displayed()
        page.ask(MARKUP)
        page.wait_for_reply()
        assert page.text(".user") == page.text(".answer") == MARKUP
        assert page.text(".assistant details div") == f"<i>{MARKUP}"
        assert page.script("return document.querySelectorAll('#chat :is(img, script, b, i)').length") == 0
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
        assert page.text(".assistant footer") == "stopped"


def take_screenshots(page: Page, server: ServerProcess, stem: Path) -> None:
    page.open(server)
    for question in QUESTIONS:
        page.ask(question)
        page.wait_for_reply()
    wait_until(lambda: not page.text("#requests"))
    for name, width, height in (("wide", 1100, 720), ("phone", 390, 800)):
        page.resize(width, height)
        page.browser.save_screenshot(f"{stem}-{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further flags go to the server in the screenshots.")
    parser.add_argument("program")
    parser.add_argument("--screenshots", nargs=2, metavar=("MODEL", "DIR"))
    args, flags = parser.parse_known_args()
    backgrounds = []
    for theme in ("light", "dark"):
        with firefox(theme == "dark") as page, tempfile.TemporaryDirectory() as folder:
            check_markup_and_key(page, args.program, Path(folder))
            check_progress_and_stop(page, args.program, Path(folder))
            backgrounds.append(page.script("return getComputedStyle(document.body).backgroundColor"))
            if args.screenshots:
                with ServerProcess(args.program, args.screenshots[0], *flags) as server:
                    take_screenshots(page, server, Path(args.screenshots[1], theme))
    assert backgrounds[0] != backgrounds[1]
    print("the page works in light and dark")


if __name__ == "__main__":
    main()
