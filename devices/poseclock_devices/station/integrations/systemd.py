"""Readiness and watchdog notifications for systemd."""

import os
import socket
from contextlib import suppress


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
            systemd.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
