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
# What `A` stands for. Nothing here is evicted (e), a module's (d) or an array (a).
_ALL: Final = "g$lshzxetda"
_ORDER: Final = f"{_ALL}nocKEm"


def read_letters(text: str) -> str:
    """Raises ValueError, saying what it expected."""
    given = set(text)
    if not given.issubset(f"A{_ORDER}"):
        about_fields = ": Leveret leaves out S, T, I and V, which name a hash's fields"
        raise ValueError(f"letters of A{_ORDER}{about_fields if given & set('STIV') else ''}")
    given.update(_ALL if "A" in given else "")
    return "".join([letter for letter in _ORDER if letter in given])


def show_letters(letters: str) -> str:
    return letters.replace(_ALL, "A")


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
