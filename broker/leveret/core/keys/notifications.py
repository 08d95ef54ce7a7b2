"""Keyspace notifications. Each class of event has a letter, as in `notify-keyspace-events`."""

from typing import Final

from leveret.core.keys.pubsub import Post, PubSub

GENERIC: Final = "g"
EXPIRED: Final = "x"
MISSED: Final = "m"
NEW: Final = "n"
OVERWRITTEN: Final = "o"
RETYPED: Final = "c"
OF_KIND: Final = {"string": "$", "list": "l", "set": "s", "hash": "h", "zset": "z", "stream": "t"}


class Notifier:
    def __init__(self, pubsub: PubSub) -> None:
        self.letters = ""  # With no `A`, which stands for several.
        self._pubsub = pubsub

    def tell(self, database: int, event: str, name: bytes) -> None:
        """Only subscribers hear of it, and of those only the ones that may read the key."""
        word = event.encode()
        if "K" in self.letters:
            self._pubsub.publish(Post(b"__keyspace@%d__:%b" % (database, name), word, name))
        if "E" in self.letters:
            self._pubsub.publish(Post(b"__keyevent@%d__:%b" % (database, word), name, name))
