"""The TLS of one listener, or of one client."""

from dataclasses import dataclass, field


@dataclass
class Tls:
    certfile: str = ""
    keyfile: str = ""
    cacertfile: str = ""
    dhfile: str = ""
    password: str = field(default="", repr=False)
    verify: bool = False
    fail_if_no_peer_cert: bool = True
    depth: int | None = None  # The most intermediate certificates that a client may have.
    versions: list[str] = field(default_factory=list)
    ciphers: list[str] = field(default_factory=list)
    honor_cipher_order: bool = True
    client_renegotiation: bool = True
