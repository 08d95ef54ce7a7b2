"""Requests on the link to /management. The statuses are those of RabbitMQ 4.2.5."""

import contextlib

import pytest

from conformance.amqp1.client import Client, Ended
from conformance.amqp1.manager import Manager
from leveret.core.amqp1.kinds import Described, Symbol, UInt, ULong
from tests.helpers import Gate, count, eventually

BINDING = {"source": "amq.headers", "destination_queue": "q", "binding_key": "a b/é"}


@pytest.fixture
def manager(leveret):
    with contextlib.ExitStack() as opened:
        yield lambda *login: Manager(opened.enter_context(Client(leveret.port, *login)))


@pytest.fixture
def ask(manager):
    return manager()


def test_life_of_a_queue(leveret, ask, channel):
    wanted = {"arguments": {Symbol("x-max-length"): UInt(9), "own": [1.5, "a"]}}
    status, queue = ask("PUT", "/queues/a%2F%C3%A9+", wanted)
    assert status == 201
    assert queue == {
        "name": "a/é+", "vhost": "/", "type": "classic", "durable": True, "auto_delete": False,
        "exclusive": False, "message_count": 0, "consumer_count": 0, "leader": queue["leader"],
        "replicas": [queue["leader"]],
        "arguments": {"x-max-length": 9, "own": [1.5, "a"], "x-queue-type": "classic"},
    }  # fmt: skip
    assert [type(queue[key]) for key in ("message_count", "consumer_count")] == [ULong, UInt]
    leveret.publish("", "a/é+", b"")
    assert count(channel, "a/é+") == 1
    assert ask("PUT", "/queues/a%2F%C3%A9+", wanted) == (200, queue | {"message_count": 1})
    assert ask("DELETE", "/queues/a%2F%C3%A9+/messages") == (200, {"message_count": 1})
    assert ask("GET", "/queues/a%2F%C3%A9+") == (200, queue)
    leveret.publish("", "a/é+", b"")
    for left in (1, 0):
        assert ask("DELETE", "/queues/a%2F%C3%A9+") == (200, {"message_count": left})


def test_default_type_and_limit_of_the_vhost_hold(ask, api):
    api.put("vhosts/%2F", default_queue_type="quorum")
    api.put("vhost-limits/%2F/max-queues", value=2)
    assert ask("PUT", "/queues/a", {})[1]["type"] == "quorum"
    assert ask("PUT", "/queues/b", {"exclusive": True})[1]["type"] == "classic"
    assert ask("PUT", "/queues/c", {})[0] == 403


def test_exclusive_queue_belongs_to_its_connection(manager):
    owner, other = manager(), manager()
    assert owner("PUT", "/queues/q", {"exclusive": True})[0] == 201
    assert other("GET", "/queues/q")[1]["exclusive"]
    for request in (
        ("PUT", "/queues/q", {"exclusive": True}),
        ("DELETE", "/queues/q"),
        ("DELETE", "/queues/q/messages"),
        ("POST", "/bindings", BINDING),
    ):
        status, text = other(*request)
        assert (status, "cannot obtain exclusive access" in text) == (400, True)
    owner.client.close()
    eventually(lambda: other("GET", "/queues/q")[0] == 404)


def test_binding_is_deleted_at_the_address_that_is_listed(ask, api):
    ask("PUT", "/queues/q", {})
    for arguments in ({}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2}):
        assert ask("POST", "/bindings", BINDING | {"arguments": arguments}) == (204, None)
    listing = "/bindings?src=amq.headers&dstq=q&key=a+b%2F%C3%A9"
    plain, both, other = ask("GET", listing)[1]
    location = "/bindings/src=amq.headers;dstq=q;key=a%20b%2F%C3%A9;args="
    assert plain == BINDING | {"arguments": {}, "location": location}
    for target in (both["location"], both["location"], f"{location}unknown"):
        assert ask("DELETE", target) == (204, None)
    assert ask("GET", listing) == (200, [plain, other])
    ask("DELETE", location)
    assert [each["arguments"] for each in api.get("queues/%2F/q/bindings")] == [{}, {"a": 2}]


def test_exchanges_are_bound_and_deleted(leveret, ask):
    for _ in range(2):
        assert ask("PUT", "/exchanges/x", {"type": "fanout"}) == (204, None)
    ask("PUT", "/queues/q", {})
    ask("POST", "/bindings", {"source": "x", "destination_queue": "q"})
    ask("POST", "/bindings", {"source": "amq.fanout", "destination_exchange": "x"})
    leveret.publish("amq.fanout", "", b"")
    assert ask("GET", "/queues/q")[1]["message_count"] == 1
    assert len(ask("GET", "/bindings?src=amq.fanout&dste=x&key=")[1]) == 1
    assert ask("DELETE", "/exchanges/x") == (204, None)
    assert ask("GET", "/bindings?src=amq.fanout&dste=x&key=") == (200, [])


def test_refusals_have_a_status_and_a_cause(ask):
    ask("PUT", "/queues/q", {})
    ask("PUT", "/queues/s", {"arguments": {"x-queue-type": "stream"}})
    quorum = {"arguments": {"x-queue-type": "quorum"}}
    for status, cause, *request in [
        (404, "queue 'no' in vhost '/' not found", "GET", "/queues/no"),
        (404, "no queue 'no'", "DELETE", "/queues/no/messages"),
        (400, "purge not supported", "DELETE", "/queues/s/messages"),
        (409, "inequivalent arg 'durable'", "PUT", "/queues/q", {"durable": False}),
        (409, "invalid arg", "PUT", "/queues/n", {"arguments": {"x-max-length": -1}}),
        (400, "invalid property", "PUT", "/queues/n", quorum | {"auto_delete": True}),
        (400, "invalid type", "PUT", "/queues/n", {"arguments": {"x-dead-letter-exchange": 1}}),
        (400, "unsupported argument", "PUT", "/queues/n", {"arguments": {1: 1}}),
        (400, "must be a boolean", "PUT", "/queues/n", {"durable": 1}),
        (400, "is not known", "PUT", "/queues/n", {"colour": "red"}),
        (400, "must be a map", "PUT", "/queues/n"),
        (400, "empty name", "PUT", "/queues/", {}),
        (400, "line feed", "PUT", "/queues/a%0A", {}),
        (400, "longer than 255", "PUT", f"/queues/{'n' * 256}", {}),
        (400, "longer than 4096", "GET", f"/queues/{'n' * 4096}"),
        (400, "percent-encoded", "GET", "/queues/%zz"),
        (403, "reserved prefix", "PUT", "/queues/amq.n", {}),
        (403, "reserved prefix", "PUT", "/exchanges/amq.n", {}),
        (403, "reserved prefix", "DELETE", "/exchanges/amq.direct"),
        (403, "default exchange", "PUT", "/exchanges/", {}),
        (400, "exchange type", "PUT", "/exchanges/n", {"type": "none"}),
        (409, "inequivalent arg 'type'", "PUT", "/exchanges/amq.topic", {}),
        (403, "default exchange", "POST", "/bindings", BINDING | {"source": ""}),
        (400, "no exchange 'no'", "POST", "/bindings", BINDING | {"source": "no"}),
        (400, "longer than 255", "POST", "/bindings", BINDING | {"binding_key": "k" * 256}),
        (400, "needs a source", "POST", "/bindings", {}),
        (400, "the query needs", "GET", "/bindings?src=x"),
        (400, "bad binding path", "DELETE", "/bindings/x"),
        (400, "must be binary", "PUT", "/auth/tokens", "s3cret"),
        (404, "no request", "GET", "/users"),
    ]:
        answer = ask(*request)
        assert (answer[0], cause in answer[1]) == (status, True), request
    assert ask("PUT", "/auth/tokens", b"s3cret") == (204, None)


def test_missing_right_ends_the_session_and_changes_nothing(manager, api):
    manager()("PUT", "/queues/q", {})
    manager()("POST", "/bindings", BINDING)
    api.add_user("ann", patterns=("^own$", "^$", "^$"))
    before = api.get("definitions")
    for request in (
        ("PUT", "/queues/n", {}),
        ("PUT", "/queues/own", {"arguments": {"x-dead-letter-exchange": "x"}}),
        ("DELETE", "/queues/q"),
        ("DELETE", "/queues/q/messages"),
        ("PUT", "/exchanges/x", {}),
        ("DELETE", "/exchanges/x"),
        ("POST", "/bindings", BINDING | {"binding_key": "other"}),
        ("DELETE", "/bindings/src=amq.headers;dstq=q;key=a%20b%2F%C3%A9;args="),
        ("DELETE", "/bindings/src=amq.headers;dstq=q;key=;args=unknown"),
    ):
        with pytest.raises(Ended) as ended:
            manager("ann", "ann")(*request)
        assert (ended.value.name, ended.value.condition) == ("end", "amqp:unauthorized-access")
    assert api.get("definitions") == before


def test_reply_waits_for_the_store(disk, monkeypatch):
    gate = Gate(monkeypatch)
    with Client(disk.port) as first, Client(disk.port) as second:
        managers = Manager(first), Manager(second)
        gate.open.clear()
        for each in managers:
            each.send("PUT", "/queues/q", {})
            each.client.sync()
            assert "transfer" not in [frame.name for frame in each.client.unclaimed]
        gate.open.set()
        assert [each.replies.receive().properties.subject for each in managers] == ["201", "200"]


def test_stream_that_is_declared_here_is_filtered_and_shows_which_filters_hold(ask):
    ask("PUT", "/queues/s", {"arguments": {"x-queue-type": "stream"}})
    sender = ask.client.sender("/queues/s")
    for number in range(6):
        sender.publish(number, application={"n": number})
    filters = {
        "start": Described(Symbol("rabbitmq:stream-offset-spec"), 1),
        "unusable": Described(ULong(0x174), {}),
        "sql-filter": Described(ULong(0x120), "n % 2 = 0"),
    }
    receiver = ask.client.receiver("/queues/s", source={"filter": filters})
    assert list(receiver.attached.source.filter) == ["start", "sql-filter"]
    assert [each.body for each in receiver.drain()] == [2, 4]


def test_sender_hears_that_its_queue_is_gone_only_after_the_reply(disk):
    with Client(disk.port) as client:
        ask = Manager(client)
        ask("PUT", "/queues/q", {})
        sender = client.sender("/queues/q")
        assert ask("DELETE", "/queues/q")[0] == 200
        assert "detach" not in [frame.name for frame in client.unclaimed]
        detach = client.expect("detach", handle=sender.handle)
        assert detach.error.condition == "amqp:resource-deleted"
