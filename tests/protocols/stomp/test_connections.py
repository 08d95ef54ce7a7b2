import base64
import random
import ssl

import pytest
import requests
import trustme
from websockets.sync.client import connect

from conformance.process import BrokerProcess
from conformance.stomp.client import frame
from tests.helpers import Api, bodies, eventually, posix_only, run_tool

Q = {"destination": "/queue/q"}


@pytest.mark.parametrize(("offered", "agreed"), [("1.0", "1.0"), ("1.1,1.0,9", "1.1")])
def test_highest_common_version_is_agreed(dial, leveret, offered, agreed):
    headers = dial(leveret, offered, heart_beat="500,2500").greeting.headers
    assert (headers["version"], headers["heart-beat"]) == (agreed, "2000,1000")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"version": "2.0"}, "Supported versions are 1.0,1.1,1.2\n"),
        ({"login": "guest", "passcode": "secret"}, "Access refused for user 'guest'"),
        ({"host": "missing"}, "Virtual host 'missing' access denied"),
        ({"heart_beat": "1"}, "heart-beat must be two numbers of milliseconds, not '1'"),
    ],
)
def test_refused_connect_is_told_why_and_closed(dial, leveret, caplog, options, text):
    client = dial(leveret, **options)
    assert (client.greeting.body.decode(), client.rest()) == (text, [])
    assert "secret" not in caplog.text


def test_flawed_frames_get_rabbitmqs_errors_and_the_connection_goes_on(dial, leveret):
    client = dial(leveret, None)
    client.send("SEND", **Q)
    assert client.error()[0] == "Illegal command"
    client.send("STOMP", accept_version="1.2")
    client.do("BEGIN", transaction="open")
    for title, sent in (
        ("Bad command", frame("WHAT")),
        ("Missing destination", frame("SEND")),
        ("Unknown destination", frame("SEND", destination="/what/q")),
        ("Invalid destination", frame("SEND", destination="/queue/a/b")),
        ("Invalid destination", frame("SEND", destination="q" * 256)),
        ("Invalid destination", frame("SUBSCRIBE", destination="/temp-queue/t")),
        ("Invalid header", frame("SEND", message_id=1, **Q)),
        ("Invalid header", frame("SEND", b"", {"n" * 256: 1}, **Q)),
        ("Processing error", frame("SEND", priority=256, **Q)),
        ("Processing error", frame("SEND", type="t" * 256, **Q)),
        ("Processing error", frame("SUBSCRIBE", ack="never", **Q)),
        ("Processing error", frame("SUBSCRIBE", id="i" * 1025, **Q)),
        ("Missing Header", frame("SUBSCRIBE", durable="true", **Q)),
        ("No subscription found", frame("UNSUBSCRIBE", id=1)),
        ("Missing header", frame("ACK")),
        ("Invalid header", frame("ACK", id=1)),
        ("Subscription not found", frame("NACK", id="T_1@@s@@1")),
        ("Missing transaction", frame("COMMIT")),
        ("Bad transaction", frame("SEND", transaction="none", **Q)),
        ("Bad transaction", frame("BEGIN", transaction="open")),
    ):
        client.socket.sendall(sent)
        assert client.error()[0] == title, sent
    client.do("SEND", b"only", **Q)
    assert bodies(leveret.peek("q")) == [b"only"]


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        (frame("SUBSCRIBE", id=1, **Q) * 2, "'T_1' already exists"),
        (frame("SUBSCRIBE", destination="/amq/queue/q"), "NOT_FOUND - no queue 'q'"),
        (frame("SEND", user_id="other", **Q), "user_id property set to 'other'"),
        (frame("CONNECT"), "open already"),
        (b"SEND\nword\n\n", "no colon"),
        (b"SEND\na:b\n\0", "before the blank line"),
        (b"SEND\ncontent-length:1\n\nab", "no NUL follows"),
        (b"SEND\ncontent-length:4194304\n\n", "limit of 4194304 bytes"),
    ],
)
def test_graver_error_closes_the_connection(client, sent, text):
    client.socket.sendall(sent)
    [error] = client.rest()
    assert text in error.body.decode()


def test_permissions_hold_and_can_be_revoked(dial, leveret, api):
    api.add_user("ann", patterns=("^(q$|stomp-)", ".*", ".*"))
    api.put("topic-permissions/%2F/ann", exchange="amq.topic", write="^ann", read="^ann")
    for command, destination in (("SEND", "r"), ("SEND", "/topic/b"), ("SUBSCRIBE", "/topic/#")):
        client = dial(leveret, login="ann", passcode="ann")
        client.send(command, destination=destination)
        assert client.error()[0] == "access_refused"
    client = dial(leveret, login="ann", passcode="ann")
    client.do("SUBSCRIBE", id=1, **Q)
    client.do("SEND", destination="/topic/ann")
    api.put("permissions/%2F/ann", configure="", write=".*", read="")
    assert client.error()[0] == "Server cancelled subscription"
    api.put("topic-permissions/%2F/ann", exchange="amq.topic", write="^bob", read="")
    client.send("SEND", destination="/topic/ann")
    assert client.error()[0] == "access_refused"
    assert [each["name"] for each in api.get("queues")] == ["q"]


@pytest.mark.parametrize("limit", ["max-connections", "max-channels"])
def test_users_limits_hold(client, dial, leveret, api, limit):
    api.put(f"user-limits/guest/{limit}", value=1)
    assert b"(1)" in dial(leveret).greeting.body
    client.do("DISCONNECT")
    assert dial(leveret).greeting.command == "CONNECTED"


def test_it_shows_in_the_api_the_metrics_and_the_history(client, leveret, api):
    client.do("SUBSCRIBE", id=1, ack="client", **Q)
    client.do("SEND", amqp_message_id="traced", persistent="true", **Q)
    [connection], [channel] = api.get("connections"), api.get("channels")
    assert (connection["protocol"], connection["user"]) == ("STOMP 1.2", "guest")
    assert (channel["messages_unacknowledged"], channel["message_stats"]["confirm"]) == (1, 1)
    assert [each["consumer_tag"] for each in api.get("consumers")] == ["T_1"]
    assert "T_1" in str(leveret.trace("traced"))
    assert leveret.drop_connections(320, "enough") == 1
    assert client.error() == ("connection_forced", "CONNECTION_FORCED - enough")
    metrics = requests.get(f"{leveret.http_url}/metrics", timeout=60).text
    assert 'rabbitmq_global_messages_received_total{protocol="amqp091"} 1.0\n' in metrics
    assert "\nrabbitmq_channels 0.0\n" in metrics


def test_heart_beats_go_out_and_a_silent_client_is_dropped(dial, leveret):
    listening, silent = dial(leveret, heart_beat="0,1"), dial(leveret, heart_beat="1,0")
    assert silent.rest() == []
    assert listening.socket.recv(1) == b"\n"
    assert listening.sync() == []


@posix_only
def test_settings_take_effect(configured, dial, tmp_path):
    (tmp_path / "enabled_plugins").write_text("[rabbitmq_web_stomp, rabbitmq_event_exchange].")
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    env = {"RABBITMQ_MNESIA_BASE": str(tmp_path), "RABBITMQ_NODENAME": "rabbit@box"}
    broker = configured(
        f"""
        stomp.listeners.tcp.1 = 0
        stomp.listeners.ssl.1 = 0
        ssl_options.certfile = {pem}
        ssl_options.keyfile = {pem}
        ssl_options.cacertfile = {tmp_path}/ca.pem
        ssl_options.verify = verify_peer
        ssl_cert_login_from = common_name
        stomp.ssl_cert_login = true
        stomp.default_user = ann
        stomp.default_pass = ann
        stomp.default_vhost = own
        stomp.default_topic_exchange = amq.fanout
        stomp.default_nack_requeue = false
        stomp.hide_server_info = true
        stomp.implicit_connect = true
        stomp.max_frame_size = 200
        stomp.login_timeout = 1000
        consumer_max_per_channel = 1
        event_exchange.vhost = own
        web_stomp.tcp.port = 0
        web_stomp.use_http_auth = true
        """,
        "--port=0",  # Any flag but --in-memory, so that the tools find it in its data folder.
        RABBITMQ_ENABLED_PLUGINS_FILE=str(tmp_path / "enabled_plugins"),
        **env,
    )
    api, mute = Api(broker), dial(broker, None)
    api.put("vhosts/own")
    for name in ("ann", "device", "page"):
        api.add_user(name, vhost="own")
    implicit = dial(broker, None)
    implicit.do("SUBSCRIBE", destination="/topic/t", id=1, ack="client")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    authority.issue_cert("device", common_name="device").configure_cert(context)
    secure = dial(broker.ports["stomp/ssl"], tls=context)
    assert "server" not in secure.greeting.headers
    login = {"Authorization": f"Basic {base64.b64encode(b'page:page').decode()}"}
    url = f"ws://127.0.0.1:{broker.ports['http/web-stomp']}/ws"
    with connect(url, additional_headers=login, proxy=None) as page:
        page.send(frame("CONNECT", login="ann", passcode="ann"))
        assert page.recv(20).startswith("CONNECTED")
        page.send(frame("SEND", b"x" * 300, destination="/topic/other"))
        got = implicit.message().headers
        assert {(each["user"], each["protocol"]) for each in api.get("connections")} == {
            ("ann", "STOMP 1.0"), ("device", "STOMP 1.2"), ("page", "Web STOMP 1.0"),
        }  # fmt: skip
    words = "rabbitmqctl", "-q", "list_stomp_connections", "auth_login", "auth_mechanism"
    assert "device\tssl" in run_tool(env, *words).stdout
    assert got["destination"] == "/exchange/amq.fanout/other"
    implicit.do("NACK", message_id=got["message-id"])
    assert implicit.sync() == []
    implicit.send("SUBSCRIBE", id=2, **Q)
    assert "maximum (1) of consumers" in implicit.error()[1]
    secure.send("SEND", b"x" * 200, **Q)
    assert "limit of 200 bytes" in secure.error()[1]
    assert mute.rest() == []
    watcher = dial(broker)
    watcher.do("SUBSCRIBE", destination="/exchange/amq.rabbitmq.event/connection.created", id=1)
    with connect(url, proxy=None) as page:  # It sends much before anything calls for an answer.
        for _ in range(3):
            page.send(frame("SEND", random.randbytes(100_000).hex().encode(), **Q))
        page.send(frame("DISCONNECT", receipt=1))
        assert list(page)[-1].startswith("RECEIPT")
    assert watcher.message().headers["user"] == "ann"


def test_client_is_relayed_to_the_owner_of_its_vhost(dial, store_url):
    def node(name):
        env = {"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": store_url}
        return BrokerProcess("--stomp-port", 0, env=env)

    with node("owner") as owner, node("relay") as relay:
        near, far = dial(owner), dial(relay, None)
        near.do("SUBSCRIBE", id=1, **Q)
        early = frame("SEND", b"early", persistent="true", receipt=1, **Q)
        far.socket.sendall(frame("WHAT") + frame("CONNECT") + early)
        assert [far.read().command for _ in range(3)] == ["ERROR", "CONNECTED", "RECEIPT"]
        assert near.message().body == b"early"
        eventually(lambda: len(Api(relay).get("connections")) == 2)
        assert dial(relay, login="guest", passcode="wrong").greeting.command == "ERROR"
