"""What the scans share, and the commands that pick at random."""

from typing import Any, Final

from leveret.core.base.text import to_text
from leveret.core.keys.glob import compile_glob
from leveret.core.keys.members import Collection
from leveret.protocols.resp.arguments import Options, integer, symmetric
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import Twosomes, error, syntax_error

MAX_REPEATED_PICKS: Final = 1024 * 1024


def read_cursor(text: bytes) -> int:
    if not text.isdigit() or len(text) > 20 or int(text) >> 64:
        raise error("invalid cursor")
    return int(text)


class Scan:
    """[MATCH pattern] [COUNT count], and TYPE for SCAN or NOVALUES for HSCAN"""

    def __init__(self, words: list[bytes], start: int, own_option: bytes = b"") -> None:
        self.count = 10
        self.kind: str | None = None
        self.has_values = True
        self._pattern = b"*"
        options = Options(words, start)
        while options.left():
            if options.take(b"match", 1):
                self._pattern = options.value()
            elif own_option == b"type" and options.take(b"type", 1):
                self.kind = to_text(options.value().lower())
            elif options.take(b"novalues"):
                if own_option != b"novalues":
                    raise error("NOVALUES option can only be used in HSCAN")
                self.has_values = False
            else:
                self.count = integer(options.value()) if options.take(b"count", 1) else 0
                if self.count < 1:
                    raise syntax_error()

    def matching(self, names: list[bytes]) -> list[bytes]:
        return list(filter(compile_glob(self._pattern).fullmatch, names))


def read_picks(words: list[bytes], with_values: bytes) -> tuple[int, bool]:
    """key [count [WITHVALUES]], as the count and whether values are wanted."""
    count = symmetric(words[2]) if len(words) > 2 else 1
    if len(words) > 4 or (len(words) == 4 and words[3].lower() != with_values):
        raise syntax_error()
    if count < -MAX_REPEATED_PICKS:
        raise error(f"value is out of range: at most {MAX_REPEATED_PICKS} picks may repeat")
    return count, len(words) == 4


def pick(
    client: RespClient, words: list[bytes], source: Collection[Any] | None, picks: tuple[int, bool]
) -> object:
    count, has_values = picks
    if source is None:
        return None if len(words) == 2 else []
    members = source.rota().pick(count)
    if len(words) == 2:
        return members[0]
    client.add_to_reply(sum([len(member) for member in members]))
    if not has_values:
        return members
    values = [source.members[member] for member in members]
    client.add_to_reply(sum([len(value) for value in values if isinstance(value, bytes)]))
    return Twosomes(list(zip(members, values, strict=True)))
