"""Strings, hashes, sets and sorted sets. Their replies are in the recorded scenarios."""

import random

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st

from leveret.protocols.resp.numbers import read_double, show_double
from leveret.store.tables import Tables
from tests.helpers import connect_redis, send_to_redis


def dump(client):
    readers = {
        b"string": client.get, b"hash": client.hgetall, b"set": client.smembers,
        b"zset": lambda name: client.zrange(name, 0, -1, withscores=True),
        b"list": lambda name: client.lrange(name, 0, -1),
    }  # fmt: skip
    return {
        name: (readers[client.type(name)](name), client.pexpiretime(name))
        for name in client.keys()  # noqa: SIM118
    }


@pytest.mark.parametrize("seed", range(3))
def test_random_work_is_the_same_after_a_restart(either, seed):
    luck, client = random.Random(seed), connect_redis(either)

    def text():
        return b"%d" % luck.randrange(30) * luck.choice([1, 1, 1, 700, 20_000])

    def many():
        return range(luck.randrange(900), 900 + luck.choice([1, 1200]))

    for _ in range(12):
        for _ in range(15):
            name, other = luck.choice("abc"), luck.choice("abc")
            commands = [
                ["SET", name, text()], ["APPEND", name, text()], ["RPUSH", name, text()],
                ["SETRANGE", name, luck.randrange(50_000), text()],
                ["HSET", name, text(), text()], ["HSET", name, 1, text()], ["HDEL", name, 1],
                ["SADD", name, text(), *many()], ["SREM", name, *many()], ["SPOP", name, 500],
                ["ZADD", name, luck.random(), text()], ["ZPOPMIN", name], ["DEL", name],
                ["ZUNIONSTORE", name, 2, name, other], ["COPY", other, name, "REPLACE"],
                ["RENAME", other, name], ["MOVE", name, 1], ["SWAPDB", 0, 1], ["EXPIRE", name, 999],
            ]  # fmt: skip
            transaction = client.pipeline()
            for command in luck.choices(commands, k=luck.choice([1, 4])):
                transaction.execute_command(*command)
            transaction.execute(raise_on_error=False)
        before = [dump(connect_redis(either, db=number)) for number in (0, 1)]
        either.restart()
        client = connect_redis(either)
        assert [dump(connect_redis(either, db=number)) for number in (0, 1)] == before
    client.flushall()
    either.restart()
    assert connect_redis(either).dbsize() == 0


def test_change_to_a_large_key_writes_little_more_than_itself(disk, monkeypatch):
    def commit(tables, scope, batch):
        sizes.append(batch.size())
        return healthy(tables, scope, batch)

    client, healthy, sizes = connect_redis(disk), Tables.commit, []
    client.hset("hash", mapping=dict.fromkeys(range(5000), "x" * 100))
    client.zadd("sorted", dict.fromkeys(range(5000), 1))
    client.set("text", "x" * 1_000_000)
    monkeypatch.setattr(Tables, "commit", commit)
    transaction = client.pipeline().hset("hash", 1, "y").zpopmin("sorted").append("text", "y")
    transaction.expire("text", 100).execute()
    assert 0 < sum(sizes) < 20_000


def test_keys_and_fields_expire_unasked_and_across_a_restart(either):
    client = connect_redis(either)
    client.set("text", "x", ex=100)
    client.hset("hash", mapping={"brief": 1, "lasting": 2})
    client.hexpire("hash", 50, "brief")
    client.set("beat", "x", ex=10)
    client.expire("beat", 200)
    either.restart()
    client = connect_redis(either)
    client.config_set("notify-keyspace-events", "KA")
    listener = client.pubsub(ignore_subscribe_messages=True)
    listener.psubscribe("__keyspace@0__:*")
    assert client.ping()
    either.advance(150)
    heard = listener.listen()
    assert [(each["channel"][15:], each["data"]) for each in (next(heard), next(heard))] == [
        (b"hash", b"hexpired"),
        (b"text", b"expired"),
    ]
    assert (client.dbsize(), client.hkeys("hash")) == (2, [b"lasting"])


@pytest.mark.parametrize("seed", range(3))
def test_scan_misses_nothing_that_stays_while_others_come_and_go(leveret, seed):
    luck, client = random.Random(seed), connect_redis(leveret)
    client.sadd("set", *range(1000))
    staying, seen = set(range(1000)), set()
    for step, member in enumerate(client.sscan_iter("set", count=20)):
        seen.add(int(member))
        if step % 10 == 0:
            leaving = luck.sample(range(1000), 6)
            staying.difference_update(leaving)
            client.pipeline().srem("set", *leaving).sadd("set", 1000 + step).execute()
    assert staying <= seen


def test_small_hash_is_scanned_in_pages_if_its_fields_are_long(leveret):
    """BullMQ pages through the children of a job."""
    client = connect_redis(leveret)
    fields = {b"%065d" % number: b"done" for number in range(72)}
    client.hset("children", mapping=fields)
    cursor, first = client.hscan("children", count=50)
    end, second = client.hscan("children", cursor, count=50)
    assert (len(first), len(second), end) == (50, 22, 0)
    assert first | second == fields


def test_blocked_client_takes_the_first_of_its_keys_that_is_filled(leveret):
    client = connect_redis(leveret)
    waiter = send_to_redis(leveret, ["BLPOP", "x", "y", 0])
    while client.info("clients")["blocked_clients"] == 0:
        pass
    client.pipeline().rpush("y", "second").rpush("x", "first").execute()
    assert waiter.read_response() == [b"x", b"first"]


def test_permissions_cover_every_type(leveret, api):
    api.add_user("ann", patterns=("", "^in", "^out"))
    client, ann = connect_redis(leveret), connect_redis(leveret, username="ann", password="ann")
    client.rpush("inlist", "x")
    client.zadd("outjobs", {"a": 1})
    client.set("out", "x")
    assert (ann.set("in", 1, ex=9), ann.zpopmin("outjobs")[0][0]) == (True, b"a")
    for command in (
        "GET in", "SET in 2 GET", "GETSET in 2", "SET in 2 IFEQ 1", "INCR in", "HINCRBY inh f 1",
        "SET out x", "GETDEL out", "GETEX out EX 1", "HDEL out f", "SREM out a", "ZREM out a",
        "SET inlist x", "SUNIONSTORE inlist outset", "SUNIONSTORE inset in", "MSET in 1 out 2",
        "COPY in in2", "COPY out inlist REPLACE", "MOVE out 1", "SWAPDB 0 1", "LCS in out",
    ):  # fmt: skip
        with pytest.raises(redis.exceptions.NoPermissionError):
            ann.execute_command(*command.split())
    assert (client.get("in"), ann.randomkey()) == (b"1", b"out")


def test_notification_reaches_only_those_who_may_read_its_key(leveret, api):
    api.add_user("ann", patterns=("", "", "^(amq.redis|open)$"))
    client = connect_redis(leveret)
    client.config_set("notify-keyspace-events", "E$")
    listener = connect_redis(leveret, username="ann", password="ann").pubsub()
    listener.subscribe("__keyevent@0__:set")
    assert listener.get_message(timeout=30)
    client.mset({"secret": 1, "open": 2})
    assert listener.get_message(timeout=30)["data"] == b"open"


@given(st.floats(allow_nan=False))
def test_a_score_reads_back_as_it_was_shown(score):
    assert read_double(show_double(score)) == score
