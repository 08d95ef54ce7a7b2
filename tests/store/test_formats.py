"""Each sample is a data file or a dump that the release of its format wrote. Never rewrite one."""

import contextlib
import itertools
import lzma
from pathlib import Path

import pytest

from conformance.process import BrokerProcess
from leveret import Broker
from leveret.cluster.tables import LeasedTables
from leveret.store import upgrade
from leveret.store.errors import Unavailable
from leveret.store.sqlite import SqliteTables
from leveret.store.tables import FORMAT_VERSION
from tests.helpers import Api, bodies, connect, connect_redis, drain_bodies, run_python

SAMPLES = Path(__file__).with_name("samples")
every_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@pytest.fixture
def folder(version, tmp_path):
    packed = (SAMPLES / f"version-{version}.db.xz").read_bytes()
    (tmp_path / "leveret.db").write_bytes(lzma.decompress(packed))
    return tmp_path


@pytest.fixture
def database(version, postgres, store_url):
    dump = lzma.decompress((SAMPLES / f"version-{version}.sql.xz").read_bytes())
    postgres.execute(dump, store_url.rpartition("/")[2])
    return store_url


def check_definitions(broker):
    api = Api(broker)
    assert Api(broker, "clerk", "clerk").get("whoami")["tags"] == ["management"]
    assert api.get("permissions/shop/clerk")["write"] == "^w"
    assert api.get("topic-permissions/shop/clerk")[0]["read"] == "r"
    assert api.get("vhost-limits/shop")[0]["value"] == {"max-queues": 3}
    assert api.get("queues/%2F/orders")["effective_policy_definition"] == {"max-length": 100}


def check_redis_keys(broker):
    client = connect_redis(broker)
    assert client.lrange("list", 0, -1) == [b"a", b"b", b"c"]
    assert client.xrange("log") == [(b"%d-0" % n, {b"n": b"%d" % n}) for n in (1, 2, 3)]
    [pending] = client.xpending_range("log", "workers", "-", "+", 9)
    assert (pending["message_id"], pending["consumer"]) == (b"2-0", b"one")
    assert client.xinfo_groups("log")[0]["last-delivered-id"] == b"2-0"


def check_additions_of_version_2(broker):
    channel = connect(broker).channel()
    copies = [drain_bodies(channel, f"copy-{letter}") for letter in "abc"]
    assert copies == [[], [b"shared" * 5000], [b"shared" * 5000]]
    kept = [b"%d" % number for number in range(10, 600) if number != 300]
    assert connect_redis(broker).lrange("long", 0, -1) == kept


def check_node(version, url):
    with BrokerProcess("--store", url, "--redis-port", 0) as node:
        check_definitions(node)
        check_redis_keys(node)
        channel = connect(node).channel()
        found = [drain_bodies(channel, name) for name in ("orders", "dead", "quorum")]
        assert found == [[b"urgent", b"unacked", b"ready"], [b"rejected"], [b"returned"]]
        if version >= 2:
            check_additions_of_version_2(node)


@every_version
def test_a_stored_sample_opens_whole(version, folder):
    with Broker(data_dir=folder) as broker:
        check_definitions(broker)
        check_redis_keys(broker)
        assert broker.explain("events", "order.paid").queues == ["orders"]
        orders = broker.peek("orders")
        assert [(each.body, each.redelivered) for each in orders] == [
            (b"urgent", False), (b"unacked", True), (b"ready", False),
        ]  # fmt: skip
        assert (orders[2].routing_key, orders[2].message_id) == ("order.new", "ready")
        assert orders[2].headers == {"n": 1, "CC": ["copy"]}
        [dead] = broker.peek("dead")
        assert (dead.body, dead.headers["x-death"][0]["reason"]) == (b"rejected", "rejected")
        _, properties, body = connect(broker).channel().basic_get("quorum")
        assert (body, properties.headers["x-delivery-count"]) == (b"returned", 2)
        assert bodies(broker.peek("stream")) == [b"a", b"b"]
        broker.advance(3650 * 86400)
        assert bodies(broker.peek("due")) == [b"delayed"]
        if version >= 2:
            check_additions_of_version_2(broker)
            assert bodies(broker.peek("in-order")) == [b"%d" % n * 1_000_000 for n in range(6)]


@pytest.mark.parametrize("version", ["2-keys"])
def test_every_type_of_key_opens_whole_from_a_file_with_an_inbox(folder):
    with Broker(data_dir=folder) as broker:
        client = connect_redis(broker)
        assert client.mget("short", "long") == [b"x", b"ab" * 10_000]
        assert client.expiretime("short") == 9_999_999_999
        assert client.hgetall("hash") == {b"small": b"x", b"large": b"y" * 20_000}
        assert client.hexpiretime("hash", "small", "large") == [9_999_999_999, -1]
        assert sorted(map(int, client.smembers("set"))) == list(range(1, 400))
        assert client.zmscore("sorted", ["a", "b"]) == [1.5, float("-inf")]
        assert client.xpending("events", "g")["pending"] == 1
        assert client.xinfo_stream("events")["iids-added"] == 1
        assert (client.hget("job", "state"), client.lpop("unfiled")) == (b"done", b"z" * 300)


@every_version
def test_a_dump_of_postgresql_opens_whole(version, database):
    check_node(version, database)


@every_version
def test_a_sample_moves_into_postgresql_whole(version, folder, store_url):
    moved = run_python("-m", "leveret", "migrate", "--data-dir", folder, "--store", store_url)
    assert moved.returncode == 0, moved.stderr
    check_node(version, store_url)


@pytest.mark.parametrize("version", [1])
@pytest.mark.parametrize("where", ["folder", "database"])
def test_upgrade_that_fails_at_any_row_can_be_begun_again(request, version, where, monkeypatch):
    def failing(*arguments):
        if next(rows) == allowed:
            raise Unavailable("for a test")
        return field_row(*arguments)

    place, field_row = request.getfixturevalue(where), upgrade.field_row
    monkeypatch.setattr(upgrade, "field_row", failing)
    for allowed in itertools.count():  # noqa: B007
        rows = itertools.count()
        tables = (SqliteTables if where == "folder" else LeasedTables)(place)
        with contextlib.closing(tables), contextlib.suppress(Unavailable):
            tables.open()
            break
    assert allowed >= 5
    if where == "database":
        check_node(version, place)
    else:
        with Broker(data_dir=place) as broker:
            check_redis_keys(broker)
