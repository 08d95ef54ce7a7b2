"""Turns TLS settings into a context."""

import ssl

from leveret.config.model import Tls
from leveret.core.base.errors import StartupError


def build_context(protocol: str, tls: Tls) -> ssl.SSLContext:
    if not tls.certfile:
        raise StartupError(f"the {protocol} listener needs a certfile")
    if tls.verify and not tls.cacertfile:
        raise StartupError(f"the {protocol} listener needs a cacertfile in order to verify peers")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(tls.certfile, tls.keyfile or None, tls.password)
        if tls.cacertfile:
            context.load_verify_locations(tls.cacertfile)
    except OSError as error:
        files = ", ".join(filter(None, (tls.certfile, tls.keyfile, tls.cacertfile)))
        raise StartupError(f"the {protocol} listener cannot load {files}: {error}") from None
    if tls.verify:
        context.verify_mode = ssl.CERT_REQUIRED if tls.fail_if_no_peer_cert else ssl.CERT_OPTIONAL
    if tls.versions and "tlsv1.3" not in tls.versions:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    if tls.versions == ["tlsv1.3"]:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context
