"""Plays the steps of one scenario."""

import argparse
import contextlib
import difflib
import re
import select
import struct
import time
from collections.abc import Callable, Iterator
from typing import Any

from conformance.amqp.client import HANDSHAKE, Connection, Event
from conformance.amqp.notation import (
    Failure,
    Fields,
    Notation,
    Scenario,
    Step,
    Word,
    to_bytes,
)
from conformance.amqp.wire import (
    BODY,
    HEADER,
    METHODS,
    PROTOCOL_HEADER,
    RESERVED,
    encode_frame,
    encode_header,
)

# Recording cannot know what to wait for, so it listens until the broker has been silent this long.
RECORD_SILENCE = {"": 0.3, "raw": 0.5, "poll": 0.3, "slow": 4.0}
RECORD_POLL_DELAY = 1.5
POLL_INTERVAL = 0.02
STEP = re.compile(r"(?:([a-z])(\d+): +)?(?:(poll|slow|raw) +)?(\S+)(.*)")
RAW_VERBS = {"dial", "header", "body", "frame", "bytes"}


def bind_arguments(name: str, positional: list[Any], named: Fields) -> Fields:
    types, fields = METHODS[name].types, dict(named)
    free = [key for key, kind in types.items() if kind != "bit" and key not in {*RESERVED, *named}]
    for value in positional:
        if isinstance(value, Word) and types.get(value) == "bit":
            fields[value] = True
        elif isinstance(value, dict) and "arguments" in types:
            fields["arguments"] = value
        elif free:
            fields[free.pop(0)] = value
        else:
            raise Failure(f"{name} has no field left for {value!r}")
    return fields


class Player:
    """Plays one scenario on connections of its own."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.notation = Notation()
        self.connections: dict[str, Connection] = {}
        self.events: list[Event] = []
        self.declared: set[tuple[str, str]] = set()

    def listen(self, done: Callable[[], object], silence: float) -> bool:
        """Read until done(), until nothing has come for `silence` seconds, or until timeout."""
        deadline = time.monotonic() + max(silence, self.options.timeout)
        while not done():
            alive = [connection for connection in self.connections.values() if connection.alive]
            wait = min(silence, deadline - time.monotonic())
            ready = select.select(alive, [], [], wait)[0] if alive and wait > 0 else []
            if not ready:
                return False
            for connection in ready:
                connection.read()
        return True

    def call(self, connection: Connection, number: int, name: str, fields: Fields) -> Event | None:
        """Send a method and wait for its reply, which is returned unless it is a close."""
        start = len(self.events)
        connection.send(number, name, fields)
        return self.reply(connection, number, start, name)

    def reply(self, connection: Connection, number: int, start: int, what: str) -> Event | None:
        def replies() -> list[Event]:
            address = f"{connection.letter}{number}"
            return [e for e in self.events[start:] if e.address == address and e.is_reply]

        if not self.listen(lambda: replies() or not connection.alive, self.options.timeout):
            raise Failure(f"no reply to {what} within {self.options.timeout:g} s")
        return next((event for event in replies() if not event.name.endswith(".close")), None)

    def hide(self, reply: Event | None, name: str) -> bool:
        """Leave out the reply to one of the player's own requests, if it is the normal one."""
        if reply is None or reply.name != name:
            return False
        self.events[:] = [event for event in self.events if event is not reply]
        return True

    def barrier(self, connection: Connection, number: int) -> None:
        """A round trip without effect: the channel has then dealt with all that was sent before."""
        channel = connection.channels.get(number)
        if channel and channel.open and not channel.raw:
            request = {"exchange": "amq.direct", "passive": True}
            reply = self.call(connection, number, "exchange.declare", request)
            self.hide(reply, "exchange.declare-ok")

    def dial(self, letter: str, header: bytes = PROTOCOL_HEADER) -> Event | None:
        if letter in self.connections:
            self.connections[letter].close()
        connection = self.connections[letter] = Connection(letter, self.options, self.events)
        connection.write(header)
        return self.reply(connection, 0, len(self.events), "the protocol header")

    def connect(self, letter: str, changes: Fields) -> Event | None:
        settings = HANDSHAKE | changes
        settings["client_properties"] = {"capabilities": settings.pop("capabilities")}
        settings["locale"] = "en_US"

        def request(name: str) -> tuple[str, Fields]:
            return name, {key: settings[key] for key in METHODS[name].types if key in settings}

        if not self.hide(self.dial(letter), "connection.start"):
            return None
        connection = self.connections[letter]
        tune = self.call(connection, 0, *request("connection.start-ok"))
        if not self.hide(tune, "connection.tune"):
            return None
        connection.send(0, *request("connection.tune-ok"))
        connection.frame_max = settings["frame_max"] or connection.frame_max
        return self.call(connection, 0, *request("connection.open"))

    def ensure_open(self, letter: str, number: int) -> Connection:
        connected = letter in self.connections and self.connections[letter].alive
        if not connected and not self.hide(self.connect(letter, {}), "connection.open-ok"):
            raise Failure("the broker refused a connection")
        connection = self.connections[letter]
        if number and not connection.channel(number).open:
            opened = self.call(connection, number, "channel.open", {})
            if not self.hide(opened, "channel.open-ok"):
                raise Failure("the broker refused a channel")
        return connection

    def perform(self, letter: str, number: int, verb: str, arguments: str, raw: bool) -> None:
        values, named = self.notation.parse(arguments)
        if verb == "sleep":
            time.sleep(float(values[0]))
        elif verb == "dial":
            self.dial(letter, *map(to_bytes, values))
        elif verb == "connect":
            self.connect(letter, named)
        elif verb == "drop":
            self.connections[letter].close()
        elif raw:
            self.connections[letter].channel(number).raw = True
            self.send(self.connections[letter], number, verb, values, named)
        else:
            connection = self.ensure_open(letter, 0 if verb == "channel.open" else number)
            connection.channel(number).raw = False
            self.send(connection, number, verb, values, named)
            self.barrier(connection, number)

    def send(
        self, connection: Connection, number: int, verb: str, values: list[Any], named: Fields
    ) -> None:
        match verb, values:
            case "publish" | "route", [exchange, *rest]:
                bits = [word for word in rest if word in ("mandatory", "immediate")]
                rest = [value for value in rest if value not in bits]
                messages = (
                    zip(rest, rest, strict=True)
                    if verb == "route"
                    else ((rest[0], b) for b in rest[1:])
                )
                for key, body in messages:
                    fields = {"exchange": exchange, "routing_key": key} | dict.fromkeys(bits, True)
                    connection.publish(number, fields, named, to_bytes(body))
            case "count", [queue]:
                self.call(connection, number, "queue.declare", {"queue": queue, "passive": True})
            case "drain", [queue]:
                bodies = list(self.drain(connection, number, queue))
                self.events.append(Event(f"{connection.letter}{number}", "got", {"bodies": bodies}))
            case "header", [size]:
                connection.write(encode_frame(HEADER, number, encode_header(size, named)))
            case "body", [data]:
                connection.write(encode_frame(BODY, number, to_bytes(data)))
            case "frame", [kind, payload]:
                connection.write(encode_frame(kind, number, to_bytes(payload), **named))
            case "bytes", [data]:
                connection.write(to_bytes(data))
            case _ if verb in METHODS:
                fields = bind_arguments(verb, values, named)
                if verb.endswith(".declare"):
                    kind = verb.removesuffix(".declare")
                    self.declared.add((kind, str(fields.get(kind))))
                synchronous = METHODS[verb].synchronous or verb == "connection.start-ok"
                if synchronous and not fields.get("nowait"):
                    self.call(connection, number, verb, fields)
                else:
                    connection.send(number, verb, fields)
            case _:
                raise Failure(f"unknown verb or wrong arguments: {verb}")

    def drain(self, connection: Connection, number: int, queue: str) -> Iterator[str]:
        for _ in range(1000):
            reply = self.call(connection, number, "basic.get", {"queue": queue, "no_ack": True})
            if reply is None or not self.hide(reply, "basic.get-ok"):
                self.hide(reply, "basic.get-empty")
                return
            yield reply.content["body"]

    def frames(self, address: str) -> list[str]:
        """The events so far as scenario text, in an order that does not depend on timing."""
        show = self.notation.show
        events = sorted(self.events, key=lambda e: (e.address != address, e.address, show(e.lane)))
        slots = [i for i, event in enumerate(events) if event.name in ("basic.ack", "basic.nack")]
        for place in {events[i].address for i in slots}:
            own = [i for i in slots if events[i].address == place]
            confirms = sorted((events[i] for i in own), key=lambda e: e.fields["delivery_tag"])
            for slot, confirm in zip(own, confirms, strict=True):
                events[slot] = confirm
        lines = []
        for event in events:
            local = event.address in (address, f"{address[0]}0")
            words = [event.name] if local else [f"{event.address}:", event.name]
            for key, value in event.fields.items():
                if key not in RESERVED and value is not False and value != "":
                    words.append(key if value is True else f"{key}={show(value)}")
            words += [f"{key}={show(value)}" for key, value in event.content.items()]
            lines.append(" ".join(words))
        return lines

    def play(self, step: Step) -> list[str]:
        """Perform a step and return the frames that it caused."""
        parts = STEP.fullmatch(step.text)
        assert parts
        letter, number, verb = parts[1] or "a", int(parts[2] or 1), parts[4]
        mode = parts[3] or ("poll" if verb == "count" else "raw" if verb in RAW_VERBS else "")
        raw = mode == "raw" or verb in RAW_VERBS
        number = 0 if verb.startswith("connection.") and not parts[1] else number
        address = f"{letter}{number}"
        record = self.options.record
        if record and mode == "poll":
            time.sleep(RECORD_POLL_DELAY)
        deadline = time.monotonic() + self.options.timeout
        self.events.clear()
        self.perform(letter, number, verb, parts[5], raw)
        while mode == "poll" and not record and time.monotonic() < deadline:
            if self.frames(address) == step.frames:
                break
            time.sleep(POLL_INTERVAL)
            self.events[:] = [e for e in self.events if e.address != address or e.lane]
            self.perform(letter, number, verb, parts[5], raw)
        if record:
            self.listen(lambda: False, RECORD_SILENCE[mode])
        else:
            self.listen(lambda: len(self.events) >= len(step.frames), self.options.timeout)
        if not raw:  # flush out any frames beyond the expected ones
            for connection in self.connections.values():
                for other in list(connection.channels):
                    self.barrier(connection, other)
        return self.frames(address)

    def clean_up(self) -> None:
        """Close all connections and try to delete what the scenario declared."""
        ours = {(kind, name) for kind, name in self.declared if self.notation.prefix in name}
        ours = {(kind, name) for kind, name in ours if not name.startswith("amq.")}
        ours |= {("queue", name) for name in self.notation.aliases if name.startswith("amq.gen-")}
        for connection in self.connections.values():
            with contextlib.suppress(Failure, OSError, LookupError):
                if any(
                    channel.open and not channel.raw for channel in connection.channels.values()
                ):
                    self.call(connection, 0, "connection.close", {"reply_code": 200})
            connection.close()
        with contextlib.suppress(Failure, OSError, LookupError):
            for kind, name in sorted(ours):
                self.call(self.ensure_open("z", 1), 1, f"{kind}.delete", {kind: name})
            if ours:
                self.call(self.connections["z"], 0, "connection.close", {"reply_code": 200})
        for connection in self.connections.values():
            connection.close()


def run(scenario: Scenario, options: argparse.Namespace) -> str | None:
    """Play or record a scenario. Returns a report if it fails, which ends it at that step."""
    if not scenario.steps:
        return f"FAIL {scenario.name}\n  it has no steps"
    player = Player(options)
    try:
        for step in scenario.steps:
            try:
                frames = player.play(step)
            except (Failure, OSError, ValueError, LookupError, struct.error) as error:
                frames = [*player.frames("a1"), f"({type(error).__name__}: {error})"]
            else:
                if options.record:
                    step.frames = frames
            if frames != step.frames:
                diff = (line.rstrip() for line in difflib.ndiff(step.frames, frames))
                head = f"FAIL {scenario.name}\n  {scenario.path}:{step.line}: {step.text}"
                return "\n    ".join([head, "(- recorded, + received)", *diff])
        return None
    finally:
        player.clean_up()
