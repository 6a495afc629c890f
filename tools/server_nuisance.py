"""Clients that take what a server will give them and then do next to nothing, for tests and checks."""

import json
import socket
from contextlib import suppress

from server_process import ServerProcess

UNREAD = {"prompt": "x", "max_tokens": 1000, "ignore_eos": True, "logprobs": 20, "stream": True}
KINDS = ("idle", "slow head", "slow body", "stalled body", "stalled reader", "unread probes")


def post_head(length: int) -> bytes:
    return f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


class Nuisance:
    """One connection. It sends what it has left only when it is nudged, and never reads."""

    def __init__(self, server: ServerProcess, kind: str, body_bytes: int = 0) -> None:
        unread = json.dumps(UNREAD).encode()
        self._unsent = {
            "idle": b"",
            "slow head": b"GET /health HTTP/1.1\r\nHost: localhost\r\nLong: " + b"x" * 20_000,
            "slow body": post_head(body_bytes) + b" " * (body_bytes // 2),
            "stalled body": post_head(body_bytes) + b" " * (body_bytes - 1),
            "stalled reader": post_head(len(unread)) + unread,
            "unread probes": b"GET /page.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100,
        }[kind]
        self._trickle = b" " if kind.startswith("slow") else b""
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.socket.connect(("127.0.0.1", server.port))
        self.socket.setblocking(False)
        self.nudge()

    def nudge(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            self._unsent = self._unsent[self.socket.send(self._unsent or self._trickle) :]

    def close(self) -> None:
        self.socket.close()
