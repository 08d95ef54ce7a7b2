"""A Redis client with keys of its own, and a model of them. It has one command out at a time."""

import copy
import io
import itertools
from unittest import mock

from conformance.bulk import command
from conformance.simulator import promises, values
from conformance.simulator.ledger import READY
from conformance.simulator.plan import WORK_QUEUES, number_of, require
from leveret.core.log import chunk
from leveret.protocols.resp.errand import PATIENCE_SECONDS

LISTS = ("left", "right", "outgoing")


class Failure(str):
    pass


def parse(stream):
    line = stream.readline()
    kind, text = line[:1], line[1:-2]
    if kind in b"$*" and text == b"-1":
        return None
    if kind == b"*":
        return [parse(stream) for _ in range(int(text))]
    if kind == b"$":
        return stream.read(int(text) + 2)[:-2]
    return Failure(text.decode()) if kind == b"-" else int(text) if kind == b":" else text


def _empty_model():
    return {name: [] for name in (*LISTS, "events")} | copy.deepcopy(values.EMPTY)


def _nothing(*_):
    pass


class RedisClient:
    """A command is its words, and what it does to the model and must answer if it succeeds."""

    def __init__(self, world):
        self.world, self.luck, self.ledger = world, world.luck, world.ledger
        self.model = _empty_model()
        self._values = values.Values(self)
        self.pending = None
        self._serials = itertools.count(1)

    def __str__(self):
        return "Redis client"

    def connect(self):
        def receive(data):
            if not socket.is_closing():
                self._receive(data)

        socket = self.socket = self.world.machine.connect("resp", receive, _nothing)

    def ask(self, words, effect, on_success=_nothing, on_failure=_nothing, commands=()):
        self.pending = words, effect, on_success, on_failure
        self.world.note(self, *words[:3], f"and {len(words[3:])} more")
        self._early_replies = max(0, len(commands) - 1)
        self._patient_until = self.world.machine.clock.now() + PATIENCE_SECONDS * 1000
        self._clock = self.world.machine.clock
        self.socket.send(b"".join(command(*each) for each in commands or [words]))

    def _is_excused(self, reply):
        """In a transaction, a command may give up on the store, or a script meet an alarm."""
        is_late = self._clock.now() >= self._patient_until
        return isinstance(reply, Failure) and (is_late or reply.startswith("OOM"))

    def _receive(self, data):
        stream = io.BytesIO(data)
        while self._early_replies and stream.tell() < len(data):
            parse(stream)
            self._early_replies -= 1
        if stream.tell() == len(data):
            return
        reply = parse(stream)
        (words, effect, on_success, on_failure), self.pending = self.pending, None
        if isinstance(reply, Failure):
            require("internal error" not in reply, reply)
            self.ledger.tally["commands that failed"] += 1
            on_failure()
        else:
            expected = effect(self.model, reply)
            require(
                reply == expected, f"Redis's {words[:3]} gave {reply!r:.80}, not {expected!r:.80}"
            )
            on_success(reply)

    def act(self):
        if self.pending is None:
            choices = [self.push, self.pop] * 3 + [self.trim, self.remove, self.move, self.read]
            choices += [self.add, self.trim_stream, self.send, self.take, self.export, self.import_]
            choices += [*self._values.actions(), *[self._values.claim] * 3]
            self.luck.choice([*choices, self.insert, self.transact, self.read_stream])()

    # Lists.

    def push(self):
        def effect(model, _):
            model[key] = items[::-1] + model[key] if is_left else model[key] + items
            return len(model[key])

        key, is_left, size = self._list(), self._coin(), self.luck.choice([1, 1, 300])
        items = [b"%d," % (next(self._serials) % 50) * size for _ in range(self._count())]
        self.ask(["LPUSH" if is_left else "RPUSH", key, *items], effect)

    def pop(self):
        def effect(model, _):
            items = model[key] if is_left else model[key][::-1]
            model[key] = items[count:] if is_left else items[count:][::-1]
            return items[:count] or None

        key, is_left, count = self._list(), self._coin(), self._count()
        self.ask(["LPOP" if is_left else "RPOP", key, count], effect)

    def trim(self):
        def effect(model, _):
            model[key] = model[key][start : end + 1]
            return b"OK"

        key, start = self._list(), self._count()
        end = start + 3 * self._count()
        self.ask(["LTRIM", key, start, end], effect)

    def remove(self):
        def effect(model, _):
            count, model[key] = model[key].count(item), [e for e in model[key] if e != item]
            return count

        key, item = self._list(), b"%d," % self.luck.randrange(50)
        self.ask(["LREM", key, 0, item], effect)

    def move(self):
        def effect(model, _):
            if model[source]:
                model[target].append(model[source].pop(0))
                return model[target][-1]
            return None

        source, target = self._list(), self._list()
        self.ask(["LMOVE", source, target, "LEFT", "RIGHT"], effect)

    def read(self):
        key = self._list()
        self.ask(["LRANGE", key, 0, -1], lambda model, _: list(model[key]))

    def insert(self):
        def effect(model, _):
            if pivot not in model[key]:
                return -1 if model[key] else 0
            model[key].insert(model[key].index(pivot), item)
            return len(model[key])

        key, pivot = self._list(), b"%d," % self.luck.randrange(50)
        item = b"i" * self.luck.choice([1, 40_000])
        self.ask(["LINSERT", key, "BEFORE", pivot, item], effect)

    def transact(self):
        """Some commands in one transaction, which may have to wait for pages half way."""

        def effect(model, replies):
            return [
                reply if self._is_excused(reply) else each(model, None)
                for (_, each), reply in zip(parts, replies, strict=True)
            ]

        parts = []
        with mock.patch.object(self, "ask", lambda *part: parts.append(part)):
            for _ in range(3):
                on_lists = [self.push, self.pop, self.remove, self.move, self.read]
                self.luck.choice([*on_lists, self._values.put, self._values.claim])()
        commands = [["MULTI"], *(words for words, _ in parts), ["EXEC"]]
        self.ask(["EXEC", *(words[0] for words, _ in parts)], effect, commands=commands)

    # A stream.

    def read_stream(self):
        self.ask(["XRANGE", "events", "-", "+"], lambda model, _: model["events"])

    def add(self):
        def effect(model, _):
            model["events"].append([entry_id, [b"field", value]])
            return entry_id

        entry_id, value = b"%d-0" % next(self._serials), b"v" * self.luck.choice([1, 9000])
        self.ask(["XADD", "events", entry_id, "field", value], effect)

    def trim_stream(self):
        def effect(model, _):
            before, model["events"] = len(model["events"]), model["events"][-3:]
            return before - len(model["events"])

        self.ask(["XTRIM", "events", "MAXLEN", 3], effect)

    # Queues.

    def send(self):
        def sent(_):
            for number, _ in messages:
                promises.confirm(self.ledger, self.world.disk, number)

        def failed():
            require(not any(n in self.ledger.expected for n, _ in messages), "a push half failed")

        messages = [self.world.new_body() for _ in range(self.luck.choice([1, 5]))]
        words = ["RPUSH", f"amqp:{self._queue()}", *(body for _, body in messages)]
        self.ask(words, lambda _, reply: reply, sent, failed)

    def take(self):
        def taken(bodies):
            numbers = [number_of(body) for body in bodies or ()]
            self.ledger.unseen -= {(queue, number) for number in numbers}
            promises.confirm_removal([self.ledger.copy_of(queue, number) for number in numbers])

        queue = self._queue()
        self.ask(["LPOP", f"amqp:{queue}", self.luck.choice([1, 2, 9])], lambda _, r: r, taken)

    def export(self):
        def pushed(model, _):
            model["outgoing"].append(body)
            return 1

        def moved(model, _):
            return model["outgoing"].pop(0)

        def confirm(reply):
            promises.confirm(self.ledger, self.world.disk, number_of(body))

        if self.model["outgoing"]:
            body = self.model["outgoing"][0]
            words = ["LMOVE", "outgoing", f"amqp:{self._queue()}", "LEFT", "RIGHT"]
            self.ask(words, moved, confirm)
        else:
            _, body = self.world.new_body()
            self.ask(["RPUSH", "outgoing", body], pushed)

    def import_(self):
        def effect(model, reply):
            model["right"] += [reply] if reply else []
            return reply

        def finish(*_):
            self.ledger.movers[queue, "to a list"] -= 1

        queue, self.ledger.moved_to_list = self._queue(), None
        self.ledger.movers[queue, "to a list"] += 1
        self.ask(["LMOVE", f"amqp:{queue}", "right", "LEFT", "RIGHT"], effect, finish, finish)

    # Checking.

    def contents(self):
        """Read behind the protocol, which would give timers a turn. The disk must be healthy."""
        keys = self.world.machine.vhost.databases[0].keys
        found = _empty_model()
        for name, key in keys.items():
            if name.decode() in values.EMPTY:
                found[name.decode()] = values.contents(key)
                continue
            for page in key.blocks() if key.kind == "list" else key.entries.segments:
                if not page.is_resident():
                    log, start, end = page.missing()
                    chunks = self.world.disk.read(log.id, start, 10**9)
                    page.restore([e for c in chunks for e in chunk.unpack(c, True, start, end)])
            if key.kind == "list":
                found[name.decode()] = list(key.walk(True))
            else:
                found["events"] = [
                    [b"%d-0" % (entry_id >> 64), parse(io.BytesIO(fields))]
                    for entry_id, fields in key.scan(0, 1 << 127)
                ]
        return found

    def start_afresh(self):
        """Just before its keys are flushed."""
        self.socket.abort()
        self.pending, self.model = None, _empty_model()
        self.ledger.unseen.clear()

    def reconcile(self, found):
        """After a restart, the command that was out has happened whole or not at all."""
        pending, self.pending = self.pending, None
        moved = self.ledger.moved_to_list
        if found != self.model:
            require(pending, "Redis's keys are not as their last reply left them")
            words, effect, on_success, _ = pending
            replies = [moved and self.world.bodies[moved.number]]
            if words[0] == "EXEC":
                replies = list(itertools.product([None, Failure("OOM")], repeat=len(words) - 1))
            after = [copy.deepcopy(self.model) for _ in replies]
            for model, reply in zip(after, replies, strict=True):
                effect(model, reply)
            require(found in after, f"Redis's keys are neither as before {words[:3]} nor as after")
            if words[:2] == ["LMOVE", "outgoing"]:
                on_success(None)
        elif pending and pending[0][1].startswith("amqp:") and pending[0][0] == "LMOVE" and moved:
            moved.state = READY  # The list has not got it, so the queue must have.
        self.model = found

    def _list(self):
        return self.luck.choice(LISTS[:2])

    def _queue(self):
        return self.luck.choice(WORK_QUEUES)

    def _count(self):
        return self.luck.choice([1, 1, 40, 300, 300])

    def _coin(self):
        return self.luck.random() < 0.5
