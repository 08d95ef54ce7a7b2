"""A client of STOMP, which takes each receipt at its word, and that of DISCONNECT for them all."""

import itertools
from collections import deque
from typing import NamedTuple

from conformance.simulator import promises
from conformance.simulator.plan import FANOUT, STREAM, WORK_QUEUES, number_of, require
from conformance.stomp.client import frame, take_frame
from leveret.core.base import exits

# Those that it can earn by asking for what is missing or full, by dawdling, or by a stop.
ORDINARY_DISMISSALS = ("not_found", "precondition_failed", "connection_forced")
CANCELLED = "Server cancelled subscription"
TOO_LATE = ("Subscription not found", "No subscription found")  # A frame has crossed the cancel.
DESTINATIONS = [f"/exchange/{FANOUT}", *(f"/amq/queue/{n}" for n in [*WORK_QUEUES, STREAM])]


class Held(NamedTuple):
    queue: str
    number: int
    subscription: str
    ack: str


class Deeds:
    """What one receipt vouches for."""

    def __init__(self, sent=()):
        self.sent, self.removed = list(sent), []


class StompClient:
    def __init__(self, world):
        self.world, self.luck, self.ledger = world, world.luck, world.ledger
        self.is_open, self.channels = True, {0: self}
        self.unconfirmed, self.settled = (), {}  # The audit finds those in `awaited` and `unacked`.
        self.awaited = deque()  # Each receipt, and its deeds.
        self.unacked = {}  # By tag. A transaction's stay until its commit, as in the broker.
        self._subscriptions, self._read_without_ack = {}, set()
        self._unreceipted, self._farewell = Deeds(), None
        self._transaction = None  # Its messages, with their receipts, and its outcomes by tag.
        self._ids, self._received = map(str, itertools.count()), bytearray()
        self.socket = world.machine.connect("stomp", self._receive, self._lost)
        self.socket.send(frame("CONNECT", accept_version="1.2"))

    def __str__(self):
        return "the client of STOMP"

    def act(self):
        requests = {
            self.publish: 10, self.settle: 14, self.subscribe: 4, self.unsubscribe: 1,
            self.end if self._transaction else self.begin: 4, self.disconnect: 1,
        }  # fmt: skip
        if self._farewell is None:
            self.luck.choices(list(requests), list(requests.values()))[0]()

    def drop(self):
        self.is_open = False
        self.socket.abort()

    def _lost(self):
        self.is_open, self.channels = False, {}
        self.ledger.unseen -= {e for e in self.ledger.unseen if e[0] in self._read_without_ack}

    def _send(self, command, body=b"", **headers):
        """Returns the copies that ended while the broker read it."""
        self.world.note(self, command, body[:8], {k: v for k, v in headers.items() if k != "id"})
        before = len(self.ledger.ended)
        self.socket.send(frame(command, body, **headers))
        return self.ledger.ended[before:]

    def _receipt_for(self, deeds):
        self.awaited.append((next(self._ids), deeds))
        return {"receipt": self.awaited[-1][0]}

    def _perhaps_receipt(self):
        """The header, if any, and the deeds to add to."""
        deeds = self.luck.choice([Deeds(), self._unreceipted])
        return ({} if deeds is self._unreceipted else self._receipt_for(deeds)), deeds

    # Requests.

    def publish(self):
        luck, destination = self.luck, self.luck.choice(DESTINATIONS)
        for _ in range(luck.choice([1, 3, 12])):
            number, body = self.world.new_body()
            self.ledger.traceable.append(number)
            headers = {"persistent": luck.random() < 0.75, "priority": luck.choice([0, 0, 5, 9])}
            headers |= {"expiration": luck.choice([0, 100, 9000])} if luck.random() < 0.1 else {}
            if self._transaction:
                receipt = {"receipt": next(self._ids)} if luck.random() < 0.3 else {}
                self._transaction[0].append((number, receipt.get("receipt")))
                headers["transaction"] = "t"
            else:
                receipt, deeds = self._perhaps_receipt()
                deeds.sent.append(number)
            headers |= receipt
            self._send("SEND", body, destination=destination, amqp_message_id=number, **headers)

    def subscribe(self):
        luck, name = self.luck, next(self._ids)
        queue = luck.choice([*WORK_QUEUES, STREAM])
        mode = luck.choice(["client", "client-individual"] * 4 + ["auto"] * (queue != STREAM))
        self._subscriptions[name] = queue, mode
        self._read_without_ack |= {queue} if mode == "auto" else set()
        headers = {"ack": mode, "prefetch_count": luck.choice([1, 2, 10])}
        headers |= {"x_stream_offset": "first"} if queue == STREAM else {}
        self._send("SUBSCRIBE", id=name, destination=f"/amq/queue/{queue}", **headers)

    def unsubscribe(self):
        """What it holds by that subscription stays, and can no longer be settled."""
        if live := [name for name, (_, mode) in self._subscriptions.items() if mode]:
            name = self.luck.choice(live)
            self._subscriptions[name] = self._subscriptions[name][0], None
            self._send("UNSUBSCRIBE", id=name)

    def settle(self):
        outcomes = self._transaction[1] if self._transaction else {}
        free = {
            tag: held
            for tag, held in self.unacked.items()
            if tag not in outcomes and self._subscriptions[held.subscription][1]
        }
        if not free:
            return
        last, named = self.luck.choice(list(free.items()))
        tags = [last]
        if self._subscriptions[named.subscription][1] == "client":
            tags = [t for t in free if t <= last and free[t].subscription == named.subscription]
        reason = self.luck.choice([exits.CONSUMED, exits.CONSUMED, exits.REJECTED, None])
        reason = exits.CONSUMED if named.queue == STREAM else reason
        command = "ACK" if reason == exits.CONSUMED else "NACK"
        outcomes |= dict.fromkeys(tags, reason)
        if self._transaction:
            self._send(command, id=named.ack, requeue=reason is None, transaction="t")
        else:
            receipt, deeds = self._perhaps_receipt()
            self._carry_out(
                outcomes, deeds, command, id=named.ack, requeue=reason is None, **receipt
            )

    def _carry_out(self, outcomes, deeds, command, **headers):
        acked = set()
        for tag, reason in outcomes.items():
            delivery = self.unacked.pop(tag)[:2]
            self.ledger.permits[*delivery, reason] += 1
            acked |= {delivery} if reason == exits.CONSUMED else set()
        ended = self._send(command, **headers)
        deeds.removed += [each for each in ended if (each.place, each.number) in acked]

    def begin(self):
        self._transaction = [], {}
        self._send("BEGIN", transaction="t")

    def end(self):
        (messages, outcomes), self._transaction = self._transaction, None
        if self.luck.random() < 0.2:
            self._send("ABORT", transaction="t")
            return
        self.awaited += [(receipt, Deeds([number])) for number, receipt in messages if receipt]
        receipt, deeds = self._perhaps_receipt()
        deeds.sent += [number for number, _ in messages]
        self._carry_out(outcomes, deeds, "COMMIT", transaction="t", **receipt)

    def disconnect(self):
        self._farewell = self._receipt_for(self._unreceipted)["receipt"]
        self._send("DISCONNECT", receipt=self._farewell)

    # What comes back.

    def _receive(self, data):
        self._received += data
        while self.is_open and (found := take_frame(self._received)):
            if found.command == "MESSAGE":
                self._on_message(found.headers, found.body)
            elif found.command == "RECEIPT":
                self._on_receipt(found.headers["receipt-id"])
            elif found.command == "ERROR":
                self._on_error(found.headers, found.body.decode())

    def _on_message(self, headers, body):
        queue, number = self._subscriptions[headers["subscription"]][0], number_of(body)
        require(body == self.world.bodies[number], f"message {number} has changed")
        self.world.note(self, "gets", number, "from", queue)
        if ack := headers.get("ack"):
            tag = int(ack.rpartition("@")[2])
            self.unacked[tag] = Held(queue, number, headers["subscription"], ack)
        else:
            self.ledger.unseen.discard((queue, number))

    def _on_receipt(self, receipt):
        """While the store fails, the last one stands for those that are still owed."""
        for _ in range(len(self.awaited) if receipt == self._farewell else 1):
            expected, deeds = self.awaited.popleft()
            is_routed = deeds is not self._unreceipted  # Or a full queue may have dropped it.
            for number in deeds.sent:
                promises.confirm(self.ledger, self.world.disk, number, routed_at_once=is_routed)
            promises.confirm_removal(deeds.removed)
            self.ledger.tally["STOMP receipts"] += 1
        require(receipt == expected, f"receipt {receipt} came in place of {expected}")

    def _on_error(self, headers, text):
        title = headers["message"]
        self.world.note(self, "is told", title, text)
        if title == CANCELLED:
            name = headers["subscription"]
            self._subscriptions[name] = self._subscriptions[name][0], None
        elif title in TOO_LATE:
            self.drop()  # It cannot tell which of its frames have counted.
        else:
            is_ordinary = title in ORDINARY_DISMISSALS and "unknown delivery" not in text
            require(is_ordinary, f"{self} got {title}: {text}")
            self.drop()
