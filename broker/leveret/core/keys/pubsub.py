"""Redis's channels. They are also the routing keys of the exchange `amq.redis`."""

import re
from typing import Final

from mypy_extensions import trait

from leveret.core.base.message import Message
from leveret.core.base.text import to_bytes
from leveret.core.history.events import HANDED_OVER
from leveret.core.history.history import History
from leveret.core.keys.glob import compile_glob
from leveret.core.log.ticket import Ticket
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import BRIDGE
from leveret.core.routing.matchers.topic import TopicMatcher


class Post:
    def __init__(self, channel: bytes, payload: bytes, key: bytes | None = None) -> None:
        self.channel = channel
        self.payload = payload
        self.key = key  # The one that a notification is about.


@trait
class Subscriber:
    def receive(self, kind: bytes, pattern: bytes | None, post: Post) -> bool:
        """Returns False if it may not have the message."""
        raise NotImplementedError


class Subscriptions:
    """Two mirrored maps: who listens to each name, and what each subscriber listens to."""

    def __init__(self, message_kind: bytes) -> None:
        self.message_kind = message_kind
        self.by_name: dict[bytes, dict[Subscriber, None]] = {}
        self._by_subscriber: dict[Subscriber, dict[bytes, None]] = {}

    def add(self, subscriber: Subscriber, name: bytes) -> None:
        self.by_name.setdefault(name, {})[subscriber] = None
        self._by_subscriber.setdefault(subscriber, {})[name] = None

    def remove(self, subscriber: Subscriber, name: bytes) -> None:
        if subscriber in self.by_name.get(name, _NOBODY):
            del self.by_name[name][subscriber], self._by_subscriber[subscriber][name]
            if not self.by_name[name]:
                del self.by_name[name]
            if not self._by_subscriber[subscriber]:
                del self._by_subscriber[subscriber]

    def names_of(self, subscriber: Subscriber) -> list[bytes]:
        return list(self._by_subscriber.get(subscriber, ()))

    def count_of(self, subscriber: Subscriber) -> int:
        return len(self._by_subscriber.get(subscriber, ()))

    def send(self, name: bytes, pattern: bytes | None, post: Post) -> int:
        count = 0
        for subscriber in list(self.by_name.get(name, _NOBODY)):
            count += subscriber.receive(self.message_kind, pattern, post)
        return count


class PatternSubscriptions(Subscriptions):
    def __init__(self) -> None:
        super().__init__(b"pmessage")
        self._compiled: dict[bytes, re.Pattern[bytes]] = {}

    def add(self, subscriber: Subscriber, name: bytes) -> None:
        self._compiled[name] = compile_glob(name)
        super().add(subscriber, name)

    def remove(self, subscriber: Subscriber, name: bytes) -> None:
        super().remove(subscriber, name)
        if name not in self.by_name:
            self._compiled.pop(name, None)

    def fitting(self, channel: bytes) -> list[bytes]:
        return [name for name, glob in self._compiled.items() if glob.fullmatch(channel)]


_NOBODY: Final[dict[Subscriber, None]] = {}


class PubSub(Destination):
    def __init__(self, vhost_name: str, history: History) -> None:
        super().__init__("subscribers", "", vhost_name, False)
        self.place = ("exchange", BRIDGE)
        self._history = history
        self.channels = Subscriptions(b"message")
        self.patterns = PatternSubscriptions()
        self.shard_channels = Subscriptions(b"smessage")
        self.deliveries = 0

    def publish(self, post: Post) -> None:
        self.deliveries += self.channels.send(post.channel, None, post)
        for pattern in self.patterns.fitting(post.channel):
            self.deliveries += self.patterns.send(pattern, pattern, post)

    def put(self, message: Message) -> Ticket | None:
        self._history.note(HANDED_OVER, self.place, message.properties.ids, "to Redis subscribers")
        self.publish(Post(to_bytes(message.address.key), message.body))
        return None


class BridgeMatcher(TopicMatcher):
    """Matches subscribers as well as bindings."""

    def __init__(self, pubsub: PubSub) -> None:
        super().__init__()
        self._pubsub = pubsub

    def match(self, key: str, message: Message) -> list[Destination]:
        found, pubsub, channel = super().match(key, message), self._pubsub, to_bytes(key)
        is_heard = channel in pubsub.channels.by_name or pubsub.patterns.fitting(channel)
        return [*found, pubsub] if is_heard else found
