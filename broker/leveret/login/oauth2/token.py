"""A JSON web token, taken apart. Nothing in it is to be believed until a key has verified it."""

import json
from typing import Any

import jwt

from leveret.core.base.message import NEVER
from leveret.login.backend import Denied

MAX_LENGTH = 128 * 1024
# A provider's clock may be ahead, and its tokens are used at once.
EARLY_MS = 60_000

Claims = dict[str, Any]


class WebToken:
    def __init__(self, text: str) -> None:
        """Raises Denied."""
        if len(text) > MAX_LENGTH:
            raise Denied(f"the token is longer than {MAX_LENGTH} characters")
        try:
            parts = jwt.PyJWS().decode_complete(text, options={"verify_signature": False})
            claims = json.loads(parts["payload"])
            json.dumps(claims, ensure_ascii=False).encode()  # JSON can spell half a character.
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise Denied("the password is not a token") from None
        algorithm = parts["header"].get("alg")
        if not (isinstance(claims, dict) and isinstance(algorithm, str)):
            raise Denied("the password is not a token")
        self.claims: Claims = claims
        self.algorithm = algorithm
        self.key_id: str | None = parts["header"].get("kid")
        self.signed = text.rpartition(".")[0].encode()
        self.signature: bytes = parts["signature"]

    def audiences(self) -> list[str]:
        return texts(self.claims.get("aud"))

    def check_times(self, now: int) -> int:
        """Returns when it expires, or raises Denied."""
        begins, expires = self._time("nbf", 0), self._time("exp", NEVER)
        if expires <= now:
            raise Denied(f"the token expired {(now - expires) // 1000} s ago")
        if begins > now + EARLY_MS:
            raise Denied(f"the token is not valid for another {(begins - now) // 1000} s")
        return expires

    def _time(self, claim: str, default: int) -> int:
        seconds = self.claims.get(claim, default)
        if type(seconds) not in (int, float):
            raise Denied(f"the token's {claim} is not a number")
        return int(min(NEVER, max(0, seconds) * 1000))


def texts(claim: object) -> list[str]:
    """Of a list, or of one text with spaces between them."""
    if isinstance(claim, str):
        return [each for each in claim.split(" ") if each]
    return [each for each in claim if isinstance(each, str)] if isinstance(claim, list) else []
