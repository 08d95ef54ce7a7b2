"""Whether a user may see what happens to messages in a place."""

from leveret.core.base.errors import AccessRefused
from leveret.core.history.events import Place
from leveret.core.session import Session


def may_see(session: Session, place: Place, key: str | None = None) -> bool:
    """In an exchange, a message's routing key must also pass the topic permissions."""
    kind, name = place
    if kind != "exchange":
        return session.may("read", "queue", name)
    try:
        if key is not None and (exchange := session.vhost.exchanges.get(name)):
            session.require_topic("read", exchange, key)
    except AccessRefused:
        return False
    return session.may("read", "exchange", name)
