#!/usr/bin/env python3
"""Run a command in a network namespace of its own, since Open MPI listens on every address: local_ranks.py LINK COMMAND

LINK is "any", or a rate for tc such as 1gbit, which all ranks then share in both directions.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
PROGRAM = BUILD / "plimsoll-cluster"


def isolated(link: str = "any") -> list[str]:
    """Goes before a command."""
    return [sys.executable, str(Path(__file__).resolve()), link]


def mpirun(*groups: tuple[int, list[object]], disk_bytes: float) -> list[str]:
    """Each group is a number of ranks and their arguments. They talk over TCP, and each has a disk of that speed."""
    command: list[object] = [Path(sys.prefix, "bin", "mpirun"), "--allow-run-as-root", "--with-ft", "ulfm"]
    command += ["--map-by", ":oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]
    command += ["--mca", "btl_tcp_if_include", "lo"]
    slow_disk = ["-x", f"LD_PRELOAD={BUILD / 'libslow_disk.so'}", "-x", f"SLOW_DISK_BYTES={disk_bytes}"]
    for count, arguments in groups:
        command += ["-n", count, *slow_disk, PROGRAM, *arguments, ":"]
    return [str(word) for word in command[:-1]]


def main() -> None:
    set_flags, up_and_running = 0x8914, 0x49
    link, *command = sys.argv[1:]
    user, group = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
    if link != "any":
        shape = ["tc", "qdisc", "add", "dev", "lo", "root", "tbf", "rate", link, "burst", "66kb", "latency", "200ms"]
        subprocess.run(shape, check=True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
