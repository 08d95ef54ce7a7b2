"""LCS: the longest common subsequence of two strings."""

from leveret.core.keys.database import Key
from leveret.core.keys.strings import String
from leveret.protocols.resp.arguments import Options, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import error, syntax_error
from leveret.protocols.resp.table import READ_ONLY, TWO_KEYS, Command

MAX_LENGTH = 16 * 1024

Run = list[int]  # Where it starts in each string, and its length.


def _runs(first: bytes, second: bytes) -> list[Run]:
    """The last comes first. A row of the usual table is one integer, with a 0 for each rise."""
    ones = (1 << len(second)) - 1
    places = [0] * 256
    for column, byte in enumerate(second):
        places[byte] |= 1 << column
    rows = [ones]
    for byte in first:
        matched = rows[-1] & places[byte]
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & ones)

    def longest(row: int, column: int) -> int:
        return column - (rows[row] & ((1 << column) - 1)).bit_count()

    runs: list[Run] = []
    row, column = len(first), len(second)
    while row and column:
        if first[row - 1] == second[column - 1]:
            length = runs.pop()[2] if runs and runs[-1][:2] == [row, column] else 0
            row, column = row - 1, column - 1
            runs.append([row, column, length + 1])
        elif longest(row - 1, column) > longest(row, column - 1):
            row -= 1
        else:
            column -= 1
    return runs


def _text(key: Key | None) -> bytes:
    if key is None:
        return b""
    if not isinstance(key, String):
        raise error("The specified keys must contain string values")
    if key.length > MAX_LENGTH:
        raise error(f"String too long for LCS: it may have at most {MAX_LENGTH} bytes")
    return key.value()


def lcs(client: RespClient, words: list[bytes]) -> object:
    """LCS key key [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]"""
    first, second = map(_text, [client.key(name, "read") for name in words[1:3]])
    options, shortest, flags = Options(words, 3), 0, set()
    while options.left():
        if options.take(b"minmatchlen", 1):
            shortest = integer(options.value())
        else:
            flags.add(options.value().lower())
            if not flags <= {b"len", b"idx", b"withmatchlen"}:
                raise syntax_error()
    if {b"len", b"idx"} <= flags:
        raise error("If you want both the length and indexes, please just use IDX.")
    runs = _runs(first, second)
    common = b"".join(first[start : start + length] for start, _, length in reversed(runs))
    if b"idx" not in flags:
        return len(common) if b"len" in flags else common
    shown = 3 if b"withmatchlen" in flags else 2
    matches = [
        [[left, left + length - 1], [right, right + length - 1], length][:shown]
        for left, right, length in runs
        if length >= shortest
    ]
    return {"matches": matches, "len": len(common)}


COMMANDS = [Command("lcs", lcs, -3, READ_ONLY, TWO_KEYS)]
