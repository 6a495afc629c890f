#!/usr/bin/env python3
"""Have Codex take two turns against a server on loopback. The second must be at least 90% cached."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from server_process import ServerProcess, wait_until

CONFIG = """\
model = "local"
model_provider = "plimsoll"
model_context_window = {context}
check_for_update_on_startup = false
sandbox_mode = "read-only"
analytics.enabled = false
feedback.enabled = false
otel.exporter = "none"
otel.metrics_exporter = "none"

[model_providers.plimsoll]
name = "Plimsoll"
base_url = "{url}/v1"
"""


def take_turn(codex: str, home: Path, *words: str) -> str:
    done = subprocess.run(
        [codex, "exec", "--json", "--skip-git-repo-check", *words],
        cwd=home / "project",
        env={"PATH": os.environ["PATH"], "HOME": str(home), "CODEX_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert events and events[-1]["type"] == "turn.completed", done.stdout + done.stderr
    return " ".join(event["item"]["text"] for event in events if event.get("item", {}).get("type") == "agent_message")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model", help="with at least 16,384 tokens of context")
    parser.add_argument("--codex", default="codex")
    args, flags = parser.parse_known_args()
    with (
        ServerProcess(args.program, args.model, "--context", 16384, "--temperature", 0, *flags) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        home = Path(folder)
        (home / "project").mkdir()
        (home / "config.toml").write_text(CONFIG.format(context=server.context, url=server.url))
        print(take_turn(args.codex, home, "Use no tool. In one word, what is the capital of France?"))
        first_turn = int(server.metrics()['requests_total{outcome="completed"}'])
        print(
            take_turn(args.codex, home, "resume", "--last", "Use no tool. In one word, what is the capital of Italy?")
        )

        wait_until(lambda: server.log().count(" cached (") > first_turn)
        lines = [line for line in server.log().splitlines() if " cached (" in line]
        print(*lines, sep="\n")
        prompt, cached = map(int, re.findall(r"prompt (\d+) tokens, (\d+) cached", lines[first_turn])[0])
        print(f"the second turn was {cached / prompt:.1%} cached")
        print(f"peak {server.peak_bytes():,} bytes of {server.planned_bytes:,} planned")
        assert cached >= 0.9 * prompt


if __name__ == "__main__":
    main()
