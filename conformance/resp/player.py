"""Plays one scenario."""

from __future__ import annotations

import contextlib
import re
import secrets
import time

from conformance.resp.client import Connection, encode
from conformance.resp.masks import is_now, mask_by_command, mask_by_options, walk
from conformance.resp.notation import (
    Frame,
    Scenario,
    Step,
    WireError,
    to_bytes,
)


class Run:
    """One pass over one scenario under one protocol version."""

    def __init__(self, address: tuple[str, int], timeout: float, protocol: int) -> None:
        self.address, self.timeout, self.protocol = address, timeout, protocol
        self.prefix = f"t{secrets.token_hex(4)}:"
        self.connections: dict[str, Connection] = {}
        self.pipeline = b""
        self.ids: list[str] = []
        self.keys: set[str] = set()
        self.databases = {"0"}

    def connection(self, name: str) -> Connection:
        if name not in self.connections:
            conn = self.connections[name] = Connection(self.address, self.timeout)
            if self.protocol == 3 and (reply := conn.call("HELLO", "3")).kind != "%":
                raise WireError(f"HELLO 3 answered {reply}")
        return self.connections[name]

    def expand(self, arg: str) -> str:
        for number, stream_id in enumerate(self.ids, 1):
            arg = arg.replace(f"<id{number}>", stream_id)
        arg = re.sub(r"<(.)\*(\d+)>", lambda m: m[1] * int(m[2]), arg)
        self.keys.update(self.prefix + key for key in re.findall(r"@([^\r\n ']*)", arg))
        if arg.startswith("@"):
            self.keys.add(self.prefix + arg[1:])
        return arg.replace("@", self.prefix)

    def abbreviate(self, reply: Frame) -> None:
        """The reverse of `expand`."""
        for frame in walk(reply):
            frame.text = frame.text.replace(self.prefix, "@")
            if (match := re.fullmatch(r"([0-9]{13})-[0-9]+", frame.text)) and is_now(match[1]):
                if frame.text not in self.ids:
                    self.ids.append(frame.text)
                frame.text = f"<id{self.ids.index(frame.text) + 1}>"

    def perform(self, step: Step, following: Step | None) -> list[str]:
        if step.op == "sleep":
            time.sleep(int(step.args[0]) / 1000)
            return []
        conn = self.connection(step.conn)
        args = [self.expand(arg) for arg in step.args]
        command = args[0].upper() if args else ""
        if command == "SELECT":
            self.databases.update(args[1:])
        frames: list[Frame] = []
        match step.op:
            case ">" if command == "SCAN":
                frames = [scan(conn, args)]
            case ">":
                for _ in range(step.options.get("times", [1])[0] - 1):
                    conn.call(*args)
                conn.send(encode(args))
                frames = read_frames(conn, step)
            case "<":
                frames = read_frames(conn, step)
            case ">?":
                conn.send(encode(args))
                frames = [conn.poll()]
                self.let_server_catch_up()
            case "<?":
                frames = [conn.poll()]
            case ">>":
                self.pipeline += encode(args)
                if following is None or (following.conn, following.op) != (step.conn, ">>"):
                    conn.send(self.pipeline)
                    self.pipeline = b""
            case ">!":
                conn.send(to_bytes("".join(args)))
            case ".":
                self.hang_up(step.conn)
        for frame in frames:
            self.abbreviate(frame)
            mask_by_command(command, frame)
        if frames:
            mask_by_options(step.options, frames)
        return [str(frame) for frame in frames]

    def let_server_catch_up(self) -> None:
        """Make a round trip, so that a busy server sees commands in the order of the steps."""
        self.connection("sync").call("PING")

    def hang_up(self, name: str) -> None:
        if unread := self.connections.pop(name).hang_up():
            raise WireError(f"connection {name} was also sent {unread[:200]!r}")

    def clean_up(self) -> None:
        for conn in self.connections.values():
            conn.sock.close()
        with contextlib.suppress(OSError, WireError):
            conn = Connection(self.address, self.timeout)
            with conn.sock:
                for database in sorted(self.databases) if self.keys else []:
                    if database == "0" or conn.call("SELECT", database).kind == "+":
                        conn.call("DEL", *self.keys)


def read_frames(conn: Connection, step: Step) -> list[Frame]:
    frames: list[Frame] = []
    try:
        for _ in range(step.options.get("read", [1])[0]):
            frames.append(conn.read())
    except WireError as error:
        raise WireError("; then ".join([*map(str, frames), str(error)])) from None
    return frames


def scan(conn: Connection, args: list[str]) -> Frame:
    """Follow a SCAN to its end, since cursors and batch sizes are the server's business."""
    found: dict[str, Frame] = {}
    deadline = time.monotonic() + conn.timeout
    while len((reply := conn.call(*args)).items) == 2:
        cursor, batch = reply.items
        found.update((str(key), key) for key in batch.items)
        if cursor.text == "0":
            batch.items = [found[name] for name in sorted(found)]
            break
        if time.monotonic() > deadline:
            raise WireError("SCAN never came back to cursor 0")
        args = [args[0], cursor.text, *args[2:]]
    return reply


def play(scenario: Scenario, run: Run, record: bool) -> str | None:
    """Return a description of the first difference, if there is one."""
    where, expected = "", []
    try:
        for step, following in zip(scenario.steps, [*scenario.steps[1:], None], strict=True):
            where = f"{scenario.path}:{step.line}: {step.source}"
            expected = step.expected[run.protocol]
            got = run.perform(step, following)
            if record:
                step.expected[run.protocol] = got
            elif got != expected:
                break
        else:
            where, expected = f"{scenario.path}: after the last step", ["(nothing)"]
            for name in list(run.connections):
                run.hang_up(name)
            return None
    except (OSError, WireError) as error:
        got = [f"({error})"]
    finally:
        run.clean_up()
    lines = [f"FAIL {scenario.title} (RESP{run.protocol})", f"  {where}"]
    lines += [f"    expected {reply}" for reply in expected or ["(no recorded reply)"]]
    lines += [f"    got      {reply}" for reply in got]
    return "\n".join(lines)
