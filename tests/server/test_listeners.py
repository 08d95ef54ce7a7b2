import contextlib
import socket

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as upgrade

from conformance.logins.proxied import Certificates, line
from conformance.stomp.client import frame
from leveret.cli.api import Api
from leveret.config.load import load_config
from leveret.config.model import Endpoint
from leveret.server.server import Server
from leveret.testing.thread import LoopThread
from tests.helpers import posix_only

CONNECT = frame("CONNECT")


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def server(tmp_path, certificates):
    async def start():
        server = Server(config)
        await server.start()
        return server

    (tmp_path / "conf").write_text(certificates.settings("ssl_options"))
    config = load_config(tmp_path / "conf", {})
    names = ("stomp", "stomp/ssl", "http/web-stomp")
    config.listeners = {name: [Endpoint(0, "127.0.0.1")] for name in names}
    config.plugin_listeners["rabbitmq_stomp"]["stomp/ssl"] = config.listeners["stomp/ssl"]
    config.data_dir, config.control_dirs, config.proxied = None, [tmp_path], {"stomp"}
    thread = LoopThread()
    server = thread.submit(start()).result(60)
    yield server
    thread.submit(server.stop()).result(60)
    thread.stop()


def last_words(own, request):
    with contextlib.suppress(OSError):
        own.sendall(request)
        return own.recv(4096)
    return b""


@posix_only
def test_a_disabled_plugin_ends_its_clients_however_far_they_have_come(server, certificates):
    with contextlib.ExitStack() as opened:
        secure, web, stranger, proxied = (
            opened.enter_context(socket.create_connection(("127.0.0.1", server.port(name)), 20))
            for name in ("stomp/ssl", "http/web-stomp", "stomp", "stomp")
        )
        assert last_words(stranger, line("127.0.0.1") + frame("SEND")).startswith(b"ERROR")
        assert last_words(proxied, line("127.0.0.1") + CONNECT).startswith(b"CONNECTED")
        for plugin in ("rabbitmq_stomp", "rabbitmq_web_stomp"):
            control = Api(server.config.control_dirs)
            control.send("PUT", "local", "plugins", plugin, body={"enabled": False})

        assert last_words(proxied, frame("BEGIN", transaction=1, receipt=1)).startswith(b"ERROR")
        assert last_words(stranger, CONNECT) == b""
        with certificates.client.wrap_socket(secure, server_hostname="localhost") as late:
            assert last_words(late, CONNECT) == b""
        with upgrade("ws://localhost/ws", sock=web) as late, pytest.raises(ConnectionClosed):
            late.send(CONNECT), late.recv(20)
