"""Each sample is a data file that the release of its format version wrote. Never rewrite one."""

import lzma
from pathlib import Path

import pytest

from leveret import Broker
from leveret.store.tables import FORMAT_VERSION
from tests.helpers import Api, bodies, connect, connect_redis

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    packed = (SAMPLES / f"version-{request.param}.db.xz").read_bytes()
    (tmp_path / "leveret.db").write_bytes(lzma.decompress(packed))
    return tmp_path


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


def test_a_stored_sample_opens_whole(folder):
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
