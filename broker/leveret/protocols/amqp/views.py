"""Describes an open connection and its channels."""

from leveret.core.clients import ChannelView, ConnectionView
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.handshake import PROTOCOL, Handshake
from leveret.protocols.amqp.wire import Wire
from leveret.protocols.views import channel_view, connection_view


def view_connection(
    connection: Wire, handshake: Handshake, channels: list[Channel]
) -> ConnectionView:
    details = {
        "auth_mechanism": handshake.mechanism,
        "channel_max": connection.channel_max,
        "client_properties": handshake.client_properties.to_dict(),
        "frame_max": connection.frame_max,
        "protocol": PROTOCOL,
    }
    if connection.told_blocked:
        details["state"] = "blocked"
    views = [_view_channel(channel) for channel in channels]
    return connection_view(connection, views, handshake.label(), details)


def _view_channel(channel: Channel) -> ChannelView:
    holder, confirms, transaction = channel.holder, channel.confirms, channel.publisher.transaction
    details = {
        "acks_uncommitted": len(holder.settled_in_transaction()),
        "confirm": confirms is not None,
        "messages_uncommitted": len(transaction.publishes) if transaction else 0,
        "messages_unconfirmed": confirms.unconfirmed() if confirms else 0,
        "state": "closing" if channel.closed else "running",
        "transactional": transaction is not None,
    }
    return channel_view(channel.number, holder, details)
