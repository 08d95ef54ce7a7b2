"""A token that expires, or is renewed, while its client consumes over each protocol but 0-9-1."""

import contextlib
import time

from conformance.amqp1.client import Client as Amqp1
from conformance.amqp1.client import Ended
from conformance.amqp1.manager import Manager
from conformance.logins import probes
from conformance.logins.issuer import EVERYTHING, Issuer, scopes
from conformance.mqtt.client import Mqtt
from conformance.stomp.client import Client as Stomp
from conformance.stream.client import METADATA_UPDATE, StreamClient

LIFETIME = 8
ADMIN = EVERYTHING + scopes("tag:administrator")


def _over_amqp1(broker, token, name, renewal):
    with Amqp1(broker.port, "", token) as client:
        ask = Manager(client)
        ask("PUT", f"/queues/{name}", {})
        receiver = client.receiver(f"/queues/{name}", 10)
        try:
            if renewal is not None:
                ask.send("PUT", "/auth/tokens", renewal.encode())
            yield
            yield receiver.receive().body.decode()
        except Ended as ended:
            yield f"{ended.name}: {ended.condition}"


def _over_stream(broker, token, name, renewal):
    with StreamClient(broker.stream_port).log_in("", token) as client:
        client.create(name)
        client.declare_publisher(0, name)
        client.subscribe(0, name)
        code = renewal and client.authenticate("", renewal)
        yield
        try:
            yield code, client.pushed().count(METADATA_UPDATE), client.declare_publisher(1, name)
        except OSError:
            yield code, "hung up"


def _over_mqtt(broker, token, name, renewal):
    with Mqtt(broker.mqtt_port, name, login=("any", token)) as client:
        client.subscribe(name, 1)
        yield
        yield client.last_words().code


def _over_stomp(broker, token, name, renewal):
    with Stomp(broker.stomp_port, login="any", passcode=token) as client:
        client.do("SUBSCRIBE", destination=f"/queue/{name}", id=1)
        yield
        body = client.message().body.decode()
        client.send("SUBSCRIBE", destination="/queue/another", id=2, receipt="r")
        answer = client.expect("RECEIPT", "ERROR")
        yield body, answer.command, answer.headers.get("message")


def _pass_time(broker, admin, until):
    if broker.leveret:
        probes.api(broker, "test/advance", admin, "POST", json={"seconds": until - time.time()})
    else:
        time.sleep(max(0, until - time.time()))


def while_consuming(start):
    with (
        Issuer() as issuer,
        start("auth_backends.1 = oauth2\n" + issuer.settings) as broker,
        contextlib.ExitStack() as opened,
    ):
        renewals = {
            "none": None,
            "good": issuer.mint(),
            "without-read": issuer.mint(scope=scopes("configure:*/*", "write:*/*")),
            "without-write": issuer.mint(scope=scopes("configure:*/*", "read:*/*")),
            "other-vhost": issuer.mint(scope=scopes("read:other/*")),
            "other-user": issuer.mint(sub="eve"),
            "rubbish": "rubbish",
        }
        cases = [(_over_mqtt, "none"), (_over_stomp, "none")]
        cases += [(over, name) for over in (_over_amqp1, _over_stream) for name in renewals]
        admin, clients = issuer.mint(scope=ADMIN), {}
        for over, renewal in cases:
            name = f"{over.__name__.removeprefix('_over_')}-{renewal}"
            client = over(broker, issuer.mint(LIFETIME), name, renewals[renewal])
            clients[name] = opened.enter_context(contextlib.closing(client))
            next(client)
        _pass_time(broker, admin, time.time() + LIFETIME + 1)
        with probes.connect(broker, "", admin) as connection:
            for name in clients:
                probes.on_channel(connection, lambda c, n=name: c.basic_publish("", n, b"late"))
        return {name: next(client) for name, client in clients.items()}


SCENARIOS = [while_consuming]
