"""The fixture's controls, on each type of Redis key."""

import pytest

from tests.helpers import connect_redis

KEYS = ["hash", "set", "string", "zset"]


def fill(broker):
    client = connect_redis(broker, decode_responses=True)
    client.set("string", "done")
    client.hset("hash", mapping={"brief": 1, "lasting": 2})
    client.sadd("set", "a", "b", "c")
    client.zadd("zset", {"late": 2.5, "soon": 1})
    client.hexpire("hash", 600, "brief")
    for name in KEYS:
        client.expire(name, 3600)
    return client


def contents(broker):
    client = connect_redis(broker, decode_responses=True)
    members = sorted(client.smembers("set")), client.zrange("zset", 0, -1)
    return client.get("string"), sorted(client.hkeys("hash")), *members


@pytest.mark.parametrize("restarts", [False, True])
def test_advance_expires_fields_and_keys(either, restarts):
    fill(either)
    either.advance(500)
    if restarts:
        either.restart()
    assert contents(either) == ("done", ["brief", "lasting"], ["a", "b", "c"], ["soon", "late"])
    either.advance(101)
    assert "'hash': 1 fields" in either.report()  # No command has looked at it.
    assert contents(either) == ("done", ["lasting"], ["a", "b", "c"], ["soon", "late"])
    either.advance(3000)
    assert "Redis" not in either.report()
    assert contents(either) == (None, [], [], [])


def test_reset_takes_every_type_and_its_times_for_good(either):
    client = fill(either)
    either.reset()
    assert client.keys() == []
    client.hset("hash", "brief", 1)
    either.advance(4000)
    either.restart()
    assert contents(either) == (None, ["brief"], [], [])


def test_report_shows_the_first_keys_of_each_type(leveret):
    fill(leveret).mset({f"result:{number}": "x" for number in range(60)})
    report = leveret.report()
    assert "Redis sorted sets:\n  'zset': 2 members, expires in 3" in report
    assert "Redis sets:\n  'set': 3 members" in report
    assert "Redis strings:\n  'string': 4 bytes" in report
    assert "'result:48': 1 bytes\n  and 11 more" in report
