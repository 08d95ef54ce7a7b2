"""Sends for the permissions that a request may need, so that it need not stop half way."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.text import to_text
from leveret.core.session import Session
from leveret.protocols.resp.names import BRIDGE_PREFIX, require_channel
from leveret.protocols.resp.table import PUBLISHES, READ_ONLY, Command


def foresee(session: Session, requests: list[tuple[Command[Any], list[bytes]]]) -> None:
    """Raises Undecided."""
    ask_together(check for request in requests for check in _checks(session, *request))


def _checks(
    session: Session, command: Command[Any], words: list[bytes]
) -> Iterator[Callable[[], None]]:
    if command.flags & PUBLISHES:
        yield partial(require_channel, session, "write", words[1])
        return
    actions = ("read",) if command.flags & READ_ONLY else ("read", "write", "configure")
    for name in command.keys.among(words):
        if name.startswith(BRIDGE_PREFIX):
            yield partial(session.require, "read", "queue", to_text(name[len(BRIDGE_PREFIX) :]))
            yield partial(session.require, "write", "exchange", "")
        else:
            yield from (partial(session.require, each, "key", to_text(name)) for each in actions)
