"""A script's text and flags, and the scripts that a vhost's clients have sent."""

import re
from collections import OrderedDict
from hashlib import sha1
from typing import Final

from leveret.protocols.resp.replies import error, shown

MAX_SOURCE_BYTES: Final = 4 * 1024 * 1024
MAX_SCRIPTS: Final = 10_000
MAX_BYTES: Final = 32 * 1024 * 1024
# The last three are about replicas and Redis Cluster, so they hold as it is.
_FLAGS: Final = (
    b"no-writes",
    b"allow-oom",
    b"allow-stale",
    b"no-cluster",
    b"allow-cross-slot-keys",
)


def digest(source: bytes) -> bytes:
    return sha1(source, usedforsecurity=False).hexdigest().encode()


class Script:
    def __init__(self, source: bytes, sha: bytes) -> None:
        self.sha = sha
        self.body = source
        self.flags: list[bytes] | None = None  # None without a first line of `#!lua`.
        if source.startswith(b"#!"):
            line, end, rest = source.partition(b"\n")
            if not end:
                raise error("Invalid script shebang")
            self.body, self.flags = end + rest, _read_flags(line.split())
        # Lua forgets where `return redis.call(...)` stood. It is known if no other line returns.
        calls = list(re.finditer(rb"\breturn\s+[\w.]+\s*\(", self.body))
        spread = self.body.count(b"\n", calls[0].start(), calls[-1].start()) if calls else 1
        line_number = b"?" if spread else b"%d" % (self.body.count(b"\n", 0, calls[0].start()) + 1)
        self.line_of_return = line_number if b"\n" in self.body else b"1"

    def has(self, flag: bytes) -> bool:
        return self.flags is not None and flag in self.flags


def _read_flags(words: list[bytes]) -> list[bytes]:
    if words[0] != b"#!lua":
        raise error(f"Unexpected engine in script shebang: {shown(words[0])}")
    flags = []
    for option in words[1:]:
        if not option.startswith(b"flags="):
            raise error(f"Unknown lua shebang option: {shown(option)}")
        flags += [flag for flag in option.removeprefix(b"flags=").split(b",") if flag]
    for flag in flags:
        if flag not in _FLAGS:
            raise error(f"Unexpected flag in script shebang: {shown(flag)}")
    return flags


class ScriptCache:
    """Those that have not been used for longest give way. Clients then send them again."""

    def __init__(self) -> None:
        self.by_sha: OrderedDict[bytes, Script] = OrderedDict()
        self._size = 0

    def find(self, sha: bytes) -> Script | None:
        script = self.by_sha.get(sha)
        if script is not None:
            self.by_sha.move_to_end(sha)
        return script

    def add(self, script: Script) -> None:
        if script.sha not in self.by_sha:
            self.by_sha[script.sha] = script
            self._size += len(script.body)
        while len(self.by_sha) > MAX_SCRIPTS or self._size > MAX_BYTES:
            self._size -= len(self.by_sha.popitem(last=False)[1].body)
