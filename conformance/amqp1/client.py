"""An AMQP 1.0 client that does only as it is told, frame by frame. It works on RabbitMQ too.

    with Client(port) as client:
        sender = client.sender("/queues/jobs")
        assert sender.publish(b"resize").name == "accepted"
        receiver = client.receiver("/queues/jobs", credit=1)
        receiver.settle(receiver.receive(), "accepted")

A frame, a terminus or an outcome is an `Item`, with its fields as attributes.
"""

import socket
import struct
from itertools import count

from leveret.core.amqp1.kinds import Array, Described, Symbol, UByte, UInt, ULong, UShort
from leveret.core.amqp1.values import decode, encode

SASL_HEADER, AMQP_HEADER = b"AMQP\3\1\0\0", b"AMQP\0\1\0\0"
MASK = 2**32 - 1
WRAPPERS = {
    "": lambda value: value, "B": UByte, "H": UShort, "I": UInt, "L": ULong, "S": Symbol,
    "A": lambda names: Array(map(Symbol, names)),
    "M": lambda pairs: {Symbol(key): value for key, value in pairs.items()},
}  # fmt: skip
_TERMINUS = "address durable:I expiry_policy:S timeout:I dynamic dynamic_node_properties:M"
LISTS = {
    "open": (0x10, """container_id hostname max_frame_size:I channel_max:H idle_time_out:I
        outgoing_locales incoming_locales offered_capabilities:A desired_capabilities:A
        properties:M"""),
    "begin": (0x11, """remote_channel:H next_outgoing_id:I incoming_window:I outgoing_window:I
        handle_max:I"""),
    "attach": (0x12, """link_name handle:I role snd_settle_mode:B rcv_settle_mode:B source target
        unsettled incomplete_unsettled initial_delivery_count:I max_message_size:L
        offered_capabilities:A desired_capabilities:A properties:M"""),
    "flow": (0x13, """next_incoming_id:I incoming_window:I next_outgoing_id:I outgoing_window:I
        handle:I delivery_count:I link_credit:I available:I drain echo properties:M"""),
    "transfer": (0x14, """handle:I delivery_id:I delivery_tag message_format:I settled more
        rcv_settle_mode:B state resume aborted batchable"""),
    "disposition": (0x15, "role first:I last:I settled state"),
    "detach": (0x16, "handle:I closed error"),
    "end": (0x17, "error"),
    "close": (0x18, "error"),
    "error": (0x1D, "condition:S description info:M"),
    "accepted": (0x24, ""),
    "rejected": (0x25, "error"),
    "released": (0x26, ""),
    "modified": (0x27, "delivery_failed undeliverable_here message_annotations:M"),
    "source": (0x28, f"""{_TERMINUS} distribution_mode:S filter:M default_outcome outcomes:A
        capabilities:A"""),
    "target": (0x29, f"{_TERMINUS} capabilities:A"),
    "coordinator": (0x30, "capabilities:A"),
    "sasl-mechanisms": (0x40, "mechanisms:A"),
    "sasl-init": (0x41, "mechanism:S initial_response hostname"),
    "sasl-outcome": (0x44, "code:B"),
    "header": (0x70, "durable priority:B ttl:I first_acquirer delivery_count:I"),
    "properties": (0x73, "message_id user_id to subject reply_to correlation_id content_type:S"),
}  # fmt: skip
FIELDS = {
    name: dict(each.partition(":")[::2] for each in fields.split())
    for name, (_, fields) in LISTS.items()
}
NAMES = {code: name for name, (code, _) in LISTS.items()}
ANNOTATIONS, APPLICATION_PROPERTIES, DATA, VALUE = 0x72, 0x74, 0x75, 0x77


class Item:
    def __init__(self, name, **fields):
        assert fields.keys() <= FIELDS[name].keys(), fields
        self.name, self.fields, self.payload, self.channel = name, fields, b"", 0

    def __getattr__(self, field):
        if field not in FIELDS[self.name]:
            raise AttributeError(field)
        return self.fields.get(field)

    def __repr__(self):
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.fields.items())})"

    def described(self):
        def wire(value, kind):
            if isinstance(value, Item):
                return value.described()
            return None if value is None else WRAPPERS[kind](value)

        values = [wire(self.fields.get(field), kind) for field, kind in FIELDS[self.name].items()]
        while values and values[-1] is None:
            values.pop()
        return Described(ULong(LISTS[self.name][0]), values)


def item_of(value):
    if not (isinstance(value, Described) and value.descriptor in NAMES):
        return value
    name = NAMES[value.descriptor]
    pairs = zip(FIELDS[name], value.value, strict=False)
    return Item(name, **{field: item_of(each) for field, each in pairs if each is not None})


def frame(name, payload=b"", channel=0, **fields):
    body = encode(Item(name, **fields).described()) + payload
    return struct.pack(">IBBH", 8 + len(body), 2, name.startswith("sasl"), channel) + body


def section(code, value):
    return encode(Described(ULong(code), value))


def message(body=b"", *, annotations=None, application=None, **fields):
    """`fields` are those of the header and the properties. Any body but bytes is a value."""

    def listed(name):
        given = {field: value for field, value in fields.items() if field in FIELDS[name]}
        return encode(Item(name, **given).described()) if given else b""

    return b"".join(
        [
            listed("header"),
            section(ANNOTATIONS, WRAPPERS["M"](annotations)) if annotations else b"",
            listed("properties"),
            section(APPLICATION_PROPERTIES, application) if application else b"",
            section(DATA if isinstance(body, bytes) else VALUE, body),
        ]
    )


class Delivery:
    def __init__(self, transfers):
        self.transfers, self.id = transfers, transfers[0].delivery_id
        self.encoded = b"".join(each.payload for each in transfers)
        sections, at = {}, 0
        while at < len(self.encoded):
            value, at = decode(self.encoded, at)
            sections[value.descriptor] = value
        self.header = item_of(sections.get(0x70))
        self.properties = item_of(sections.get(0x73))
        values = {code: each.value for code, each in sections.items()}
        self.annotations = values.get(ANNOTATIONS, {})
        self.application = values.get(APPLICATION_PROPERTIES, {})
        self.body = values.get(DATA, values.get(VALUE))


class Ended(Exception):
    """A detach, an end or a close has come in place of what was expected."""

    def __init__(self, item):
        super().__init__(item)
        self.name = item.name
        self.condition = item.error and item.error.condition
        self.description = item.error and item.error.description


class Client:
    """With one session, on channel 0. Frames for others can be sent with `send`."""

    def __init__(
        self, port, user="guest", password="guest", *, host="127.0.0.1", mechanism="PLAIN",
        tls=None, window=2**31 - 1, first_id=0, timeout=5, **opening,
    ):  # fmt: skip
        self.socket = socket.create_connection((host, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.unclaimed, self.empty_frames = [], 0
        self.window, self.next_in = window, 0
        self.next_out = self.next_delivery = first_id
        self._received, self.handles = bytearray(), count()
        try:
            self._log_in(mechanism, f"\0{user}\0{password}".encode())
            self.send("open", **{"container_id": "raw", **opening})
            self.opened = self.expect("open")
            self.send(
                "begin", next_outgoing_id=first_id, incoming_window=window, outgoing_window=MASK
            )
            self.begun = self.expect("begin")
        except BaseException:
            self.socket.close()
            raise

    def _log_in(self, mechanism, response):
        self.socket.sendall(SASL_HEADER)
        assert self._take(8) == SASL_HEADER
        self.mechanisms = self.expect("sasl-mechanisms").mechanisms
        self.send("sasl-init", mechanism=mechanism, initial_response=response)
        if self.expect("sasl-outcome").code:
            raise PermissionError("the login was refused")
        self.socket.sendall(AMQP_HEADER)
        assert self._take(8) == AMQP_HEADER

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def close(self):
        self.send("close")
        self.expect("close")
        self.socket.close()

    def _take(self, size):
        while len(self._received) < size:
            data = self.socket.recv(1 << 16)
            if not data:
                raise ConnectionError("the broker hung up")
            self._received += data
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def send(self, name, payload=b"", channel=0, **fields):
        self.socket.sendall(frame(name, payload, channel, **fields))
        if name == "transfer" and channel == 0:
            self.next_out = (self.next_out + 1) & MASK

    def read(self):
        """The next frame from the socket, or None for an empty one."""
        size, _, _, channel = struct.unpack(">IBBH", self._take(8))
        if size == 8:
            self.empty_frames += 1
            return None
        body = self._take(size - 8)
        value, end = decode(body, 0)
        item = item_of(value)
        item.payload, item.channel = body[end:], channel
        self.next_in += item.name == "transfer" and channel == 0
        return item

    def expect(self, name, **fields):
        """The first such frame. Others are kept for later, but one that ends something raises."""

        def fits(item):
            return item.name == name and all(getattr(item, k) == v for k, v in fields.items())

        def is_ending(item):
            return item.name in ("end", "close") or (
                item.name == "detach" and fields.get("handle") in (None, item.handle)
            )

        index = 0
        while True:
            while index == len(self.unclaimed):
                self.unclaimed += filter(None, [self.read()])
            if fits(self.unclaimed[index]):
                return self.unclaimed.pop(index)
            if is_ending(self.unclaimed[index]):
                raise Ended(self.unclaimed.pop(index))
            index += 1

    def flow(self, **fields):
        self.send(
            "flow", next_incoming_id=self.next_in & MASK, incoming_window=self.window,
            next_outgoing_id=self.next_out, outgoing_window=MASK, **fields,
        )  # fmt: skip

    def sync(self):
        """Returns when the broker has read all that was sent."""
        self.send("begin", channel=1, next_outgoing_id=0, incoming_window=1, outgoing_window=1)
        self.expect("begin")
        self.send("end", channel=1)
        self.expect("end", channel=1)

    def attach(self, role, **fields):
        """Returns the answer. Raises Ended if the link is refused."""
        handle = fields.setdefault("handle", next(self.handles))
        fields.setdefault("link_name", f"link-{handle}")
        self.send("attach", role=role, **fields)
        answer = self.expect("attach", handle=handle)
        if (answer.source if role else answer.target) is None:
            raise Ended(self.expect("detach", handle=handle))
        return answer

    def sender(self, address, *, target=None, **fields):
        target = Item("target", address=address, **target or {})
        fields.setdefault("initial_delivery_count", 0)
        return Sender(self, self.attach(False, source=Item("source"), target=target, **fields))

    def receiver(self, address, credit=0, *, source=None, **fields):
        source = Item("source", address=address, **source or {})
        receiver = Receiver(self, self.attach(True, source=source, target=Item("target"), **fields))
        if credit:
            receiver.grant(credit)
        return receiver


class Link:
    def __init__(self, client, attached):
        self.client, self.attached, self.handle = client, attached, attached.handle

    def detach(self):
        self.client.send("detach", handle=self.handle, closed=True)
        return self.client.expect("detach", handle=self.handle)


class Sender(Link):
    def send(self, encoded, settled=False, piece=100_000):
        """Returns the delivery's id. It heeds neither credit nor the window."""
        client = self.client
        number, client.next_delivery = client.next_delivery, (client.next_delivery + 1) & MASK
        for start in range(0, len(encoded) or 1, piece):
            client.send(
                "transfer", encoded[start : start + piece], handle=self.handle, delivery_id=number,
                delivery_tag=b"%d" % number, message_format=0, settled=settled,
                more=start + piece < len(encoded),
            )  # fmt: skip
        return number

    def outcome(self, number):
        client, others = self.client, []
        while True:
            told = client.expect("disposition", role=True)
            last = told.first if told.last is None else told.last
            if (number - told.first) & MASK > (last - told.first) & MASK:
                others.append(told)
                continue
            client.unclaimed[:0] = others if number == last else [*others, told]
            return told.state

    def publish(self, body=b"", **fields):
        """Returns the outcome."""
        return self.outcome(self.send(message(body, **fields)))


class Receiver(Link):
    count = 0

    def grant(self, credit, **fields):
        self.client.flow(
            handle=self.handle, delivery_count=self.count & MASK, link_credit=credit, **fields
        )

    def receive(self):
        transfers = [self.client.expect("transfer", handle=self.handle)]
        while transfers[-1].more:
            transfers.append(self.client.expect("transfer", handle=self.handle))
        self.count += 1
        return Delivery(transfers)

    def drain(self, credit=1000):
        """All that the broker has for it now."""
        start = self.count
        self.grant(credit, drain=True)
        drained = self.client.expect("flow", handle=self.handle, drain=True)
        assert (drained.delivery_count, drained.link_credit) == ((start + credit) & MASK, 0)
        deliveries = []
        while any(i.name == "transfer" and i.handle == self.handle for i in self.client.unclaimed):
            deliveries.append(self.receive())
        self.count = start + credit
        return deliveries

    def settle(self, delivery, outcome, last=None, settled=True, **fields):
        self.client.send(
            "disposition", role=True, first=delivery.id, last=last and last.id, settled=settled,
            state=Item(outcome, **fields),
        )  # fmt: skip
