"""The keys of one provider: those in the configuration, and those that it publishes."""

from leveret.config.oauth2 import GivenKey, Provider
from leveret.core.base.clock import Clock
from leveret.core.base.errors import StartupError
from leveret.login.backend import Denied
from leveret.login.oauth2.keys import ALGORITHMS, SigningKey, from_setting
from leveret.login.oauth2.published import PublishedKeys
from leveret.login.oauth2.token import WebToken


class Keyring:
    def __init__(self, provider: Provider, clock: Clock) -> None:
        """Raises StartupError."""
        if odd := [name for name in provider.algorithms if name not in ALGORITHMS]:
            raise StartupError(
                f"{provider.family}.algorithms must be among {', '.join(ALGORITHMS)}, "
                f"not '{odd[0]}'"
            )
        self._algorithms = provider.algorithms or list(ALGORITHMS)
        self._default_key = provider.default_key
        self._given: dict[str | None, SigningKey] = {
            key_id: _load(f"{provider.family}.signing_keys.{key_id}", given)
            for key_id, given in provider.signing_keys.items()
        }
        self._published = PublishedKeys(provider, clock) if provider.publishes_keys() else None

    async def verify(self, token: WebToken) -> None:
        """Raises Denied or Unanswered."""
        if token.algorithm not in self._algorithms:
            raise Denied(f"the token's algorithm {token.algorithm[:20]!r} is not allowed")
        key_id = self._default_key if token.key_id is None else token.key_id
        key = self._given.get(key_id)
        if self._published:
            if key is None:
                await self._published.look_for(key_id)
            key = self._published.keys.get(key_id, key)
        if key_id is None and key is None:
            raise Denied("the token names no key, and there is no default_key")
        shown = repr((key_id or "")[:100])
        if key is None:
            raise Denied(f"the token's key {shown} is not known")
        if not key.has_signed(token):
            raise Denied(f"the token's {token.algorithm} signature is not that of the key {shown}")

    async def close(self) -> None:
        if self._published:
            await self._published.close()


def _load(name: str, given: GivenKey) -> SigningKey:
    try:
        key = from_setting(given)
    except OSError as error:
        # The path is not quoted, since it may be a secret in the wrong place.
        raise StartupError(f"cannot read the file of {name}: {error.strerror}") from None
    if key is None:
        expected = "a JSON web key" if given.form == "json" else "a key or a certificate in PEM"
        raise StartupError(f"{name} is not {expected} that can verify a signature")
    return key
