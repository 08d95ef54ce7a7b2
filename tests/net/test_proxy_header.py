"""The PROXY header by itself, and the keys that ask for it."""

import pytest

from conformance.logins.proxied import (
    ENDED_TLS,
    FAR,
    FRONT,
    LOCAL,
    SIGNATURE,
    binary,
    line,
    ssl_tlv,
    tlv,
    with_checksum,
)
from leveret.config.load import load_config
from leveret.core.base.errors import StartupError
from leveret.net.proxy import facts_from
from leveret.net.proxy_header import BadProxyHeader, crc32c, read_header

LONGEST = b"PROXY UNKNOWN ".ljust(105, b"f") + b"\r\n"


@pytest.mark.parametrize(
    "header", [line(), LONGEST, LOCAL, with_checksum(), binary("::1", "::1", extras=ENDED_TLS)]
)
def test_header_is_read_only_when_whole_and_no_further(header):
    assert [cut for cut in range(len(header)) if read_header(header[:cut])] == []
    assert read_header(header + b"\r\nmore").size == len(header)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"A", "did not begin"),
        (b"PROXY " + b"x" * 101, "longer than 107"),
        (LONGEST.replace(b"f", b"ff", 1), "longer than 107"),
        (SIGNATURE + b"\x21\x11\x0f\xf1", "longer than 4096"),
        (line("fe80::1%any text", "::1"), "malformed"),
        (line(ports=("+1", 2)), "malformed"),
        (binary(extras=b"\4\0"), "wrong length"),
        (binary(extras=tlv(0x20, b"\1")), "wrong length"),
        (binary(extras=tlv(3, b"")), "wrong checksum"),
        (with_checksum().replace(b"\xc0\0\2\7", b"\x7f\0\0\1"), "wrong checksum"),
    ],
)
def test_bad_header_is_refused_as_soon_as_that_shows(data, fault):
    with pytest.raises(BadProxyHeader, match=fault):
        read_header(data)


def test_checksum_is_castagnoli_s():
    assert crc32c(b"123456789") == 0xE3069283


def test_only_plain_names_of_tls_are_shown():
    odd = ssl_tlv((0x21, b"TLSv1.3"), (0x23, b"\xff\n"))
    assert read_header(binary(extras=odd)).tls is None
    assert read_header(binary(extras=ENDED_TLS)).tls == ("TLSv1.2", "ECDHE-RSA-AES128-GCM-SHA256")


@pytest.mark.parametrize(
    ("header", "proxy", "peer"),
    [
        (line(), "127.0.0.1", (FAR, 4000)),
        (line("127.0.0.1"), "::1", ("127.0.0.1", 4000)),
        (line("127.0.0.1"), FRONT, (FRONT, 4000)),
        (line("::1", "::1"), FRONT, (FRONT, 4000)),
        (binary("::ffff:127.0.0.9", "::1"), FRONT, (FRONT, 4000)),
        (b"PROXY UNKNOWN\r\n", "127.0.0.1", ("0.0.0.0", 9)),
        (LOCAL, FRONT, None),
    ],
)
def test_only_a_proxy_on_loopback_can_say_that_a_client_is(header, proxy, peer):
    assert facts_from(read_header(header), (proxy, 9)).get("peername") == peer


def test_each_key_is_for_its_own_listeners_and_opens_none(tmp_path):
    def read(text):
        (tmp_path / "rabbitmq.conf").write_text(text)
        return load_config(tmp_path / "rabbitmq.conf", {})

    for family, listeners in {
        "redis": {"resp", "resp/ssl"},
        "stream": {"stream", "stream/ssl"},
        "management": {"http", "https"},
        "prometheus": {"http/prometheus", "https/prometheus"},
    }.items():
        config = read(f"{family}.proxy_protocol = true")
        assert (config.proxied, config.listeners) == (listeners, read("").listeners)
        assert read(f"{family}.proxy_protocol = false").proxied == set()
    with pytest.raises(StartupError, match=r"does not support cluster\.proxy_protocol"):
        read("cluster.proxy_protocol = true")
