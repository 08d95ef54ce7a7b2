"""Describes an open connection and its one channel."""

from leveret.core.clients import ChannelView, ConnectionView
from leveret.protocols.stomp.channel import NUMBER, StompChannel
from leveret.protocols.stomp.handshake import StompHandshake
from leveret.protocols.stomp.wire import StompWire
from leveret.protocols.views import channel_view, connection_view

CLIENT_PROPERTIES = {"product": "STOMP client"}


def view_connection(
    wire: StompWire, handshake: StompHandshake, channel: StompChannel | None
) -> ConnectionView:
    details = {
        "auth_mechanism": handshake.login_source,
        "channel_max": 1,
        "client_properties": CLIENT_PROPERTIES,
        "protocol": handshake.protocol(),
        "session_id": wire.session_id.decode(),
    }
    if wire.is_blocked and wire.node.alarms:
        details["state"] = "blocked"
    return connection_view(wire, [] if channel is None else [_view_channel(channel)], "", details)


def _view_channel(channel: StompChannel) -> ChannelView:
    transactions = channel.transactions.open.values()
    details = {
        "acks_uncommitted": sum(len(each.settlements) for each in transactions),
        "messages_uncommitted": sum(len(each.messages) for each in transactions),
        "messages_unconfirmed": channel.unconfirmed(),
        "transactional": len(transactions) > 0,
    }
    return channel_view(NUMBER, channel.holder, details)
