import socket
import sys
from urllib.parse import urlsplit

import pytest
import redis
import redis.asyncio
from hypothesis import given
from hypothesis import strategies as st

from conformance.process import BrokerProcess
from leveret.core.keys.glob import compile_glob
from leveret.protocols.resp.parser import Parser
from leveret.protocols.resp.replies import bulk_array
from tests.helpers import Api, connect_redis


def exchange(broker, data):
    """Everything that the broker says before it hangs up."""
    with socket.create_connection(("127.0.0.1", urlsplit(broker.redis_url).port), 30) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


@given(
    st.lists(st.lists(st.binary(max_size=30), min_size=1, max_size=4), max_size=4),
    st.integers(1, 40),
)
def test_requests_are_the_same_however_the_bytes_are_cut(requests, size):
    parser, data, found = Parser(100, 1000), b"".join(map(bulk_array, requests)), []
    for start in range(0, len(data), size):
        parser.feed(data[start : start + size])
        found += iter(parser.next_request, None)
    assert found == requests


def fits(pattern, name):
    if pattern[:1] == "*":
        return any(fits(pattern[1:], name[skip:]) for skip in range(len(name) + 1))
    return pattern == name == "" or (
        name != "" and pattern[:1] in ("?", name[0]) and fits(pattern[1:], name[1:])
    )


@given(st.text("ab*?", max_size=7), st.text("ab", max_size=7))
def test_glob_agrees_with_its_definition(pattern, name):
    assert bool(compile_glob(pattern.encode()).fullmatch(name.encode())) == fits(pattern, name)


def test_pathological_glob_is_answered(leveret):
    client = connect_redis(leveret)
    client.rpush("a" * 10_000, "x")
    assert client.keys("a*" * 500 + "b") == []


def test_http_request_runs_none_of_its_lines(leveret):
    answer = exchange(leveret, b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nRPUSH q x\r\n")
    assert answer == b"-ERR Protocol error: this port does not speak HTTP\r\n"
    assert connect_redis(leveret).exists("q") == 0


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"*99999999999\r\n", b"invalid multibulk length"),
        (b"*1\r\n$99999999999\r\n", b"invalid bulk length"),
        (b"x" * 65_536, b"too big inline request"),
        (b'ECHO "open\r\n', b"unbalanced quotes"),
        (b"*2\r\n$3\r\nGET\r\n$70000\r\n" + b"k" * 70_000 + b"\r\n", b"a name may have at most"),
        (b"PFADD k v\r\n", b"leaves out HyperLogLog"),
        (bulk_array([b"no\r\n+OK"]), b"'no  +OK'\r\n"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_bad_request_names_its_cause(leveret, data, complaint):
    assert complaint in exchange(leveret, data)


def test_subscriber_that_stops_reading_is_dropped(leveret):
    client = connect_redis(leveret)
    subscriber = connect_redis(leveret).pubsub()
    subscriber.subscribe("firehose")
    subscriber.get_message(timeout=10)
    heard = [client.publish("firehose", bytes(1_000_000)) for _ in range(80)]
    assert 32 <= sum(heard) < 80
    assert client.pubsub_numsub("firehose") == [(b"firehose", 0)]


async def test_asyncio_client_works_with_its_defaults(leveret):
    async with redis.asyncio.from_url(leveret.redis_url) as client:
        assert await client.pipeline().rpush("q", "a").blpop("q").execute() == [1, (b"q", b"a")]


def test_without_guest_a_client_must_log_in():
    env = {"RABBITMQ_DEFAULT_USER": "ann", "RABBITMQ_DEFAULT_PASS": "secret"}
    with BrokerProcess("--in-memory", "--redis-port", 0, env=env) as broker:
        assert exchange(broker, b"LLEN q\r\n").startswith(b"-NOAUTH")
        assert exchange(broker, b"AUTH ann wrong\r\n").startswith(b"-WRONGPASS")
        assert b"invalid bulk length" in exchange(broker, b"*1\r\n$100000\r\n")
        assert connect_redis(broker, username="ann", password="secret").llen("q") == 0
        assert connect_redis(broker, password="secret", protocol=2).llen("q") == 0


def test_permissions_cover_keys_channels_and_the_bridge(leveret, api):
    api.add_user("ann", patterns=("", "^inbox$", "^outbox$"))
    api.put("queues/%2F/q")
    ann = connect_redis(leveret, username="ann", password="ann")
    assert (ann.rpush("inbox", "x"), ann.lpop("outbox"), ann.keys()) == (1, None, [])
    for command in (
        "LPOP inbox", "RPUSH outbox x", "DEL inbox", "FLUSHDB", "RENAME inbox outbox",
        "XADD outbox * f v",
        "XREAD STREAMS inbox 0", "LMOVE inbox inbox LEFT LEFT", "PUBLISH news x", "SUBSCRIBE news",
        "RPUSH amqp:q x", "LPOP amqp:q", "LLEN amqp:q",
    ):  # fmt: skip
        with pytest.raises(redis.exceptions.NoPermissionError):
            ann.execute_command(*command.split())


def test_clients_are_listed_and_killed_only_by_those_who_may(leveret, api):
    api.add_user("ann")
    ann = connect_redis(leveret, username="ann", password="ann", client_name="worker")
    guest = connect_redis(leveret)
    assert ann.client_kill_filter(_id=guest.client_id()) == 0
    assert [each["name"] for each in ann.client_list()] == ["worker"]
    assert sorted(each["protocol"] for each in api.get("connections")) == ["RESP3", "RESP3"]
    assert guest.client_kill_filter(user="ann") == 1
    assert [each["user"] for each in guest.client_list()] == ["guest"]


def test_keys_and_subscribers_show_in_the_api_and_metrics(leveret):
    client, api = connect_redis(leveret), Api(leveret)
    client.rpush("jobs", "a", "b")
    client.xadd("events", {"f": "v"})
    client.xgroup_create("events", "g", 0)
    client.xreadgroup("g", "ann", {"events": ">"})
    subscriber = client.pubsub()
    subscriber.psubscribe("news.*")
    subscriber.get_message(timeout=10)
    events, jobs = api.get("redis/%2F/keys")
    assert (jobs["length"], events["groups"][0]["pending"]) == (2, 1)
    assert api.get("redis/%2F/channels") == [
        {"name": "news.*", "type": "pattern", "subscribers": 1}
    ]
    assert "leveret_redis_list_items 2.0" in api.request("GET", "../metrics").text


@pytest.mark.parametrize("nothing", ["", "^$"])
@pytest.mark.parametrize("name", ["", "\n", "key"])
def test_user_who_may_do_nothing_can_reach_no_key(leveret, api, nothing, name):
    api.add_user("nobody", patterns=[nothing] * 3)
    connect_redis(leveret).rpush(name, "item")
    client = connect_redis(leveret, username="nobody", password="nobody")
    for command in (["RPUSH", name, "x"], ["LPOP", name], ["DEL", name], ["PUBLISH", name, "x"]):
        with pytest.raises(redis.exceptions.NoPermissionError):
            client.execute_command(*command)
    assert client.keys() == []


def test_socket_has_keepalive_since_redis_has_no_heartbeats(leveret):
    client = connect_redis(leveret)
    client.ping()
    [served] = leveret._server.node.clients
    options = served.transport.get_extra_info("socket")
    assert options.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    if sys.platform == "linux":
        assert options.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 300
