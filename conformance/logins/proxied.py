"""PROXY headers, clients that log in behind one, and haproxy. Addresses are only ever claimed."""

import contextlib
import shutil
import socket
import ssl
import struct
import subprocess
import tempfile
from ipaddress import ip_address
from pathlib import Path

import trustme
import websocket

from conformance.amqp.wire import PROTOCOL_HEADER
from conformance.amqp1 import client as amqp1
from conformance.bulk import method
from conformance.stream import client as stream
from conformance.stream.conversations import OPENING, request
from leveret.net.proxy_header import crc32c

HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
FAR, FRONT = "192.0.2.7", "198.51.100.1"


def line(source=FAR, destination=FRONT, ports=(4000, 443)):
    family = 6 if ":" in source else 4
    return f"PROXY TCP{family} {source} {destination} {ports[0]} {ports[1]}\r\n".encode()


def block(command, kind, body=b""):
    return SIGNATURE + struct.pack(">BBH", command, kind, len(body)) + body


def binary(source=FAR, destination=FRONT, ports=(4000, 443), extras=b"", transport=1):
    addresses = ip_address(source).packed + ip_address(destination).packed
    family = 0x20 if ":" in source else 0x10
    return block(0x21, family | transport, addresses + struct.pack(">HH", *ports) + extras)


def tlv(kind, value):
    return struct.pack(">BH", kind, len(value)) + value


def ssl_tlv(*fields):
    return tlv(0x20, b"\1\0\0\0\0" + b"".join(tlv(*each) for each in fields))


def with_checksum(**options):
    blank = binary(extras=tlv(3, bytes(4)), **options)
    return blank[:-4] + crc32c(blank).to_bytes(4)


LOCAL = block(0x20, 0)
ENDED_TLS = ssl_tlv((0x21, b"TLSv1.2"), (0x22, b"ann"), (0x23, b"ECDHE-RSA-AES128-GCM-SHA256"))


class Certificates:
    def __init__(self, folder):
        self.authority = trustme.CA()
        self.file, self.authority_file = Path(folder, "server.pem"), Path(folder, "authority.pem")
        issued = self.authority.issue_cert("localhost")
        issued.private_key_and_cert_chain_pem.write_to_path(self.file)
        self.authority.cert_pem.write_to_path(self.authority_file)
        self.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.authority.configure_trust(self.client)

    def settings(self, *families):
        files = {"certfile": self.file, "keyfile": self.file, "cacertfile": self.authority_file}
        return "".join(f"{each}.{key} = {files[key]}\n" for each in families for key in files)


def _steps(protocol, name):
    """What to send, and what must be heard before going on. The password is the name."""
    plain, text = f"\0{name}\0{name}".encode(), name.encode()
    if protocol == "amqp":
        login = method("connection.start-ok", 0, mechanism="PLAIN", response=plain)
        opening = method("connection.tune-ok", 0, channel_max=1, frame_max=8192)
        opening += method("connection.open", 0, virtual_host="/")
        return [(PROTOCOL_HEADER, b"en_US"), (login, b"\0\x0a\0\x1e"), (opening, b"\0\x0a\0\x29")]
    if protocol == "amqp1":
        login = amqp1.frame("sasl-init", mechanism="PLAIN", initial_response=plain)
        opening = amqp1.AMQP_HEADER + amqp1.frame("open", container_id="c")
        return [(amqp1.SASL_HEADER, b"PLAIN"), (login, b"\0S\x44"), (opening, b"cluster_name")]
    if protocol == "stream":
        login = request(stream.SASL_AUTHENTICATE, stream.string("PLAIN") + stream.entry(plain))
        answers = b"\x80\x11", b"PLAIN", b"\0\x14\0\1", b"", b"advertised_host"
        return zip([*OPENING[:2], login, *OPENING[3:]], answers, strict=True)
    if protocol.endswith("mqtt"):
        rest = b"\0\4MQTT\4\xc2\0\x3c\0\0" + (len(text).to_bytes(2) + text) * 2
        return [(b"\x10" + bytes([len(rest)]) + rest, b"\x20\2\0\0")]
    login = b"CONNECT\naccept-version:1.2\nhost:/\nlogin:%s\npasscode:%s\n\n\0" % (text, text)
    return [(login, b"CONNECTED")]


@contextlib.contextmanager
def visit(port, protocol, header=b"", name="ann", tls=None):
    """Gives the client's own port while it is logged in, or None if it was refused."""
    with contextlib.ExitStack() as ending:
        own = ending.enter_context(socket.create_connection(("127.0.0.1", port), 30))
        own_port = own.getsockname()[1]
        try:
            own.sendall(header)
            if tls:
                own = ending.enter_context(tls.wrap_socket(own, server_hostname="localhost"))
            _log_in(own, protocol, name)
        except TimeoutError:
            raise
        except (OSError, websocket.WebSocketException):
            own_port = None
        yield own_port


def _log_in(own, protocol, name):
    send, receive = own.sendall, lambda: own.recv(65536)
    if protocol.startswith("web_"):
        offered = ["mqtt" if protocol == "web_mqtt" else "v12.stomp"]
        web = websocket.create_connection("ws://localhost/ws", socket=own, subprotocols=offered)
        send, receive = web.send_binary, lambda: web.recv_data()[1]
    for words, awaited in _steps(protocol, name):
        send(words)
        heard = b""
        while awaited not in heard:
            if not (more := receive()):
                raise ConnectionResetError
            heard += more


@contextlib.contextmanager
def haproxy(routes):
    """`routes` gives each name the options of `bind`, a port behind, and those of `server`.

    Gives each name its port in front.
    """
    text = "defaults\n mode tcp\n timeout connect 30s\n timeout client 1m\n timeout server 1m\n"
    with contextlib.ExitStack() as ending:
        # They listen already, so that no client has to wait for haproxy to start.
        fronts = {name: socket.create_server(("127.0.0.1", 0)) for name in routes}
        descriptors = [ending.enter_context(each).fileno() for each in fronts.values()]
        for number, (bind, port, options) in zip(descriptors, routes.values(), strict=True):
            text += f"listen l{number}\n bind fd@{number} {bind}\n"
            text += f" server broker 127.0.0.1:{port} {options}\n"
        file = Path(ending.enter_context(tempfile.TemporaryDirectory()), "haproxy.cfg")
        file.write_text(f"global\n maxconn 200\n{text}")
        process = subprocess.Popen([HAPROXY, "-q", "-db", "-f", file], pass_fds=descriptors)
        ending.callback(process.wait)
        ending.callback(process.terminate)
        yield {name: each.getsockname()[1] for name, each in fronts.items()}
