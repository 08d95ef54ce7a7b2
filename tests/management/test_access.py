"""Every route and every AMQP operation, as each kind of user."""

import re
from urllib.parse import quote

import pika
import pytest
import requests

from leveret.management.routes import ROUTES
from tests.helpers import Api, connect, count, refused

TAGS = ("", "management", "policymaker", "monitoring", "administrator")
EVERY_TAG = set(TAGS[1:])
OPEN_TO_ALL = r"GET /(auth$|version|health/checks/(is-in|ready-to|below-node|reached-target))"
# The first pattern that fits a route says who may use it.
ADMITTED = [
    (OPEN_TO_ALL, set(TAGS)),
    (r"GET /(nodes|feat|deprec|user-limits)|\w+ /auth/attempts", {"monitoring", "administrator"}),
    (r"\w+ /(shovels|federation-links)", {"monitoring", "administrator"}),
    (r"\w+ /(auth/hash|import|reset|rebalance|queues/quorum/.*replicas)", {"administrator"}),
    (r"GET /(vhosts|vhost-limits.*|(operator-)?policies(/\{vhost\})?|cluster-name)$", EVERY_TAG),
    (r"GET /vhosts/\{vhost\}/(connections|channels)", EVERY_TAG),
    (r"(PUT|DELETE) /parameters", {"administrator"}),
    (r"\w+ /(policies|parameters|global-parameters)", {"policymaker", "administrator"}),
    (
        r"\w+ /(user|vhost|perm|topic-perm|operator|definitions|all-conf|cluster|feat|deprec)",
        {"administrator"},
    ),
    (r"", EVERY_TAG),
]


def test_each_route_refuses_exactly_the_users_without_its_tag(leveret, api):
    for tag in TAGS:
        api.add_user(f"user-{tag}", tag)
    for route in ROUTES:
        name = f"{route.method} {route.path}"
        path = re.sub(r"\{\w+\}", "absent", route.path)[1:]
        expected = next(tags for pattern, tags in ADMITTED if re.match(pattern, name))
        admitted = {
            tag
            for tag in TAGS
            if Api(leveret, f"user-{tag}", f"user-{tag}").request(route.method, path).status_code
            != 401
        }
        assert admitted == expected, name
        stranger = requests.request(route.method, api.url + path).status_code
        assert stranger == (200 if re.match(OPEN_TO_ALL, name) else 401), name
        for made in ("vhosts/absent", "users/absent"):
            api.request("DELETE", made)


def test_no_route_reaches_a_vhost_without_permissions(leveret, api):
    api.put("vhosts/private")
    api.put("queues/private/secret")
    api.add_user("outsider", "policymaker")
    outsider = Api(leveret, "outsider", "outsider")
    for route in ROUTES:
        if "{vhost}" in route.path:
            path = re.sub(
                r"\{\w+\}",
                "secret",
                route.path.replace("{vhost}", "private").replace("{kind}", "q"),
            )
            assert outsider.request(route.method, path[1:]).status_code == 401, route
        elif route.method == "GET" and "{" not in route.path:
            assert not re.search("secret|private", outsider.request("GET", route.path[1:]).text), (
                route
            )


def publish(channel):
    channel.confirm_delivery()
    channel.basic_publish("x", "", b"")


MESSAGE = {"routing_key": "", "properties": {}, "payload": "", "payload_encoding": "string"}
# What each operation needs, how AMQP does it, and how the API does.
OPERATIONS = {
    "declare queue": ("c", lambda ch: ch.queue_declare("new"), ("PUT", "queues/%2F/new", {})),
    "delete queue": ("c", lambda ch: ch.queue_delete("q"), ("DELETE", "queues/%2F/q")),
    "declare exchange": (
        "c",
        lambda ch: ch.exchange_declare("new"),
        ("PUT", "exchanges/%2F/new", {}),
    ),
    "delete exchange": ("c", lambda ch: ch.exchange_delete("x"), ("DELETE", "exchanges/%2F/x")),
    "dead-letter to": (
        "cwr",
        lambda ch: ch.queue_declare("new", arguments={"x-dead-letter-exchange": "x"}),
        ("PUT", "queues/%2F/new", {"arguments": {"x-dead-letter-exchange": "x"}}),
    ),
    "alternate": (
        "cwr",
        lambda ch: ch.exchange_declare("new", arguments={"alternate-exchange": "x"}),
        ("PUT", "exchanges/%2F/new", {"arguments": {"alternate-exchange": "x"}}),
    ),
    "bind queue": ("wr", lambda ch: ch.queue_bind("q", "x"), ("POST", "bindings/%2F/e/x/q/q", {})),
    "unbind queue": (
        "wr",
        lambda ch: ch.queue_unbind("q", "x", "k"),
        ("DELETE", "bindings/%2F/e/x/q/q/k"),
    ),
    "bind exchange": (
        "wr",
        lambda ch: ch.exchange_bind("x", "x"),
        ("POST", "bindings/%2F/e/x/e/x", {}),
    ),
    "unbind exchange": ("wr", lambda ch: ch.exchange_unbind("x", "x"), None),
    "publish": ("w", publish, ("POST", "exchanges/%2F/x/publish", MESSAGE)),
    "get": (
        "r",
        lambda ch: ch.basic_get("q"),
        (
            "POST",
            "queues/%2F/q/get",
            {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"},
        ),
    ),
    "consume or peek": ("r", lambda ch: ch.basic_consume("q", print), ("GET", "queues/%2F/q/peek")),
    "purge": ("r", lambda ch: ch.queue_purge("q"), ("DELETE", "queues/%2F/q/contents")),
    "replay": ("wr", None, ("POST", "queues/%2F/q/replay")),
    "passive declare": ("", lambda ch: count(ch, "q"), ("GET", "queues/%2F/q")),
}


@pytest.mark.parametrize("granted", ["", "cw", "cr", "wr", "cwr"])
def test_each_operation_needs_exactly_its_permissions(leveret, api, channel, granted):
    def set_up():
        channel.queue_delete("new")
        channel.exchange_delete("new")
        channel.queue_declare("q")
        channel.exchange_declare("x")
        channel.queue_bind("q", "x", "k")

    api.add_user("user", "management", [".*" if letter in granted else "" for letter in "cwr"])
    for name, (needed, over_amqp, over_http) in OPERATIONS.items():
        allowed = set(needed) <= set(granted)
        if over_amqp:
            set_up()
            with connect(leveret, "user", "user") as connection:
                try:
                    over_amqp(connection.channel())
                    code = 200
                except pika.exceptions.ChannelClosed as error:
                    code = error.reply_code
            assert code == (200 if allowed else 403), name
        if over_http:
            set_up()
            status = Api(leveret, "user", "user").request(*over_http).status_code
            assert status in ((200, 201, 204) if allowed else (401,)), name


def test_changed_permissions_hold_at_once_on_open_connections(leveret, api):
    api.add_user("user")
    connection = connect(leveret, "user", "user")
    publisher, consumer = connection.channel(), connection.channel()
    publisher.exchange_declare("x")
    publish(publisher)
    consumer.queue_declare("q")
    consumer.basic_consume("q", print)

    api.put("permissions/%2F/user", configure=".*", write="", read="")
    assert api.get("queues/%2F/q")["consumers"] == 0
    with refused(403):
        publisher.basic_publish("x", "", b"")
    api.call("DELETE", "users/user")
    with refused(320, "deleted"):
        connection.channel()


def test_topic_permissions_cover_keys_copies_and_bindings(leveret, api):
    api.add_user("ann")
    api.put(
        "topic-permissions/%2F/ann", exchange="amq.topic", write="^{username}\\.", read="^public"
    )
    connection = connect(leveret, "ann", "ann")

    def send(key, **headers):
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", key, b"", pika.BasicProperties(headers=headers))

    send("ann.hello")
    with refused(403, "topic 'bob.hello'"):
        send("bob.hello")
    with refused(403, "topic 'bob.hello'"):
        send("ann.hello", BCC=["bob.hello"])
    connection.channel().queue_declare("q")
    with refused(403):
        connection.channel().queue_bind("q", "amq.topic", "#")


def test_users_see_and_close_only_their_own_connections(leveret, api, connection):
    api.add_user("ann", "management")
    own, ann = connect(leveret, "ann", "ann"), Api(leveret, "ann", "ann")
    names = {each["user"]: quote(each["name"]) for each in api.get("connections")}
    assert [each["user"] for each in ann.get("connections")] == ["ann"]
    assert ann.request("DELETE", f"connections/{names['guest']}").status_code == 401
    ann.request("DELETE", f"connections/{names['ann']}", headers={"X-Reason": "maintenance"})
    with refused(320, "CONNECTION_FORCED - maintenance"):
        own.channel()


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_site_cannot_change_anything(api, headers):
    assert api.request("PUT", "queues/%2F/q", {}, headers=headers).status_code == 403
    assert api.get("queues") == []


def test_passwords_are_never_logged(leveret, api, caplog):
    caplog.set_level("DEBUG", "leveret")
    api.put("users/ann", password="right-secret")
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        connect(leveret, "ann", "wrong-secret")
    Api(leveret, "ann", "wrong-secret").request("GET", "overview")
    assert "login refused" in caplog.text
    assert "secret" not in caplog.text
