"""Reads the header by which a proxy says who its client is: the PROXY protocol, 1 and 2."""

import re
import struct
from collections.abc import Iterator
from functools import cache
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

MAX_LINE_BYTES = 107  # The longest that version 1 can be.
MAX_BINARY_BYTES = 4096

_LINE_START = b"PROXY "
_LINE = re.compile(rb"PROXY TCP([46]) ([\da-fA-F:.]+) ([\da-fA-F:.]+) (\d{1,5}) (\d{1,5})")
_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_FIXED = struct.Struct(">12xBBH")
_LOCAL, _PROXY = 0x20, 0x21  # With the version.
_INET, _INET6, _UNIX = 1, 2, 3
_ADDRESSES = {
    _INET: struct.Struct(">4s4sHH"),
    _INET6: struct.Struct(">16s16sHH"),
    _UNIX: struct.Struct("216x"),
}
_STREAM, _DATAGRAM = 1, 2
_CHECKSUM, _SSL, _SSL_VERSION, _SSL_CIPHER = 0x03, 0x20, 0x21, 0x23
_SSL_FIXED_BYTES = 5
_TLS_VERSION = re.compile(rb"TLSv1(\.[123])?|SSLv[23]")
_CIPHER = re.compile(rb"[\w-]{1,64}")


class BadProxyHeader(Exception):
    """Its text never quotes the client, whose first bytes may hold a password."""


class ProxyHeader(NamedTuple):
    size: int
    source: tuple[str, int] | None = None
    destination: tuple[str, int] | None = None
    is_proxys_own: bool = False  # As for a health check.
    tls: tuple[str, str] | None = None  # The version and the cipher, if TLS ended at the proxy.


def read_header(data: bytes) -> ProxyHeader | None:
    """None if more must come. Raises BadProxyHeader."""
    if data.startswith(_LINE_START):
        return _read_line(data)
    if data.startswith(_SIGNATURE):
        return _read_binary(data)
    if _LINE_START.startswith(data) or _SIGNATURE.startswith(data):
        return None
    raise BadProxyHeader("it did not begin with a PROXY header")


def _bad(fault: str) -> BadProxyHeader:
    return BadProxyHeader(f"its PROXY header {fault}")


def _read_line(data: bytes) -> ProxyHeader | None:
    line, ending, _ = data[:MAX_LINE_BYTES].partition(b"\r\n")
    if not ending:
        if len(line) == MAX_LINE_BYTES:
            raise _bad(f"is longer than {MAX_LINE_BYTES} bytes")
        return None
    size = len(line + ending)
    if line.split(b" ")[1] == b"UNKNOWN":
        return ProxyHeader(size)
    if (match := _LINE.fullmatch(line)) is None:
        raise _bad("is malformed")
    family = _INET if match[1] == b"4" else _INET6
    source = _end(family, match[2].decode(), int(match[4]))
    return ProxyHeader(size, source, _end(family, match[3].decode(), int(match[5])))


def _end(family: int, host: str | bytes, port: int) -> tuple[str, int]:
    try:
        address = IPv4Address(host) if family == _INET else IPv6Address(host)
    except ValueError:
        raise _bad("has a malformed address") from None
    if port > 0xFFFF:
        raise _bad("has a port above 65535")
    return str(getattr(address, "ipv4_mapped", None) or address), port


def _read_binary(data: bytes) -> ProxyHeader | None:
    if len(data) < _FIXED.size:
        return None
    command, kind, length = _FIXED.unpack_from(data)
    size, family, transport = _FIXED.size + length, kind >> 4, kind & 0xF
    if command not in (_LOCAL, _PROXY):
        raise _bad("has an unknown version or command")
    if size > MAX_BINARY_BYTES:
        raise _bad(f"is longer than {MAX_BINARY_BYTES} bytes")
    if len(data) < size:
        return None
    if command == _LOCAL:
        return ProxyHeader(size, is_proxys_own=True)
    if family > _UNIX or transport > _DATAGRAM:
        raise _bad("has an unknown family or transport")
    if family not in _ADDRESSES or transport < _STREAM:
        return ProxyHeader(size)
    addresses = _ADDRESSES[family]
    if length < addresses.size:
        raise _bad("is too short for its addresses")
    tls = _read_extras(data[:size], _FIXED.size + addresses.size)
    if family == _UNIX:
        return ProxyHeader(size, tls=tls)
    source, destination, source_port, destination_port = addresses.unpack_from(data, _FIXED.size)
    ends = _end(family, source, source_port), _end(family, destination, destination_port)
    return ProxyHeader(size, *ends, tls=tls)


def _read_extras(header: bytes, start: int) -> tuple[str, str] | None:
    """Checks the checksum, if there is one, and returns what is said of TLS."""
    places = dict(_fields(header, start))
    if (at := places.get(_CHECKSUM)) is not None:
        blanked = header[: at.start] + bytes(4) + header[at.stop :]
        if header[at] != crc32c(blanked).to_bytes(4):
            raise _bad("has a wrong checksum")
    if _SSL not in places:
        return None
    ssl = header[places[_SSL]]
    said = {kind: ssl[place] for kind, place in _fields(ssl, _SSL_FIXED_BYTES)}
    version, cipher = said.get(_SSL_VERSION, b""), said.get(_SSL_CIPHER, b"")
    is_told = _TLS_VERSION.fullmatch(version) and _CIPHER.fullmatch(cipher)
    return (version.decode(), cipher.decode()) if is_told else None


def _fields(data: bytes, start: int) -> Iterator[tuple[int, slice]]:
    """The type of each TLV, and where its value is."""
    while start + 3 <= len(data):
        end = start + 3 + int.from_bytes(data[start + 1 : start + 3])
        yield data[start], slice(start + 3, end)
        start = end
    if start != len(data):
        raise _bad("has a TLV of the wrong length")


def crc32c(data: bytes) -> int:
    table, value = _crc_table(), 0xFFFFFFFF
    for byte in data:
        value = table[(value ^ byte) & 0xFF] ^ (value >> 8)
    return value ^ 0xFFFFFFFF


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(value >> 1) ^ (0x82F63B78 * (value & 1)) for value in table]
    return table
