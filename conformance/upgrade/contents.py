"""Data of every kind that an upgrade converts, and enough of it that this takes a while."""

import json
import time
from itertools import pairwise

import pika
import redis

from conformance.crash.ledger import require
from conformance.process import api

DATABASE = 7  # The load's audit may flush the first.
DELAYED, BUNCH, BUNCH_MS = 12_000, 1000, 1000
DELAY_SECONDS = 8  # So that some come due between the kills.


def write(broker, luck):
    with redis.from_url(broker.redis_url, db=DATABASE) as client:
        _write_lists(client.pipeline(transaction=False), luck)
        _write_streams(client.pipeline(transaction=False), luck)
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel = connection.channel()
        channel.exchange_declare(
            "later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"}
        )
        channel.queue_declare("due", durable=True)
        channel.queue_bind("due", "later")
        first_due = time.time() + DELAY_SECONDS
        for number in luck.sample(range(DELAYED), DELAYED):
            delay = int((first_due - time.time()) * 1000) + number // BUNCH * BUNCH_MS
            properties = pika.BasicProperties(delivery_mode=2, headers={"x-delay": max(1, delay)})
            channel.basic_publish("later", "", str(number), properties)
        channel.queue_declare("stored", durable=True)


def _write_lists(commands, luck):
    for number in range(1000):
        items = [luck.randbytes(luck.choice([0, 9, 300])) for _ in range(luck.choice([1, 1, 5]))]
        commands.rpush(b"list\xff%d" % number, *items)
    commands.expire(b"list\xff1", 10**8).rename(b"list\xff2", "renamed").delete(b"list\xff3")
    commands.rpush("long", *[b"%d" % number * 50 for number in range(5000)], bytes(1_000_000))
    commands.execute()
    commands.lpush("long", *range(700)).lpop("long", 30).lrem("long", 0, b"77" * 50)
    for number in range(600):
        commands.linsert("long", "BEFORE", b"999" * 50, number)
    commands.execute()


def _write_streams(commands, luck):
    for number in range(1, 10_000):
        commands.xadd("stream", {"field": luck.randbytes(20)}, id=f"{number}-1")
    commands.xgroup_create("empty", "idle", mkstream=True)
    commands.xgroup_createconsumer("empty", "idle", "")
    for group in (b"first", b"\xffsecond"):
        commands.xgroup_create("stream", group, id="0")
        for number in range(90):
            commands.xreadgroup(group, f"worker-{number % 3}", {"stream": ">"}, count=100)
        commands.xack("stream", group, *[f"{n}-1" for n in luck.sample(range(1, 9000), 500)])
        commands.xclaim("stream", group, "heir", 0, [f"{n}-1" for n in range(4000, 4100)])
    commands.xdel("stream", "5000-1", "9999-1").xtrim("stream", minid="100-0", approximate=False)
    commands.execute()


def read(broker):
    with redis.from_url(broker.redis_url, db=DATABASE) as client:
        found = {name: _read_key(client, name) for name in client.keys("*")}
    bindings = json.loads(api(broker, "exchanges/%2F/later/bindings/source"))
    return found | {"keys": sorted(found), "bindings": bindings}


def _read_key(client, name):
    if client.type(name) == b"list":
        return client.ttl(name) > 0, client.lrange(name, 0, -1)
    summary = client.xinfo_stream(name, full=True)
    pending = [
        (row["message_id"], row["consumer"], row["times_delivered"])
        for group in client.xinfo_groups(name)
        for row in client.xpending_range(name, group["name"], "-", "+", 10**6)
    ]
    return summary, client.xrange(name), pending


def is_kept(before, after):
    """A reply may have gained fields since, as XINFO's has."""
    if isinstance(before, dict):
        return all(key in after and is_kept(value, after[key]) for key, value in before.items())
    if isinstance(before, list | tuple):
        return len(before) == len(after) and all(map(is_kept, before, after))
    return before == after


def check_delays(broker):
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel, found = connection.channel(), []
        for _, _, body in channel.consume("due", auto_ack=True, inactivity_timeout=DELAY_SECONDS):
            if body is None:
                break
            found.append(int(body))
    require([len(found)] * (sorted(found) != list(range(DELAYED))), "delays: lost, or twice")
    require([b for a, b in pairwise(found) if a // BUNCH > b // BUNCH], "delays: out of order")
