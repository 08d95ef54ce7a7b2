"""SASL, open and begin, and then the attach of either kind of link. All of it raises LinkError."""

from leveret.core.amqp1.kinds import Described, Symbol, ULong
from leveret.core.base.text import to_bytes, unique_name
from leveret.core.filters.selection import OFFSET
from leveret.links.amqp1.end import INCOMING_WINDOW, Amqp1End
from leveret.links.amqp1.sink import SinkLine
from leveret.links.amqp1.source import SourceLine
from leveret.links.dialling import connecting
from leveret.links.ends import ACCESS_REFUSED
from leveret.links.uris import AmqpUri
from leveret.protocols.amqp1 import frames
from leveret.protocols.amqp1.performatives import (
    FIRST,
    SETTLED,
    UNSETTLED,
    AttachFrame,
    BeginFrame,
    OpenFrame,
    SaslInit,
    SaslMechanisms,
    SaslOutcome,
    SourceTerminus,
    TargetTerminus,
)
from leveret.version import VERSION

# As RabbitMQ's shovel asks. A queue that an address of the first format declares is then durable.
_DURABLE = 2


async def dial_amqp1(uri: AmqpUri, name: str) -> Amqp1End:
    end = Amqp1End(uri.shown, uri.vhost)
    async with connecting(end, uri):
        await _log_in(end, uri)
        await _open(end, uri, name)
    return end


async def _log_in(end: Amqp1End, uri: AmqpUri) -> None:
    end.outbox.send(frames.SASL_HEADER)
    offered: SaslMechanisms = await end.inbox.expect(SaslMechanisms)
    mechanism = uri.mechanism.upper()
    if mechanism not in (offered.mechanisms or []):
        raise end.error(f"it does not offer the mechanism {mechanism}")
    response = f"\0{uri.user}\0{uri.password or ''}" if mechanism == "PLAIN" else ""
    end.send(SaslInit(mechanism, to_bytes(response), uri.hostname))
    if (await end.inbox.expect(SaslOutcome)).outcome != 0:
        raise end.error(f"the login by {mechanism} was refused", ACCESS_REFUSED)


async def _open(end: Amqp1End, uri: AmqpUri, name: str) -> None:
    properties = {"product": "Leveret", "version": VERSION, "connection_name": name}
    end.frame_max = uri.frame_max or end.frame_max
    end.outbox.send(frames.AMQP_HEADER)
    end.send(
        OpenFrame(
            uri.container_id or unique_name("leveret-"),
            uri.hostname,
            end.frame_max,
            idle_time_out=uri.idle_time_out or None,
            properties={Symbol(key): value for key, value in properties.items()},
        )
    )
    opened: OpenFrame = await end.inbox.expect(OpenFrame)
    end.far_frame_max = max(frames.MIN_FRAME_MAX, opened.max_frame_size)
    end.start_beats(uri.idle_time_out, opened.idle_time_out or 0)
    end.send(
        BeginFrame(next_outgoing_id=0, incoming_window=INCOMING_WINDOW, outgoing_window=frames.MASK)
    )
    await end.inbox.expect(BeginFrame)


async def open_source(end: Amqp1End, address: str, settled: bool, offset: int | None) -> SourceLine:
    """`offset` counts only if it is a stream."""
    source = SourceTerminus(address, _DURABLE)
    if offset is not None:
        source.filter = {Symbol(OFFSET): Described(Symbol(OFFSET), ULong(offset))}
    line = SourceLine(end)
    answer = await _attach(end, source, TargetTerminus(), settled)
    line.delivery_count = answer.initial_delivery_count or 0
    return line


async def open_sink(end: Amqp1End, address: str, settled: bool) -> SinkLine:
    line = SinkLine(end, settled)
    await _attach(end, SourceTerminus(), TargetTerminus(address, _DURABLE), settled)
    return line


async def _attach(
    end: Amqp1End, source: SourceTerminus, target: TargetTerminus, settled: bool
) -> AttachFrame:
    receives, mode = source.address is not None, SETTLED if settled else UNSETTLED
    attach = AttachFrame(unique_name("shovel-"), 0, receives, mode, FIRST, source, target)
    attach.initial_delivery_count = None if receives else 0
    end.send(attach)
    answer: AttachFrame = await end.inbox.expect(AttachFrame)
    if (answer.source if receives else answer.target) is None:
        await end.inbox.wait_until(lambda: False)  # It is refused, and the next frame says why.
    return answer
