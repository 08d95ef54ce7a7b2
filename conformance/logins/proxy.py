"""The PROXY protocol: each key, good and bad headers, guest, and haproxy."""

import contextlib
import socket
import tempfile
import time

from conformance.logins.judge import Judge
from conformance.logins.probes import api
from conformance.logins.proxied import (
    ENDED_TLS,
    FAR,
    FRONT,
    LOCAL,
    Certificates,
    binary,
    block,
    haproxy,
    line,
    ssl_tlv,
    tlv,
    visit,
    with_checksum,
)
from conformance.logins.recordings import differing
from conformance.process import free_port

GUEST = ("guest", "guest")
PLUGINS = ("mqtt", "stomp", "stream", "web_mqtt", "web_stomp")
PROTOCOLS = ("amqp", "amqp1", *PLUGINS)
KEYS = ("", "mqtt.", "stomp.", "web_mqtt.", "web_stomp.")
# RabbitMQ's rabbitmq.conf has no key for streams.
ALL_ON = (
    "".join(f"{each}proxy_protocol = true\n" for each in KEYS),
    "[{rabbitmq_stream, [{proxy_protocol, true}]}].",
)
REFUSED = "refused"
SHOWN = ("peer_host", "peer_port", "host", "port", "ssl", "ssl_protocol", "vhost")


class Scene:
    """A broker with TLS beside every plain listener."""

    def __init__(self, target, certificates, secure):
        self.target, self.certificates, self.secure = target, certificates, secure
        self.plain = {each: getattr(target, f"{each}_port", target.port) for each in PROTOCOLS}
        # Each connection has a user of its own, by which it is found in the API.
        self._users = [f"ann{number}" for number in range(90)]
        rights, vhosts = dict.fromkeys(("configure", "write", "read"), ""), ("/", "front")
        definitions = {
            "vhosts": [{"name": each} for each in vhosts],
            "users": [{"name": each, "password": each, "tags": ""} for each in self._users],
            "permissions": [
                {"user": user, "vhost": vhost, **rights} for user in self._users for vhost in vhosts
            ],
        }
        api(target, "definitions", GUEST, "POST", json=definitions)

    def admits(self, protocol, header, name="guest"):
        with visit(self.plain[protocol], protocol, header, name) as own_port:
            return "admitted" if own_port else REFUSED

    def shown(self, protocol, header=b"", *, tls=False, port=None):
        """What the API says of a client."""
        is_through_haproxy = port is not None
        port = port or (self.secure if tls else self.plain)[protocol]
        name, context = self._users.pop(), self.certificates.client if tls else None
        with visit(port, protocol, header, name, context) as own_port:
            if not own_port:
                return REFUSED
            row = self._row_of(name)
            words = {row["peer_port"]: "proxy's"} if is_through_haproxy else {}
            words |= {port: "dialled", own_port: "client's"}
            words |= dict.fromkeys((self.plain[protocol], self.secure[protocol]), "listener's")
            return " ".join(str(words.get(row.get(key), row.get(key))) for key in SHOWN)

    def _row_of(self, name):
        for _ in range(300):
            for row in api(self.target, "connections", GUEST)[1]:
                if row.get("user") == name and "ssl" in row:
                    return row
            time.sleep(0.05)
        raise TimeoutError(f"the API does not list {name}")


@contextlib.contextmanager
def scene(start, settings, advanced):
    secure = {each: free_port() for each in ("amqp", *PLUGINS)}
    settings += f"collect_statistics_interval = 100\nlisteners.ssl.1 = 127.0.0.1:{secure['amqp']}\n"
    for name in PLUGINS:
        if name.startswith("web_"):
            settings += f"{name}.ssl.ip = 127.0.0.1\n{name}.ssl.port = {secure[name]}\n"
        else:
            settings += f"{name}.listeners.ssl.1 = 127.0.0.1:{secure[name]}\n"
    with tempfile.TemporaryDirectory() as folder:
        certificates = Certificates(folder)
        settings += certificates.settings("ssl_options", "web_mqtt.ssl", "web_stomp.ssl")
        with start(settings, advanced.replace("PEM", str(certificates.file))) as target:
            yield Scene(target, certificates, secure | {"amqp1": secure["amqp"]})


HEADERS = {
    "1, IPv6": line("2001:0db8:0:0:0:0:0:7", "2001:db8::1"),
    "1, IPv4 as IPv6": line("::ffff:192.0.2.7", "::ffff:198.51.100.1"),
    "1, UNKNOWN": b"PROXY UNKNOWN\r\n",
    "1, UNKNOWN and more": b"PROXY UNKNOWN 192.0.2.7 198.51.100.1 1 2\r\n",
    "1, port 0": line(ports=(0, 443)),
    "1, port 65536": line(ports=(65536, 443)),
    "1, wrong family": line().replace(b"TCP4", b"TCP6"),
    "1, UDP": line().replace(b"TCP4", b"UDP4"),
    "1, a name": line("localhost"),
    "1, leading zero": line("192.0.2.07"),
    "1, two spaces": line().replace(b" 443", b"  443"),
    "1, a word more": line().replace(b"443", b"443 more"),
    "1, lower case": line().lower(),
    "1, twice": line() * 2,
    "2, IPv6": binary("2001:db8::7", "2001:db8::1"),
    "2, datagrams": binary(transport=2),
    "2, LOCAL": LOCAL,
    "2, LOCAL with addresses": block(0x20, 0x11, binary()[16:]),
    "2, no family": block(0x21, 0),
    "2, unix": block(0x21, 0x31, b"/a".ljust(108, b"\0") + b"/b".ljust(108, b"\0")),
    "2, unknown family": block(0x21, 0x41, bytes(12)),
    "2, unknown command": block(0x22, 0x11, bytes(12)),
    "2, unknown version": block(0x31, 0x11, bytes(12)),
    "2, short addresses": block(0x21, 0x11, bytes(11)),
    "2, other TLVs": binary(extras=tlv(2, b"example.org") + tlv(4, bytes(9)) + tlv(0xEA, b"\1a")),
    "2, cut TLV": binary(extras=tlv(2, b"example.org")[:-1]),
    "2, checksum": with_checksum(),
    "2, wrong checksum": binary(extras=tlv(3, b"abcd")),
    "2, TLS without a cipher": binary(extras=ssl_tlv((0x21, b"TLSv1.3"))),
    "2, TLS with a newer field": binary(extras=ssl_tlv((0x26, b"X25519"))),
}


MQTTS = ("mqtt", "web_mqtt")
NOWHERE = "0.0.0.0 client's 127.0.0.1 listener's False None /"
ADDRESSLESS = ("1, UNKNOWN", "1, UNKNOWN and more", "2, no family", "2, unix")


@differing(
    # The specification allows these, and RabbitMQ hangs up.
    dict.fromkeys(ADDRESSLESS, NOWHERE)
    | {"1, port 0": f"{FAR} 0 {FRONT} 443 False None /"}
    | {"2, TLS with a newer field": f"{FAR} 4000 {FRONT} 443 False None /"}
    # RabbitMQ takes every client of a proxy on loopback for a local one.
    | {f"{each}: guest from afar": REFUSED for each in PROTOCOLS}
    # It shows the version of TLS, but says that there is none.
    | {"amqp1: TLS ended": f"{FAR} 4000 {FRONT} 443 True tlsv1.2 /"}
    # It shows the proxy as an MQTT client's peer.
    | {
        f"{each}: {case}": f"{FAR} 4000 127.0.0.1 listener's {rest}"
        for each in MQTTS
        for case, rest in {
            "1": "False None /",
            "2": "False None /",
            "1, then TLS": "True tlsv1.3 /",
            "2, then TLS": "True tlsv1.3 /",
            "TLS ended": "True tlsv1.2 /",
            "mapped port": "False None front",
        }.items()
    }
)
def headers(start):
    with scene(start, *ALL_ON) as at:
        found = {case: at.shown("amqp", header) for case, header in HEADERS.items()}
        for each in PROTOCOLS:
            found |= {
                f"{each}: 1": at.shown(each, line()),
                f"{each}: 2": at.shown(each, binary()),
                f"{each}: 1, then TLS": at.shown(each, line(), tls=True),
                f"{each}: 2, then TLS": at.shown(each, binary(), tls=True),
                f"{each}: TLS ended": at.shown(each, binary(extras=ENDED_TLS)),
                f"{each}: none": at.admits(each, b""),
                f"{each}: none, and TLS": at.shown(each, tls=True),
                f"{each}: guest from afar": at.admits(each, line()),
                f"{each}: guest from loopback": at.admits(each, line("127.0.0.1")),
                f"{each}: guest, LOCAL": at.admits(each, LOCAL),
                f"{each}: guest, UNKNOWN": at.admits(each, b"PROXY UNKNOWN\r\n"),
            }
        mapping = {"value": {"8883": "/", at.plain["mqtt"]: "front", at.plain["web_mqtt"]: "front"}}
        api(at.target, "global-parameters/mqtt_port_to_vhost_mapping", GUEST, "PUT", json=mapping)
        for each in MQTTS:
            found[f"{each}: mapped port"] = at.shown(each, line(ports=(4000, 8883)))
        return found


def _api_answers(at, port, header):
    login = b"Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"  # guest
    with socket.create_connection(("127.0.0.1", port), 30) as plain, contextlib.suppress(OSError):
        plain.sendall(header)
        with at.certificates.client.wrap_socket(plain, server_hostname="localhost") as own:
            own.sendall(b"GET /api/whoami HTTP/1.1\r\nHost: localhost\r\n" + login + b"\r\n")
            return own.recv(12)[9:].decode()
    return REFUSED


# RabbitMQ goes by the proxy's address in these.
@differing(
    {f"{each}: ip": [FAR] for each in ("amqp", "amqp1", "mqtt")} | {"API: guest from afar": "401"}
)
def some_keys(start):
    """Each key holds for its own listeners alone. The HTTP back end is told of the client."""
    port = free_port()
    advanced = """[{rabbitmq_management, [{ssl_config, [
        {port, PORT}, {ip, "127.0.0.1"}, {certfile, "PEM"}, {keyfile, "PEM"},
        {cowboy_opts, [{proxy_header, true}]}]}]}].""".replace("PORT", str(port))
    settings = "auth_backends.1 = internal\nauth_backends.2 = http\nmqtt.proxy_protocol = true\n"
    settings += "proxy_protocol = true\nweb_stomp.proxy_protocol = true\n"
    with (
        Judge(lambda *_: "allow") as judge,
        scene(start, settings + judge.settings, advanced) as at,
    ):
        found = {f"{each}: none": at.admits(each, b"") for each in PROTOCOLS}
        for each in ("amqp", "amqp1", "mqtt", "web_stomp"):
            judge.take_asked()
            at.admits(each, line(), "outsider")
            told = {asked["ip"] for _, subject, asked in judge.take_asked() if subject == "vhost"}
            found[f"{each}: ip"] = sorted(told)
        return found | {
            "API: none": _api_answers(at, port, b""),
            "API: guest from loopback": _api_answers(at, port, line("127.0.0.1")),
            "API: guest from afar": _api_answers(at, port, line(FAR)),
        }


# For the same reasons as with the headers above.
@differing(
    {"amqp1: TLS ended": "127.0.0.1 client's 127.0.0.1 dialled True tlsv1.3 /"}
    | {
        f"{each}: {way}": "127.0.0.1 client's 127.0.0.1 listener's "
        + ("True tlsv1.3 /" if "TLS" in way else "False None /")
        for each in MQTTS
        for way in ("1", "2", "1, TLS passed", "2, TLS passed", "TLS ended")
    }
)
def behind_haproxy(start):
    with scene(start, *ALL_ON) as at:
        ending = f"ssl crt {at.certificates.file}"
        told = "send-proxy-v2-ssl-cn proxy-v2-options ssl-cipher,authority,crc32c"
        routes = {}
        for each in PROTOCOLS:
            routes |= {
                (each, "1"): ("", at.plain[each], "send-proxy"),
                (each, "2"): ("", at.plain[each], "send-proxy-v2"),
                (each, "1, TLS passed"): ("", at.secure[each], "send-proxy"),
                (each, "2, TLS passed"): ("", at.secure[each], "send-proxy-v2"),
                (each, "TLS ended"): (ending, at.plain[each], told),
            }
        routes["amqp", "TLS ended, no cipher"] = (ending, at.plain["amqp"], "send-proxy-v2-ssl")
        with haproxy(routes) as ports:
            return {
                f"{each}: {way}": at.shown(each, tls="TLS" in way, port=port)
                for (each, way), port in ports.items()
            }


SCENARIOS = (headers, some_keys, behind_haproxy)
