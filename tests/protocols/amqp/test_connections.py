import itertools
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest
import requests
import trustme

from conformance.process import BrokerProcess
from leveret.login.logins import Logins
from tests.helpers import Api, connect, connect_redis, count, drain_bodies, frame, refused


def test_handshake_claims_rabbitmq_and_names_leveret(connection):
    properties = connection._impl.server_properties
    assert (properties["product"], properties["version"]) == ("RabbitMQ", "4.2.0")
    assert "Leveret" in properties["platform"]


def test_small_frames_carry_a_large_body(leveret):
    channel, body = connect(leveret, frame_max=8192).channel(), bytes(range(256)) * 4000
    channel.queue_declare("q")
    channel.basic_publish("", "q", body)
    assert drain_bodies(channel, "q") == [body]


@pytest.mark.parametrize("name", ["é", "a=b%", "{x}", "x" * 255])
def test_names_that_pamqp_refuses_are_taken(channel, name):
    channel.exchange_declare(name, "fanout")
    channel.queue_declare(name)
    channel.queue_bind(name, name)
    channel.basic_publish(name, "", b"hello")
    assert drain_bodies(channel, name) == [b"hello"]


def test_consumer_that_stops_reading_gets_no_more_and_slows_nobody(leveret, channel):
    channel.queue_declare("q")
    deaf = connect(leveret).channel()
    deaf.basic_consume("q", print, auto_ack=True)
    for _ in range(400):
        channel.basic_publish("", "q", bytes(100_000))
    assert count(channel, "q") > 100
    assert len(list(itertools.islice(channel.consume("q"), 100))) == 100


def test_two_consumers_of_a_channel_share_one_run_of_delivery_tags(connection, channel):
    def receive(_channel, delivery, _properties, _body):
        seen.append((delivery.delivery_tag, delivery.redelivered))

    seen = []
    channel.queue_declare("q")
    for _ in range(700):
        channel.basic_publish("", "q", b"")
    channel.basic_qos(prefetch_count=350)
    channel.basic_consume("q", receive)
    channel.basic_consume("q", receive)
    while len(seen) < 700:
        connection.process_data_events(1)
    channel.basic_nack(700, multiple=True)
    while len(seen) < 1400:
        connection.process_data_events(1)
    assert sorted(seen) == [(tag, tag > 700) for tag in range(1, 1401)]


def nested_table(depth):
    table = b""
    for _ in range(depth):
        table = b"\x01kF" + struct.pack(">I", len(table)) + table
    return struct.pack(">I", len(table)) + table


PUBLISH = frame(1, 1, struct.pack(">HHH", 60, 40, 0) + b"\x00\x01q\x00")


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"\x01\x00\x01\xff\xff\xff\xff", 501, "exceeds frame_max"),
        (b"\x01\x00\x01\x00\x00\x00\x00\x00", 501, "0xce"),
        (frame(1, 1, b"\x00\x32\x00\x0a\x00"), 501, "cut short"),
        (PUBLISH + frame(2, 1, struct.pack(">HHQH", 60, 0, 2**62, 0)), 406, "larger than"),
        (
            PUBLISH + frame(2, 1, struct.pack(">HHQH", 60, 0, 0, 0x2000) + nested_table(5000)),
            501,
            "nested",
        ),
        (
            PUBLISH + frame(2, 1, struct.pack(">HHQH", 60, 0, 1, 0)) + frame(3, 1, b"ab"),
            501,
            "longer than",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_frame_names_its_cause_and_costs_nobody_else(leveret, channel, data, code, cause):
    channel.queue_declare("q")
    channel.basic_publish("", "q", b"kept")
    victim = connect(leveret)
    victim_channel = victim.channel()
    victim._impl._adapter_emit_data(data)
    with refused(code, cause):
        count(victim_channel, "q")
    assert drain_bodies(channel, "q") == [b"kept"]


def test_client_that_never_finishes_the_handshake_is_dropped(tmp_path):
    (tmp_path / "rabbitmq.conf").write_text("handshake_timeout = 50")
    with (
        BrokerProcess("--in-memory", "--config", tmp_path / "rabbitmq.conf") as broker,
        socket.create_connection(("127.0.0.1", broker.port), 10) as silent,
    ):
        assert silent.recv(1) == b""


def test_tls_serves_amqp_and_http_and_a_certificate_logs_in(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "server.pem"
    )
    (tmp_path / "rabbitmq.conf").write_text(f"""
        listeners.ssl.default = 0
        ssl_options.certfile = {tmp_path}/server.pem
        ssl_options.cacertfile = {tmp_path}/ca.pem
        ssl_options.verify = verify_peer
        ssl_options.fail_if_no_peer_cert = true
        ssl_cert_login_from = common_name
        auth_mechanisms.1 = EXTERNAL
        management.ssl.port = 0
        management.ssl.certfile = {tmp_path}/server.pem
    """)

    def log_in(name):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if name:
            authority.issue_cert("client", common_name=name).configure_cert(context)
        parameters = pika.ConnectionParameters(
            "127.0.0.1",
            broker.ports["amqp/ssl"],
            credentials=pika.credentials.ExternalCredentials(),
            ssl_options=pika.SSLOptions(context, "127.0.0.1"),
        )
        return pika.BlockingConnection(parameters)

    def get(path):
        url = f"https://127.0.0.1:{broker.ports['https']}/api/{path}"
        return requests.get(url, auth=("guest", "guest"), verify=str(tmp_path / "ca.pem"))

    with BrokerProcess("--in-memory", "--config", tmp_path / "rabbitmq.conf") as broker:
        Api(broker).add_user("billing")
        with log_in("billing"):
            [seen] = get("connections").json()
        assert (seen["user"], seen["ssl"], seen["auth_mechanism"]) == ("billing", True, "EXTERNAL")
        for stranger in ("nobody", None):
            with pytest.raises((pika.exceptions.AMQPError, ssl.SSLError)):
                log_in(stranger)
        assert get("health/checks/certificate-expiration/1/days").status_code == 200
        assert get("health/checks/certificate-expiration/1000/years").status_code == 503


def test_login_that_takes_time_holds_up_only_its_own_client(leveret, monkeypatch):
    def slow_attempt(logins, credentials, *rest, **options):
        outcome = attempt(logins, credentials, *rest, **options)
        if credentials.name != "slow":
            return outcome
        waiting.append((late := outcome.get_loop().create_future(), outcome.result()))
        return late

    attempt, waiting = Logins.attempt, []
    Api(leveret).add_user("slow", "management")
    monkeypatch.setattr(Logins, "attempt", slow_attempt)
    with ThreadPoolExecutor(3) as threads:
        logins = [
            threads.submit(lambda: connect(leveret, "slow", "slow").is_open),
            threads.submit(connect_redis(leveret, username="slow", password="slow").ping),
            threads.submit(Api(leveret, "slow", "slow").get, "whoami"),
        ]
        while len(waiting) < 3:
            connect(leveret).close()
        assert not any(each.done() for each in logins)
        for late, identity in waiting:
            late.get_loop().call_soon_threadsafe(late.set_result, identity)
    assert all(each.result() for each in logins)
