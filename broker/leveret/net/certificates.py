"""What a client's TLS and its certificate say of it."""

from asyncio import BaseTransport
from collections.abc import Iterable
from typing import Any

_ABBREVIATIONS = {
    "commonName": "CN", "countryName": "C", "domainComponent": "DC", "emailAddress": "EMAILADDRESS",
    "localityName": "L", "organizationName": "O", "organizationalUnitName": "OU",
    "stateOrProvinceName": "ST", "streetAddress": "STREET", "userId": "UID",
}  # fmt: skip


def describe_tls(transport: BaseTransport) -> dict[str, Any]:
    """Under the names of the management API."""
    tls, certificate = transport.get_extra_info("ssl_object"), transport.get_extra_info("peercert")
    details = {
        "peer_cert_issuer": distinguished_name(certificate["issuer"]) if certificate else None,
        "peer_cert_subject": distinguished_name(certificate["subject"]) if certificate else None,
        "peer_cert_validity": "{notBefore} - {notAfter}".format(**certificate)
        if certificate
        else None,
        "ssl_cipher": tls and tls.cipher()[0],
        "ssl_protocol": tls and tls.version().lower(),
    }
    if proxied := transport.get_extra_info("proxied_tls"):
        details |= {"ssl": True, "ssl_protocol": proxied[0].lower(), "ssl_cipher": proxied[1]}
    return details


def distinguished_name(parts: Iterable[Iterable[tuple[str, str]]]) -> str:
    escapes = {ord(character): f"\\{character}" for character in '"+,;<>\\'}
    attributes = [pair for part in parts for pair in part]
    return ",".join(
        f"{_ABBREVIATIONS.get(key, key)}={value.translate(escapes)}"
        for key, value in reversed(attributes)
    )
