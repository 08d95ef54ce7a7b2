"""A signing key, in any form that RabbitMQ takes. Its kind, not a token, says how it is used."""

import json
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from jwt import PyJWTError
from jwt.algorithms import get_default_algorithms

from leveret.config.oauth2 import GivenKey
from leveret.core.base.text import to_bytes
from leveret.login.oauth2.token import WebToken

ALGORITHMS = {name: each for name, each in get_default_algorithms().items() if name != "none"}
ALGORITHMS["Ed25519"] = ALGORITHMS["Ed448"] = ALGORITHMS["EdDSA"]
_READERS = {"RSA": "RS256", "EC": "ES256", "OKP": "EdDSA", "oct": "HS256"}
# What the libraries raise for a key that is not one. Their words may quote it.
_MALFORMED = (
    PyJWTError, UnsupportedAlgorithm, ValueError, TypeError, LookupError, AttributeError,
)  # fmt: skip


class SigningKey:
    def __init__(self, material: Any) -> None:
        """It is a public key, or the bytes of a shared secret."""
        is_secret = isinstance(material, bytes)
        self._material = material
        self.algorithms = [
            name for name in ALGORITHMS if name.startswith("HS") == is_secret and self._fits(name)
        ]

    def has_signed(self, token: WebToken) -> bool:
        return token.algorithm in self.algorithms and ALGORITHMS[token.algorithm].verify(
            token.signed, self._material, token.signature
        )

    def _fits(self, algorithm: str) -> bool:
        try:
            ALGORITHMS[algorithm].prepare_key(self._material)
        except _MALFORMED:
            return False
        return True


def from_jwk(jwk: Any) -> SigningKey | None:
    try:
        if jwk["kty"] == "MAC":  # UAA's form.
            return _usable(to_bytes(jwk["value"]))
        public = {name: value for name, value in jwk.items() if name != "d"}
        return _usable(ALGORITHMS[_READERS[jwk["kty"]]].from_jwk(public))
    except _MALFORMED:
        return None


def from_setting(given: GivenKey) -> SigningKey | None:
    """Raises OSError."""
    try:
        if given.form == "json":
            return from_jwk(json.loads(given.text))
        pem = given.text.encode() if given.form == "pem" else Path(given.text).read_bytes()
        if b"PRIVATE KEY-----" in pem:
            return _usable(load_pem_private_key(pem, None).public_key())
        if b"PUBLIC KEY-----" in pem:
            return _usable(load_pem_public_key(pem))
        return _usable(x509.load_pem_x509_certificate(pem).public_key())
    except _MALFORMED:
        return None


def _usable(material: Any) -> SigningKey | None:
    key = SigningKey(material)
    return key if key.algorithms else None
