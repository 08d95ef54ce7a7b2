"""What every protocol says of a connection and a channel, under the names of the API."""

from typing import Any

from leveret.core.clients import ChannelView, ConnectionView
from leveret.core.queues.unacked import Holder
from leveret.net.connection import Connection


def connection_view(
    connection: Connection, channels: list[ChannelView], label: str, own: dict[str, Any]
) -> ConnectionView:
    """`label` is what the client calls itself. The protocol's `own` details go over the usual."""
    session, heartbeat = connection.session, connection.heartbeat
    assert session
    details = connection.socket_details() | connection.tls_details()
    details |= {
        "channel_max": 0,
        "frame_max": 0,
        "send_pend": connection.transport.get_write_buffer_size(),
        "state": "blocking" if connection.node.alarms else "running",
        "timeout": heartbeat.seconds if heartbeat else 0,
    }
    if label:
        details["user_provided_name"] = label
    sizes = connection.bytes_received, connection.outbox.bytes_sent
    return ConnectionView(
        connection.name, session.user or "", session.vhost.name, *sizes, channels, details | own
    )


def channel_view(number: int, holder: Holder, own: dict[str, Any]) -> ChannelView:
    details = {
        "acks_uncommitted": 0,
        "confirm": holder.counters.publish_confirm > 0,
        "global_prefetch_count": holder.shared_prefetch,
        "messages_unacknowledged": len(holder.unacked),
        "messages_uncommitted": 0,
        "prefetch_count": holder.prefetch,
        "state": "running",
        "transactional": False,
    }
    consumers = holder.consumers.values()
    return ChannelView(
        number, holder.counters, [(each.queue, each) for each in consumers], details | own
    )
