"""While a commit is held up, only what depends on it waits."""

import contextlib
import select
from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance.bulk import DELIVER, Amqp, declare, message, method
from tests.helpers import Api, Gate, connect_redis

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
POLICY = {"pattern": "p", "definition": {"max-length": 1}}
PUBLISH = {"routing_key": "q", "properties": {"delivery_mode": 2}, "payload": ""}
WRITES = [
    ("PUT", "queues/%2F/new", {"durable": True}),
    ("DELETE", "queues/%2F/q", None),
    ("DELETE", "queues/%2F/q/contents", None),
    ("POST", "queues/%2F/q/move", {"destination": "other"}),
    ("POST", "queues/%2F/q/get", {"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}),
    ("POST", "exchanges/%2F/amq.default/publish", PUBLISH | {"payload_encoding": "string"}),
    ("PUT", "exchanges/%2F/new", {"durable": True}),
    ("DELETE", "exchanges/%2F/x", None),
    ("POST", "bindings/%2F/e/x/q/other", {}),
    ("DELETE", "bindings/%2F/e/x/q/q/key", None),
    ("PUT", "users/new", {"password": "new"}),
    ("DELETE", "users/u", None),
    ("POST", "users/bulk-delete", {"users": ["u"]}),
    ("PUT", "user-limits/u/max-channels", {"value": 1}),
    ("DELETE", "user-limits/u/max-channels", None),
    ("PUT", "permissions/%2F/u", EVERYTHING),
    ("DELETE", "permissions/%2F/u", None),
    ("PUT", "topic-permissions/%2F/u", EVERYTHING | {"exchange": "x"}),
    ("PUT", "vhosts/new", {}),
    ("DELETE", "vhosts/v", None),
    ("PUT", "vhost-limits/%2F/max-queues", {"value": 9}),
    ("DELETE", "vhost-limits/%2F/max-queues", None),
    ("PUT", "policies/%2F/new", POLICY),
    ("DELETE", "policies/%2F/p", None),
    ("PUT", "parameters/operator_policy/%2F/new", {"value": POLICY}),
    ("PUT", "global-parameters/new", {"value": 1}),
    ("PUT", "cluster-name", {"name": "new"}),
    ("POST", "definitions", {"queues": [{"name": "new"}]}),
]


@contextlib.contextmanager
def shut(gate):
    gate.open.clear()
    gate.reached.clear()
    try:
        yield
    finally:
        gate.open.set()


@pytest.mark.parametrize(("verb", "path", "body"), WRITES, ids=[" ".join(w[:2]) for w in WRITES])
def test_api_answers_a_write_only_once_it_is_stored(disk, monkeypatch, verb, path, body):
    api, gate = Api(disk), Gate(monkeypatch)
    api.post(
        "definitions",
        users=[{"name": "u", "password": "u"}],
        vhosts=[{"name": "v"}],
        permissions=[EVERYTHING | {"user": "u"}],
        policies=[POLICY | {"name": "p"}],
        queues=[{"name": "q"}, {"name": "other"}],
        exchanges=[{"name": "x"}],
        bindings=[{"source": "x", "destination": "q", "routing_key": "key"}],
    )
    disk.publish("", "q", b"", delivery_mode=2)
    with ThreadPoolExecutor(1) as thread, shut(gate):
        answer = thread.submit(api.request, verb, path, body)
        assert gate.reached.wait(30)
        for _ in range(5):
            api.get("whoami")
        assert not answer.done()
    assert answer.result().ok


def test_strangers_are_answered_while_a_commit_is_held_up(disk, monkeypatch):
    gate, redis = Gate(monkeypatch), connect_redis(disk)
    redis.rpush("stored", "item")
    with Amqp(disk.port) as slow, Amqp(disk.port) as stranger:
        stranger.do(declare("old"))
        with shut(gate):
            slow.socket.sendall(declare("new"))
            assert gate.reached.wait(30)
            stranger.do(declare("old"), declare("transient", False), method("confirm.select"))
            stranger.until(method("basic.ack", delivery_tag=1), sending=message("old"))
            Api(disk).put("queues/%2F/old", durable=True)
            assert redis.lrange("stored", 0, -1) == [b"item"]
            assert not select.select([slow.socket], [], [], 0)[0]


@pytest.mark.parametrize("channel", [1, 2], ids=["their channel", "another channel"])
def test_commits_sent_back_to_back_do_not_starve_consumers(disk, monkeypatch, channel):
    gate = Gate(monkeypatch)
    with Amqp(disk.port) as client, Amqp(disk.port) as publisher:
        client.do(declare("log"), declare("work", False), method("channel.open", 2))
        client.do(method("basic.consume", queue="work", no_ack=True), method("tx.select", channel))
        commit = message("log", channel=channel, delivery_mode=2) + method("tx.commit", channel)
        with shut(gate):
            client.socket.sendall(commit * 50)
            assert gate.reached.wait(30)
            publisher.do(message("work", b"x" * 100_000) * 60)
            client.until(DELIVER, 60)
        client.until(method("tx.commit-ok", channel), 50)
