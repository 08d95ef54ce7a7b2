"""Describes an open connection and its sessions, which the API also lists as channels."""

from typing import Any

from leveret.core.clients import ChannelView, ConnectionView
from leveret.net.connection import Connection
from leveret.protocols.amqp1.addresses import MANAGEMENT
from leveret.protocols.amqp1.handshake import PROTOCOL, Opening
from leveret.protocols.amqp1.link import IncomingLink, OutgoingLink
from leveret.protocols.amqp1.session import AmqpSession
from leveret.protocols.views import channel_view, connection_view


def view_connection(
    connection: Connection, opening: Opening, sessions: list[AmqpSession]
) -> ConnectionView:
    details = {
        "auth_mechanism": opening.mechanism,
        "channel_max": int(opening.channel_max),
        "client_properties": opening.client_properties.to_dict(),
        "container_id": opening.opened.container_id,
        "frame_max": int(opening.opened.max_frame_size),
        "protocol": PROTOCOL,
        "timeout": connection.node.tuning.heartbeat_seconds,
    }
    channels = [_as_channel(each) for each in sessions]
    view = connection_view(connection, channels, opening.label(), details)
    view.list_sessions = lambda: [_describe(each) for each in sessions]
    return view


def _as_channel(session: AmqpSession) -> ChannelView:
    incoming = [link for link in session.links.values() if isinstance(link, IncomingLink)]
    details = {
        "global_prefetch_count": 0,
        "messages_unconfirmed": sum(link.unconfirmed() for link in incoming),
        "prefetch_count": 0,
        "publishers": sum(link.address != MANAGEMENT for link in incoming),
    }
    return channel_view(session.number, session.holder, details)


def _describe(session: AmqpSession) -> dict[str, Any]:
    links = session.links.values()
    return {
        "channel_number": session.number,
        "handle_max": session.handle_max,
        "next_incoming_id": session.next_incoming_id,
        "incoming_window": session.offered_window(),
        "next_outgoing_id": session.next_outgoing_id,
        "remote_incoming_window": session.remote_incoming_window,
        "remote_outgoing_window": session.remote_outgoing_window,
        "outgoing_unsettled_deliveries": len(session.holder.unacked),
        "incoming_links": [each.describe() for each in links if isinstance(each, IncomingLink)],
        "outgoing_links": [each.describe() for each in links if isinstance(each, OutgoingLink)],
    }
