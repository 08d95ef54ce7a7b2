import base64
import contextlib
import socket
import ssl

import pytest
import trustme
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as dial

from conformance.process import BrokerProcess
from leveret.config.load import load_config
from leveret.config.model import Endpoint
from tests.helpers import Api, connect, count, eventually

CONNECT = "CONNECT\naccept-version:1.2\n\n\0"
PLUGINS = {"RABBITMQ_ENABLED_PLUGINS": "rabbitmq_web_stomp,rabbitmq_web_mqtt"}
FREE_PORTS = """
    stomp.listeners.tcp = none
    mqtt.listeners.tcp = none
    web_stomp.tcp.port = 0
    web_mqtt.tcp.port = 0
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("websocket"), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    (folder / "rabbitmq.conf").write_text(f"""{FREE_PORTS}
        max_message_size = 1000000
        web_stomp.ssl.port = 0
        web_stomp.ssl.certfile = {folder}/pem
        web_stomp.ssl.keyfile = {folder}/pem
        web_stomp.allow_origins.1 = https://shop.example
        web_stomp.use_http_auth = true
        web_mqtt.ws_path = /mqtt
    """)
    with BrokerProcess("--in-memory", "--config", folder / "rabbitmq.conf", env=PLUGINS) as broker:
        broker.context = ssl.create_default_context()
        # The client reads and writes in two threads, which is unsafe while 1.3's tickets arrive.
        broker.context.maximum_version = ssl.TLSVersion.TLSv1_2
        authority.configure_trust(broker.context)
        yield broker


def opened(broker, listener="http/web-stomp", path="/ws", **options):
    scheme = "wss" if listener.startswith("https") else "ws"
    return dial(f"{scheme}://127.0.0.1:{broker.ports[listener]}{path}", proxy=None, **options)


@contextlib.contextmanager
def logged_in(broker, *arguments, **options):
    with opened(broker, *arguments, max_size=None, **options) as client:
        client.send(CONNECT)
        assert client.recv(10).startswith("CONNECTED\n")
        yield client


def closed_with(client):
    with pytest.raises(ConnectionClosed) as caught:
        client.recv(10)
    return caught.value.rcvd and caught.value.rcvd.code


@pytest.mark.parametrize("compression", [None, "deflate"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_each_frame_is_one_message_and_is_text_if_it_can_be(broker, scheme, compression):
    tls = {"ssl": broker.context} if scheme == "https" else {}
    with logged_in(broker, f"{scheme}/web-stomp", compression=compression, **tls) as client:
        client.send("SUBSCRIBE\nid:0\ndestination:/topic/news\n\n\0")
        send = b"SEND\ndestination:/topic/news\ncontent-length:%d\n\n%b\0"
        bodies = ["é".encode(), b"\xff\0\xff", b"x" * 900_000]
        sent = b"".join(send % (len(body), body) for body in bodies)
        client.send([sent[:7], sent[7:60]])  # In fragments, and cut anywhere.
        client.send(sent[60:])
        text, binary, large = (client.recv(10) for _ in bodies)
    assert text.rstrip("\n").endswith("\n\né\0")
    assert binary.rstrip(b"\n").endswith(b"\n\n\xff\0\xff\0")
    assert large.count("x") >= 900_000


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"path": "/"}, 404),
        ({"origin": "https://evil.example"}, 403),
        ({"listener": "http/web-mqtt", "subprotocols": ["mqtt"]}, 404),
        ({"listener": "http/web-mqtt", "path": "/mqtt"}, 400),
        ({"listener": "http/web-mqtt", "path": "/mqtt", "subprotocols": ["v12.stomp"]}, 400),
    ],
)
def test_handshake_is_refused(broker, options, status):
    with pytest.raises(InvalidStatus) as caught:
        opened(broker, **options)
    assert caught.value.response.status_code == status


def test_allowed_origin_is_given_the_newest_subprotocol_and_shows_in_the_api(broker):
    offered = ["v10.stomp", "v12.stomp"]
    with logged_in(broker, origin="https://shop.example", subprotocols=offered) as client:
        assert client.subprotocol == "v12.stomp"
        port = client.local_address[1]
        [shown] = [each for each in Api(broker).get("connections") if each["peer_port"] == port]
        assert shown["protocol"].startswith("Web STOMP")
    listeners = {each["protocol"] for each in Api(broker).get("overview")["listeners"]}
    assert {"http/web-stomp", "https/web-stomp", "http/web-mqtt"} <= listeners


def test_http_login_stands_for_a_missing_one(broker):
    Api(broker).add_user("shop")
    header = {"Authorization": "Basic " + base64.b64encode(b"shop:shop").decode()}
    with logged_in(broker, additional_headers=header):
        assert "shop" in [each["user"] for each in Api(broker).get("connections")]


def test_what_came_just_before_the_close_is_taken(broker):
    with connect(broker) as connection, logged_in(broker) as client:
        channel = connection.channel()
        channel.queue_declare("last", durable=True)
        client.send("SEND\ndestination:/amq/queue/last\n\nwords\0")
        client.close()
        eventually(lambda: count(channel, "last") == 1)


def test_too_much_costs_only_that_socket(broker):
    with opened(broker, compression=None) as stranger, logged_in(broker, compression=None) as user:
        for client, size in ((stranger, 400_000), (user, 4_000_000)):
            with contextlib.suppress(ConnectionClosed):
                client.send(bytes(size))
            assert closed_with(client) in (1009, None)
    with socket.create_connection(("127.0.0.1", broker.ports["http/web-stomp"]), 10) as plain:
        plain.sendall(b"CONNECT\r\n\r\n\0")
        assert plain.recv(100) == b""
    with logged_in(broker):
        eventually(lambda: "too much came before the login" in broker.log)
    assert "Traceback" not in broker.log


def test_stranger_is_charged_for_what_it_has_compressed(broker):
    with opened(broker) as stranger:
        with contextlib.suppress(ConnectionClosed):
            for _ in range(40):
                stranger.send(b"\n" * 1_000_000)
            stranger.send(CONNECT)
        assert closed_with(stranger) in (1009, None)


def test_frame_is_taken_after_many_turns_of_empty_ones(broker):
    with logged_in(broker) as client:
        client.socket.sendall(b"\x82\x80\0\0\0\0" * 20_000)
        client.send("BEGIN\ntransaction:t\nreceipt:r\n\n\0")
        assert client.recv(10).startswith("RECEIPT\n")


def test_limits_on_connections_and_silence(configured):
    settings = "web_stomp.max_connections = 1\nweb_stomp.ws_opts.idle_timeout = 300"
    broker = configured(f"{FREE_PORTS}\n{settings}\nweb_stomp.ws_frame = binary", **PLUGINS)
    with opened(broker) as first:
        with pytest.raises(InvalidStatus, match="503"):
            opened(broker)
        first.send(CONNECT)
        assert first.recv(10).startswith(b"CONNECTED\n")
        assert closed_with(first) == 1000


def test_plugins_and_keys_choose_the_listeners(tmp_path):
    (tmp_path / "rabbitmq.conf").write_text(
        "web_mqtt.tcp.listener = none\nweb_mqtt.ssl.port = 443\nmqtt.listeners.ssl.a = 8883"
    )
    (tmp_path / "advanced.config").write_text(
        '[{rabbitmq_web_stomp, [{tcp_config, [{ip, "::1"}, {port, 80}]}]}].'
    )
    (tmp_path / "enabled_plugins").write_text("[rabbitmq_web_mqtt,rabbitmq_web_stomp].")
    config = load_config(tmp_path / "rabbitmq.conf", {})
    assert config.warnings == []
    assert {name: at for name, at in config.listeners.items() if name not in ("amqp", "http")} == {
        "mqtt": [Endpoint(1883)],
        "mqtt/ssl": [Endpoint(8883)],
        "stomp": [Endpoint(61613)],
        "http/web-mqtt": [],
        "https/web-mqtt": [Endpoint(443)],
        "http/web-stomp": [Endpoint(80, "::1")],
    }


def test_client_is_relayed_to_the_owner_of_its_vhost(store_url, tmp_path):
    (tmp_path / "rabbitmq.conf").write_text(FREE_PORTS)
    flags = "--store", store_url, "--config", tmp_path / "rabbitmq.conf"
    with (
        BrokerProcess("--store", store_url, env={"RABBITMQ_NODENAME": "n@owner"}) as owner,
        BrokerProcess(*flags, env=PLUGINS) as relay,
        logged_in(relay) as client,
    ):
        client.send("SUBSCRIBE\nid:0\ndestination:/topic/news\n\n\0")
        body = "é" * 400_000
        client.send(f"SEND\ndestination:/topic/news\n\n{body}\0" * 2)
        assert [client.recv(10).count("é") for _ in range(2)] == [400_000] * 2
        [shown] = Api(owner).get("connections")
        assert (shown["node"], shown["protocol"][:9]) == ("n@owner", "Web STOMP")
