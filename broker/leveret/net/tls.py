"""TLS for a listener, which follows its files when they are renewed, and for a client."""

import asyncio
import logging
import os
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, cast

from leveret.config.tls import Tls
from leveret.core.base.errors import StartupError

MAX_REMEMBERED_CLIENTS = 100_000

log = logging.getLogger("leveret")


class ServerTls:
    def __init__(self, protocol: str, tls: Tls) -> None:
        """Raises StartupError."""
        if not tls.certfile:
            raise StartupError(f"the {protocol} listener needs a certfile")
        if tls.verify and not tls.cacertfile:
            raise StartupError(
                f"the {protocol} listener needs a cacertfile in order to verify peers"
            )
        self.settings = tls
        self._protocol = protocol
        self._within_depth: set[bytes] = set()
        self._too_deep: set[bytes] = set()  # Each is logged once.
        self._stamps = file_stamps(self.settings)
        self._load()
        self.context = _Following(ssl.PROTOCOL_TLS_SERVER)
        self.context.current = self._current

    def refresh(self) -> None:
        """Files that do not load, such as a new certificate beside its old key, change nothing."""
        if (stamps := file_stamps(self.settings)) != self._stamps:
            self._stamps = stamps
            try:
                self._load()
                log.info("the %s listener has loaded its renewed certificates", self._protocol)
            except StartupError as error:
                log.warning("%s; it goes on with what it had", error)

    def context_after(self, received: bytes) -> ssl.SSLContext:
        """For one connection, of whose handshake so much has been read already."""
        if not received:
            return self.context
        context = _Following(ssl.PROTOCOL_TLS_SERVER)
        context.current, context.received = self._current, received
        return context

    def after_handshake(
        self, accept: Callable[[], asyncio.BaseProtocol]
    ) -> Callable[[], asyncio.BaseProtocol]:
        """By then the listener may be closed, or the broker restarted."""
        return lambda: _Checkpoint(self._is_within_depth, accept)

    def _is_within_depth(self, connection: ssl.SSLObject) -> bool:
        """Python cannot have OpenSSL limit a client's chain, so it is counted afterwards."""
        if self.settings.depth is None or not self.settings.verify:
            return True
        certificate = connection.getpeercert(binary_form=True)
        if certificate is None:
            return True
        digest = sha256(certificate).digest()
        if connection.session_reused:  # It has no chain, and may be one that was turned away.
            return digest in self._within_depth
        # Public only from Python 3.13.
        intermediates = len(cast("Any", connection)._sslobj.get_verified_chain()) - 2
        if intermediates > self.settings.depth:
            if digest not in self._too_deep and len(self._too_deep) < MAX_REMEMBERED_CLIENTS:
                self._too_deep.add(digest)
                log.warning(
                    "%s: refused a chain of certificates that exceeds depth", self._protocol
                )
            return False
        if len(self._within_depth) >= MAX_REMEMBERED_CLIENTS:
            self._within_depth.pop()
        self._within_depth.add(digest)
        return True

    def _current(self) -> ssl.SSLContext:
        self.refresh()
        return self._newest

    def _load(self) -> None:
        tls = self.settings
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            _configure(context, tls)
            if tls.dhfile:
                context.load_dh_params(tls.dhfile)
            # The standard library decodes a file only through this, which its own tests use.
            not_after = cast("Any", ssl)._ssl._test_decode_cert(tls.certfile)["notAfter"]
        except (OSError, ValueError) as error:
            raise StartupError(
                f"the {self._protocol} listener cannot use {', '.join(_files(tls))}: {error}"
            ) from None
        if tls.verify:
            required = tls.fail_if_no_peer_cert
            context.verify_mode = ssl.CERT_REQUIRED if required else ssl.CERT_OPTIONAL
        if not tls.honor_cipher_order:
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        if not tls.client_renegotiation:
            context.options |= ssl.OP_NO_RENEGOTIATION
        self._newest = context
        self._within_depth.clear()
        self.expires = datetime.fromtimestamp(ssl.cert_time_to_seconds(not_after), UTC)


class _Following(ssl.SSLContext):
    """A listener keeps one context for good. This one hands each connection to the current one,
    which knows none of the sessions that were begun under older files."""

    current: Callable[[], ssl.SSLContext]
    received = b""

    def wrap_bio(self, incoming: ssl.MemoryBIO, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if self.received:
            incoming.write(self.received)
            self.received = b""
        return self.current().wrap_bio(incoming, *arguments, **options)


class _Checkpoint(asyncio.Protocol):
    def __init__(
        self, admits: Callable[[ssl.SSLObject], bool], accept: Callable[[], asyncio.BaseProtocol]
    ) -> None:
        self._admits = admits
        self._accept = accept

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self._admits(transport.get_extra_info("ssl_object")):
            protocol = self._accept()
            transport.set_protocol(protocol)
            protocol.connection_made(transport)
        else:
            transport.close()


def _files(tls: Tls) -> list[str]:
    return [file for file in (tls.certfile, tls.keyfile, tls.cacertfile) if file]


def file_stamps(tls: Tls) -> list[tuple[int, ...]]:
    """They change when a file does."""
    try:
        found = [os.stat(file) for file in _files(tls)]
    except OSError:
        return []
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]


def client_context(tls: Tls) -> ssl.SSLContext:
    """Raises OSError."""
    # From Python 3.13 the default context refuses the authority that `openssl req -x509` makes.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not tls.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not tls.cacertfile:
        context.load_default_certs()
    _configure(context, tls)
    return context


def _configure(context: ssl.SSLContext, tls: Tls) -> None:
    if tls.certfile:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(tls.certfile, tls.keyfile or None, tls.password)
    if tls.cacertfile:
        context.load_verify_locations(tls.cacertfile)
    if tls.versions and "tlsv1.3" not in tls.versions:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    if tls.ciphers:
        context.set_ciphers(":".join(tls.ciphers))
    if set(tls.versions) == {"tlsv1.3"}:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
