"""What the names of keys and channels stand for in the rest of the broker."""

from typing import Final

from leveret.core.auth.rights import checked_as
from leveret.core.base.text import to_text
from leveret.core.routing.exchange import BRIDGE
from leveret.core.session import Session

BRIDGE_PREFIX: Final = b"amqp:"


def require_channel(session: Session, action: str, channel: bytes | None) -> None:
    """A channel is a routing key of the bridge."""
    if not session.may_do_anything():
        session.require(action, "exchange", BRIDGE)
    has_topics = session.is_judged_outside or session.vhost.access.topic_permissions
    if channel is not None and has_topics:
        session.require_topic(action, session.vhost.exchanges[BRIDGE], checked_as(to_text(channel)))
