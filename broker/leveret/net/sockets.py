"""Binds listening sockets, or says in one line why not."""

import errno
import logging
import os
import socket
import sys
from pathlib import Path

from leveret.config.places import control_address
from leveret.core.base.errors import StartupError

_LOOPBACK = ("127.0.0.1", "::1")
_EVERYWHERE = ("0.0.0.0", "::")
_FREE_PORT_TRIES = 10
_OPTIONS = {
    "keepalive": (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
    "recbuf": (socket.SOL_SOCKET, socket.SO_RCVBUF),
    "sndbuf": (socket.SOL_SOCKET, socket.SO_SNDBUF),
    "tos": (socket.IPPROTO_IP, socket.IP_TOS),
}

log = logging.getLogger("leveret")


def bind(host: str | None, port: int, backlog: int) -> list[socket.socket]:
    """Loopback and `0.0.0.0` are served over IPv6 as well, on the same port, where it exists."""
    hosts = (
        _LOOPBACK if host in (None, "localhost") else _EVERYWHERE if host in _EVERYWHERE else None
    )
    for tries_left in reversed(range(_FREE_PORT_TRIES)):
        bound: list[socket.socket] = []
        try:
            bound.append(_bind_one(hosts[0] if hosts else str(host), port, backlog))
            if hosts:
                bound += _bind_if_present(hosts[1], bound[0].getsockname()[1], backlog)
        except OSError as error:
            for each in bound:
                each.close()
            if port == 0 and error.errno == errno.EADDRINUSE and tries_left:
                continue  # The port that IPv4 picked is taken on IPv6.
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise StartupError(f"cannot listen on {host or 'localhost'}:{port}: {cause}") from None
        break
    return bound


def _bind_one(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=backlog)


def _bind_if_present(host: str, port: int, backlog: int) -> list[socket.socket]:
    try:
        return [_bind_one(host, port, backlog)]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise
        return []


def tune(listening: socket.socket, options: dict[str, int]) -> None:
    """The sockets that it accepts inherit these."""
    for name, value in options.items():
        if name == "tos" and listening.family == socket.AF_INET6:
            listening.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, value)
        else:
            listening.setsockopt(*_OPTIONS[name], value)


def bind_control(folders: list[Path]) -> list[socket.socket]:
    """Sockets with full rights, for the user who runs the broker, and root. Windows has none."""
    if sys.platform == "win32":
        return []
    bound, failures = [], []
    for folder in folders:
        control = socket.socket(socket.AF_UNIX)
        # Some shared folders, such as Docker Desktop's, refuse a chmod of a socket.
        usual_mask = os.umask(0o077)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            os.umask(0o177)
            with control_address(folder) as address:
                Path(address).unlink(missing_ok=True)
                control.bind(address)
            bound.append(control)
        except OSError as error:
            control.close()
            failures.append(f"{folder}: {error}")
        finally:
            os.umask(usual_mask)
    if failures and not bound:
        log.warning("commands cannot reach this broker through %s", " or ".join(failures))
    return bound


def describe(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
