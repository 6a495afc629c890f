"""File systems that take O_DIRECT and buffer all the same, each on an image of its own. Only root may mount one."""

import json
import shutil
import subprocess

import pytest

REQUEST = ["--memory", "256MiB", "--threads", "1", "--temperature", "0", "--max-tokens", "4", "--json", "Hello"]
NO_MOUNT = 77
# The mount ends with its namespace. Prints the cached pages that a direct read leaves, the reply, and those of the run.
SCRIPT = f"""
options=$1 model=$2; shift 2
mount -o "loop,$options" image mounted || exit {NO_MOUNT}
cp "$model" mounted/m.gguf
remount() {{ umount mounted; mount -o "loop,$options" image mounted; }}
cached() {{ fincore --noheadings --output PAGES mounted/m.gguf; }}
remount; dd if=mounted/m.gguf of=/dev/null iflag=direct bs=1M status=none; cached
remount; "$@"; cached
"""


@pytest.mark.parametrize(("kind", "options"), [("btrfs", "compress-force=zstd"), ("ext4", "data=journal")])
def test_nothing_stays_in_the_page_cache(plimsoll, program, models, tmp_path, kind, options):
    if not all(map(shutil.which, [f"mkfs.{kind}", "fincore"])) or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip(f"cannot make and mount {kind}")
    (tmp_path / "mounted").mkdir()
    with (tmp_path / "image").open("wb") as image:
        image.truncate(600 << 20)
    subprocess.run([f"mkfs.{kind}", "-q", tmp_path / "image"], check=True)
    model = models / "qwen3moe.gguf"
    command = ["unshare", "-m", "sh", "-ec", SCRIPT, "-", options, model, program, "run", "mounted/m.gguf", *REQUEST]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    if done.returncode == NO_MOUNT:
        pytest.skip(f"cannot mount {kind}")
    assert done.returncode == 0, done.stderr
    by_direct_read, reply, by_run = map(json.loads, done.stdout.splitlines())
    if by_direct_read == 0:
        pytest.skip("this kernel reads the file directly")
    assert by_run == 0
    assert reply["logprobs"] == plimsoll("run", model, *REQUEST).json["logprobs"]
