"""The lines that clients and operators cause. Each subject is summed apart from the others."""

import logging
import re

from leveret.core.base.actor import Actor
from leveret.core.base.clock import Clock
from leveret.core.base.summed import SummedLog

# From one user at one address, in a period.
CLIENT_LINES = 100
CHANGE_LINES = 1000
_PORT = re.compile(r":\d+ -> \S+$")


class Logbook:
    def __init__(self, clock: Clock) -> None:
        connection, channel, queue = (
            logging.getLogger(f"leveret.{name}") for name in ("connection", "channel", "queue")
        )
        self.logins = SummedLog(clock, "refused logins", logger=connection)
        self.backends = SummedLog(clock, "failures of back ends", logger=connection)
        self.connections = SummedLog(clock, "failed connections", CLIENT_LINES, connection)
        self.unacked = SummedLog(clock, "endings with unacked messages", CLIENT_LINES, connection)
        self.channels = SummedLog(clock, "channel errors", CLIENT_LINES, channel)
        self.commands = SummedLog(clock, "refused Redis commands", logger=connection)
        self.scripts = SummedLog(clock, "lines from scripts", CLIENT_LINES, connection)
        self.removals = SummedLog(clock, "purges and deletions", CLIENT_LINES, queue)
        self.keys = SummedLog(clock, "deletions of Redis keys", logger=queue)
        self.changes = SummedLog(clock, "changes by operators", CHANGE_LINES)
        self.warnings = SummedLog(clock, "warnings about requests", CHANGE_LINES)

    def flush(self) -> None:
        for summed in vars(self).values():
            summed.flush()


def note(summed: SummedLog, level: int, actor: Actor, text: str, gist: str | None) -> None:
    """A client that connects again has another port, and still only repeats itself."""
    host = _PORT.sub("", actor.connection)
    gist = None if gist is None else f"{actor.label!r} {gist}"
    summed.write(level, f"{actor}{text}", f"{host} {actor.user}", gist)
