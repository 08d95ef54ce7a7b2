"""A client that does, at random, all that a client can do to messages."""

import itertools
from collections import deque

from conformance.amqp.wire import BODY, METHOD, PROTOCOL_HEADER, Reader
from conformance.bulk import Amqp, message, method
from conformance.simulator import plan, promises
from conformance.simulator.plan import DELAYS, FANOUT, STREAM, WORK_QUEUES, number_of, require
from leveret.core.base import exits

# Those that a client can earn by asking for what is missing, locked, full or not supported.
ORDINARY_ERRORS = (320, 404, 405, 406, 540)


class AmqpClient:
    def __init__(self, world):
        self.world, self.channels, self.is_open = world, {}, True
        self._numbers = itertools.count(2)
        self._received = b""
        self.socket = world.machine.connect("amqp", self._receive, self._lost)
        self.socket.send(PROTOCOL_HEADER + Amqp.greeting)

    def channel(self):
        if len(self.channels) < 2:
            number = next(self._numbers)
            self.channels[number] = Channel(self, number)
        return self.world.luck.choice(list(self.channels.values()))

    def drop(self):
        self.is_open = False
        self.socket.abort()

    def _lost(self):
        self.is_open = False
        for channel in list(self.channels.values()):
            channel.forget()

    def _receive(self, data):
        data, at = self._received + data, 0
        while len(data) >= at + 8 and len(data) > (end := at + 7 + _size(data, at)):
            kind, number, payload = data[at], data[at + 1] << 8 | data[at + 2], data[at + 7 : end]
            at = end + 1
            if number in self.channels:
                self.channels[number].receive(kind, payload)
            elif number == 0:
                name, fields = Reader(payload).method()
                if name == "connection.close":
                    _check_error(fields)
                    self.drop()
        self._received = data[at:]


class Channel:
    def __init__(self, client, number):
        self.client, self.number = client, number
        self.world, self.luck, self.ledger = client.world, client.world.luck, client.world.ledger
        self.is_transactional = self.luck.random() < 0.3
        self.is_closing = False
        self.awaited = deque()  # For each request, what to do with its reply.
        self.unconfirmed, self.published = {}, 0
        self.unacked, self.consumers, self.read_without_ack = {}, {}, set()
        self.uncommitted, self.settled = [], {}
        self._tags = itertools.count()
        self._last_tag, self._content = 0, None
        self.ask("channel.open")
        self.ask("tx.select" if self.is_transactional else "confirm.select")

    def __str__(self):
        return f"channel {self.number}"

    def ask(self, name, then=None, **fields):
        """`then` gets the reply, and the copies that ended while the broker read the request."""
        ended, before = [], len(self.ledger.ended)
        self.awaited.append((name, then, ended))
        self._send(name, **fields)
        ended += self.ledger.ended[before:]

    def _send(self, name, **fields):
        self.world.note(self, name, fields)
        self.client.socket.send(method(name, self.number, **fields))

    def forget(self):
        self.client.channels.pop(self.number, None)
        self.ledger.unseen -= {e for e in self.ledger.unseen if e[0] in self.read_without_ack}

    # Requests.

    def publish(self):
        luck, frames = self.luck, []
        exchange = luck.choices(["", FANOUT, DELAYS], [8, 2, 1])[0]
        key = "a1" if exchange == DELAYS else luck.choice([*WORK_QUEUES, STREAM])
        for _ in range(luck.choice([1, 1, 3, 12, 30])):
            number, body = self.world.new_body()
            properties = {"delivery_mode": luck.choice([1, 2, 2, 2])}
            if luck.random() < 0.8:
                properties["message_id"] = str(number)
                self.ledger.traceable.append(number)
            if luck.random() < 0.4:
                properties["priority"] = luck.choice([1, 5, 9])
            if luck.random() < 0.1:
                properties["expiration"] = luck.choice(["0", "100", "9000"])
            if exchange == DELAYS:
                properties["headers"] = {"x-delay": luck.choice([1, 500, 20_000])}
            frames.append(message(key, body, exchange, self.number, **properties))
            if self.is_transactional:
                self.uncommitted.append(number)
            else:
                self.published += 1
                self.unconfirmed[self.published] = number
        self.world.note(self, f"publishes {len(frames)} up to {number}", exchange, key)
        self.client.socket.send(b"".join(frames))

    def consume(self):
        queue, tag = self.luck.choice([*WORK_QUEUES, STREAM]), f"c{next(self._tags)}"
        no_ack = queue != STREAM and self.luck.random() < 0.1
        arguments = {"x-stream-offset": "first"} if queue == STREAM else {}
        self.consumers[tag] = queue, no_ack
        self.read_without_ack |= {queue} if no_ack else set()
        self.ask("basic.qos", prefetch_count=self.luck.choice([1, 1, 2, 10]))
        self.ask("basic.consume", queue=queue, consumer_tag=tag, no_ack=no_ack, arguments=arguments)

    def cancel(self):
        if self.consumers:
            self.ask("basic.cancel", consumer_tag=self.luck.choice(list(self.consumers)))

    def get(self):
        def got(fields, _):
            self._content = (queue, no_ack, fields) if "delivery_tag" in fields else None

        queue, no_ack = self.luck.choice(WORK_QUEUES), self.luck.random() < 0.3
        self.read_without_ack |= {queue} if no_ack else set()
        self.ask("basic.get", got, queue=queue, no_ack=no_ack)

    def settle(self):
        if not self.unacked:
            return
        tag, multiple = self.luck.choice(list(self.unacked)), self.luck.random() < 0.4
        # A tag that a rollback is about to bring back would be swept up too.
        multiple = multiple and not any(name == "tx.rollback" for name, _, _ in self.awaited)
        tags = [each for each in self.unacked if each == tag or (multiple and each < tag)]
        reason = self.luck.choice([exits.CONSUMED, exits.CONSUMED, exits.REJECTED, None])
        if any(self.unacked[each][0] == STREAM for each in tags):
            reason = exits.CONSUMED
        for each in tags:
            delivery = self.unacked.pop(each)
            if self.is_transactional:
                self.settled[each] = delivery, reason
            else:
                self.ledger.permits[*delivery, reason] += 1
        if reason == exits.CONSUMED:
            self._send("basic.ack", delivery_tag=tag, multiple=multiple)
        else:
            self._send("basic.nack", delivery_tag=tag, multiple=multiple, requeue=reason is None)

    def commit(self):
        def committed(_, ended):
            for number in published:
                promises.confirm(self.ledger, self.world.disk, number, routed_at_once=False)
            promises.confirm_removal([c for c in ended if (c.place, c.number) in acked])

        if self.is_transactional:
            published, settled = self._end_transaction()
            acked = {delivery for delivery, why in settled.values() if why == exits.CONSUMED}
            for delivery, reason in settled.values():
                self.ledger.permits[*delivery, reason] += 1
            self.ask("tx.commit", committed)

    def roll_back(self):
        def rolled_back(*_):
            self.unacked |= {tag: delivery for tag, (delivery, _) in settled.items()}

        if self.is_transactional:
            _, settled = self._end_transaction()
            self.ask("tx.rollback", rolled_back)

    def _end_transaction(self):
        ended = self.uncommitted, self.settled
        self.uncommitted, self.settled = [], {}
        return ended

    def declare(self):
        name = self.luck.choice([*WORK_QUEUES, STREAM])
        queue = self.world.machine.vhost.queues.get(name)
        durable, arguments = plan.random_declaration(self.luck, name)
        if queue is not None:
            durable, arguments = queue.durable, queue.arguments.to_dict()
        self.ask("queue.declare", queue=name, durable=durable, arguments=arguments)
        if name in plan.FANNED:
            self.ask("queue.bind", queue=name, exchange=FANOUT)

    def purge(self):
        self._empty("queue.purge", self.luck.choice(WORK_QUEUES), exits.PURGED)

    def delete(self):
        self._empty("queue.delete", self.luck.choice([*WORK_QUEUES, STREAM]), exits.DELETED)

    def _empty(self, request, name, reason):
        def done(_, ended):
            self.ledger.permits[name, None, reason] -= 1
            promises.confirm_removal([each for each in ended if each.place == name])

        self.ledger.permits[name, None, reason] += 1
        self.ask(request, done, queue=name)

    def close(self):
        self.is_closing = True
        self._send("channel.close", reply_code=200)

    # What comes back.

    def receive(self, kind, payload):
        if kind == METHOD:
            self._on_method(*Reader(payload).method())
        elif kind == BODY:
            self._on_delivery(payload, *self._content)

    def _on_method(self, name, fields):
        if name == "basic.deliver":
            self._content = *self.consumers[fields["consumer_tag"]], fields
        elif name in ("basic.ack", "basic.nack"):
            self._on_confirm(name == "basic.ack", fields["delivery_tag"], fields["multiple"])
        elif name == "channel.close":
            _check_error(fields)
            self._send("channel.close-ok")
            self.forget()
        elif name == "channel.close-ok":
            self.forget()
        elif name != "basic.cancel":
            request, then, ended = self.awaited.popleft()
            is_answer = name in (f"{request}-ok", f"{request}-empty")
            require(is_answer or self.is_closing, f"{name} came in answer to {request}")
            if then and is_answer:
                then(fields, ended)

    def _on_confirm(self, is_taken, last, multiple):
        tags = [tag for tag in self.unconfirmed if tag == last or (multiple and tag < last)]
        require(tags or multiple, f"{self} had tag {last} confirmed twice")
        for number in [self.unconfirmed.pop(tag) for tag in tags]:
            if is_taken:
                promises.confirm(self.ledger, self.world.disk, number)

    def _on_delivery(self, body, queue, no_ack, fields):
        number, tag = number_of(body), fields["delivery_tag"]
        require(body == self.world.bodies[number], f"message {number} has changed")
        require(tag > self._last_tag, f"{self} got tag {tag} after {self._last_tag}")
        self._last_tag = tag
        self.world.note(self, "gets", number, "from", queue)
        if no_ack:
            self.ledger.unseen.discard((queue, number))
        else:
            self.unacked[tag] = queue, number


def _size(data, at):
    return int.from_bytes(data[at + 3 : at + 7])


def _check_error(fields):
    is_ordinary = fields["reply_code"] in ORDINARY_ERRORS
    require(is_ordinary and "unknown delivery" not in fields["reply_text"], fields["reply_text"])
