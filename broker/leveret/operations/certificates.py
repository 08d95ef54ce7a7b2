"""Reads what a health check needs from a certificate file."""

import ssl
from datetime import UTC, datetime
from typing import Any, cast


def expiry_of(certfile: str) -> datetime:
    # The standard library decodes a certificate file only through this, which its own tests use.
    decoded = cast("Any", ssl)._ssl._test_decode_cert(certfile)
    return datetime.fromtimestamp(ssl.cert_time_to_seconds(decoded["notAfter"]), UTC)
