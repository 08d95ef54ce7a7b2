"""What a link notes in a message or a binding that it carries, in RabbitMQ's headers."""

from contextlib import suppress
from typing import Final

from leveret.core.base.message import NOWHERE, Address, Message, build_address
from leveret.core.base.properties import NO_PROPERTIES, Properties, build_properties
from leveret.core.base.table import Table, decode_field, encode_field, skip_field, split_array
from leveret.core.base.text import long_string, short_string
from leveret.core.routing.matchers.upstream import RECEIVED_FROM

INVALID_HEADERS: Final = "x-invalid-headers"
_MOST_VISITS: Final = 2**62


def add_hop(table: Table, name: str, hop: bytes) -> None:
    """Put an encoded table first in an array. Anything else of that name is set aside."""
    earlier = table.fields.get(name, b"A")
    if earlier[:1] != b"A":
        aside = b"F" + long_string(short_string(name) + b"A" + long_string(earlier))
        with suppress(ValueError):  # It would be nested too deep.
            skip_field(aside, 0, 0)
            table.fields.setdefault(INVALID_HEADERS, aside)
        earlier = b""
    table.fields[name] = b"A" + long_string(hop + earlier[5:])


class Stamper:
    """Successive messages often share an address and properties, which it then rewrites once."""

    def __init__(self, name: str, uri: str, trusts_user_id: bool) -> None:
        """`name` is that of the downstream's exchange or queue. RabbitMQ's hops have it too."""
        self.name = name
        self.uri = uri
        self._trusts_user_id = trusts_user_id
        self._old_address = b""
        self._old_properties: bytes | None = None  # Those of AMQP 1.0 can be empty.
        self._was_redelivered = False
        self._address = NOWHERE
        self._properties = NO_PROPERTIES

    def readdress(self, old: Address) -> Address:
        raise NotImplementedError

    def note_hop(self, headers: Table, old: Address, redelivered: bool) -> None:
        raise NotImplementedError

    def stamp(self, message: Message, redelivered: bool) -> Message:
        old, raw = message.address, message.properties.raw
        if old.encoded != self._old_address:
            self._old_address, self._old_properties = old.encoded, None
            self._address = self.readdress(old)
        if raw != self._old_properties or redelivered != self._was_redelivered:
            self._old_properties, self._was_redelivered = raw, redelivered
            self._properties = self._edited(message, redelivered)
        return Message(self._address, self._properties, message.body)

    def _edited(self, message: Message, redelivered: bool) -> Properties:
        values = message.properties.to_dict()
        headers = values.setdefault("headers", Table())
        assert isinstance(headers, Table)
        self.note_hop(headers, message.address, redelivered)
        if not self._trusts_user_id:
            values.pop("user_id", None)
        return build_properties(values)


class ExchangeStamper(Stamper):
    def __init__(self, name: str, uri: str, trusts_user_id: bool, cluster: str, vhost: str) -> None:
        super().__init__(name, uri, trusts_user_id)
        place = ({"cluster-name": cluster} if cluster else {}) | {"vhost": vhost}
        self._hops = [
            encode_field({"uri": uri, "exchange": name, "redelivered": redelivered, **place})
            for redelivered in (False, True)
        ]

    def readdress(self, old: Address) -> Address:
        return build_address(self.name, old.key)

    def note_hop(self, headers: Table, old: Address, redelivered: bool) -> None:
        add_hop(headers, RECEIVED_FROM, self._hops[redelivered])


class QueueStamper(Stamper):
    """A message may come the same way again and again, so each way has one hop with a count."""

    def readdress(self, old: Address) -> Address:
        return build_address("", self.name)

    def note_hop(self, headers: Table, old: Address, redelivered: bool) -> None:
        visits = 0
        if headers.fields.get(RECEIVED_FROM, b"")[:1] == b"A":
            visits = self._take_out_visits(headers)
        else:
            headers.set("x-original-exchange", old.exchange)
            headers.set("x-original-routing-key", old.key)
        if "CC" in headers:  # It would send copies to other queues.
            headers.fields["x-original-cc"] = headers.fields.pop("CC")
        hop = {"uri": self.uri, "queue": self.name, "redelivered": redelivered}
        add_hop(headers, RECEIVED_FROM, encode_field(hop | {"visit-count": visits + 1}))

    def _take_out_visits(self, headers: Table) -> int:
        visits, own_way = 0, (self.uri, self.name)
        others: list[bytes] = []
        for field in split_array(headers.fields[RECEIVED_FROM]):
            hop = decode_field(field)
            if isinstance(hop, dict) and (hop.get("uri"), hop.get("queue")) == own_way:
                count = hop.get("visit-count")
                visits = min(count, _MOST_VISITS) if isinstance(count, int) else 0
            else:
                others.append(field)
        headers.fields[RECEIVED_FROM] = b"A" + long_string(b"".join(others))
        return visits
