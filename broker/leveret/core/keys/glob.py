"""Redis's glob patterns."""

import re
from functools import lru_cache

from leveret.core.base.errors import PreconditionFailed

MAX_LENGTH = 1024
MAX_STARS = 1000  # In Redis, a pattern with more matches nothing.

_TOKEN = re.compile(rb"\\.|\[\^?(?:\\.|[^\]]-.|[^\]])*\]?|.", re.DOTALL)
_MEMBER = re.compile(rb"\\(.)|([^\]])-(.)|([^\]])", re.DOTALL)


@lru_cache(maxsize=256)
def compile_glob(pattern: bytes) -> re.Pattern[bytes]:
    """Use `fullmatch`. What lies between two stars takes its first fit, so nothing backtracks."""
    if len(pattern) > MAX_LENGTH:
        if len(re.findall(rb"\*[^*]", pattern[: 64 * MAX_STARS])) > MAX_STARS:
            return re.compile(b"(?!)")
        raise PreconditionFailed(f"a pattern may have at most {MAX_LENGTH} bytes")
    runs = [b""]
    for token in _TOKEN.findall(pattern):
        if token == b"*":
            runs.append(b"")
        else:
            runs[-1] += _one_byte(token)
    middle = b"".join(b"(?>.*?%b)" % run for run in runs[1:-1] if run)
    return re.compile(runs[0] + middle + (b".*" + runs[-1] if len(runs) > 1 else b""), re.DOTALL)


def _one_byte(token: bytes) -> bytes:
    if token == b"?":
        return b"."
    if not token.startswith(b"["):
        return re.escape(token[-1:])
    negated = token.startswith(b"[^")
    members: set[int] = set()
    for escaped, low, high, plain in _MEMBER.findall(token, 1 + negated):
        ends = escaped or plain or low + high
        members.update(range(min(ends), max(ends) + 1))
    listed = b"".join(b"\\x%02x" % member for member in members)
    if not listed:
        return b"." if negated else b"(?!)"
    return b"[%b%b]" % (b"^" * negated, listed)
