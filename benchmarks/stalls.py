"""The stall that another client meets during a big job, at a usual size and at ten times that.

A case sets the job up, yields its name, and then does it. It may go on to further jobs.
"""

import json
import time
import urllib.request

from benchmarks.shapes.keys import fill_stream
from benchmarks.shapes.queues import bind, names
from benchmarks.stage import new_stage
from conformance.bulk import DELIVER, Amqp, command, declare, message, method

CLOSE, CLOSED = method("connection.close", 0), method("connection.close-ok", 0)


def _advance(stage):
    stage.api("test/advance", b'{"seconds": 7200}')


def _scrape(stage):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{stage.broker.http_url}/metrics/per-object") as response:
        response.read()


def messages(stage, size):
    stage.amqp.do(declare("dead"), bind("dead"))
    stage.amqp.do(declare("q", message_ttl=3_600_000, dead_letter_exchange="amq.fanout"))
    stage.repeat(stage.amqp, message("q", bytes(100), delivery_mode=2), size)
    yield "expire into a dead-letter queue"
    _advance(stage)
    assert stage.amqp.ready("dead") == size
    yield "are purged"
    stage.amqp.do(method("queue.purge", queue="dead"))
    time.sleep(3)  # Space is given back a little later.


def messages_with_ids(stage, size):
    stage.amqp.do(declare("q"), declare("other"))
    for start in range(0, size, 10_000):
        ids = range(start, start + 10_000)
        stage.amqp.do(*(message("q", bytes(100), delivery_mode=2, message_id=f"m{n}") for n in ids))
    yield "are searched, by a trace and by a peek"
    stage.api("trace?id=absent")
    stage.api("queues/%2F/q/peek?text=absent")
    yield "are moved"
    stage.api("queues/%2F/q/move", b'{"destination": "other"}')
    assert stage.amqp.ready("other") == size


def unacked_messages(stage, size):
    stage.amqp.do(declare("dead"), bind("dead"), declare("q", dead_letter_exchange="amq.fanout"))
    stage.repeat(stage.amqp, message("q", bytes(100), delivery_mode=2), size)
    consumer = stage.connect()
    consumer.until(DELIVER, size, method("basic.consume", queue="q"))
    yield "return when their consumer closes"
    consumer.until(CLOSED, sending=CLOSE)
    yield "are delivered again"
    stage.amqp.until(DELIVER, size, method("basic.consume", queue="q"))
    yield "are rejected with one nack"
    stage.amqp.do(method("basic.nack", delivery_tag=0, multiple=True, requeue=False))
    _advance(stage)
    assert stage.amqp.ready("dead") == size


def queues(stage, size):
    definitions = {
        "queues": [
            {"name": name, "durable": True, "arguments": {"x-message-ttl": 3_600_000}}
            for name in names(size)
        ],
        "bindings": [{"source": "amq.fanout", "destination": name} for name in names(size)],
    }
    body = json.dumps(definitions).encode()
    yield "are imported, each with a binding"
    stage.api("definitions/%2F", body)
    yield "are listed, exported and scraped"
    for path in ("queues", "overview", "bindings", "definitions"):
        stage.api(path)
    _scrape(stage)
    yield "get one message by a fanout"
    stage.repeat(stage.amqp, message("", bytes(100), "amq.fanout", delivery_mode=2), 1)
    yield "each have a message expire"
    _advance(stage)


def queues_of_a_vhost(stage, size):
    stage.api("vhosts/other", b"{}", "PUT")
    definitions = {"queues": [{"name": name, "durable": True} for name in names(size)]}
    stage.api("definitions/other", json.dumps(definitions).encode())
    yield "go with it"
    stage.api("vhosts/other", method="DELETE")


def exclusive_queues(stage, size):
    owner = stage.connect()
    owner.do(method("queue.declare", exclusive=True) * size)
    yield "go with their connection"
    owner.until(CLOSED, sending=CLOSE)


def consumers(stage, size):
    owner = stage.connect()
    owner.do(declare("q"), method("basic.consume", queue="q") * size)
    yield "of one queue are listed"
    for path in ("consumers", "queues/%2F/q"):
        stage.api(path)
    yield "go with their connection"
    owner.until(CLOSED, sending=CLOSE)


def vhosts(stage, size):
    for number in range(size):
        stage.api(f"vhosts/vhost-{number}", b"{}", "PUT")
    yield "are listed, exported and scraped"
    for path in ("vhosts", "overview", "exchanges", "definitions"):
        stage.api(path)
    _scrape(stage)


def connections(stage, size):
    for _ in range(size):
        stage.connect()
    yield "are listed, while others log in"
    for path in ("connections", "channels", "overview"):
        stage.api(path)
        Amqp(stage.broker.port).close()


def redis_keys(stage, size):
    def fill(*extra):
        pushes = [("RPUSH", f"key:{number}", "item") for number in range(size)]
        more = [(name, key, *rest) for _, key, _ in pushes for name, *rest in extra]
        stage.redis.do(*(command(*words) for words in pushes + more))

    fill(("EXPIRE", 3600))
    yield "are listed by `KEYS *`"
    stage.redis.do(command("KEYS", "*"))
    yield "expire together"
    _advance(stage)
    yield "are made"
    fill()
    yield "go by `FLUSHALL`"
    stage.redis.do(command("FLUSHALL"))


def stream_entries(stage, size):
    fill_stream(stage, size, "x" * 100)
    yield "are read by one `XRANGE`"
    stage.redis.do(command("XRANGE", "stream", "-", "+"))
    yield "go by `XTRIM`"
    stage.redis.do(command("XTRIM", "stream", "MAXLEN", 1))


CASES = {
    messages: 100_000,
    messages_with_ids: 100_000,
    unacked_messages: 20_000,
    queues: 5000,
    queues_of_a_vhost: 5000,
    exclusive_queues: 5000,
    consumers: 5000,
    vhosts: 200,
    connections: 500,
    redis_keys: 50_000,
    stream_entries: 50_000,
}


def stalls(case, size):
    found = {}
    with new_stage("--test-controls", watermark=2000) as stage:
        steps = case(stage, size)
        name = next(steps)
        while name:
            with stage.bystander() as bystander:
                following = next(steps, None)
            found[name], name = bystander.longest * 1000, following
    return found


def measure():
    yield "So many", "", "Stall, ms", "At ten times"
    for case, size in CASES.items():
        usual, large = stalls(case, size), stalls(case, 10 * size)
        title = f"{size:,} {case.__name__.replace('_', ' ').replace('redis', 'Redis')}"
        for name in usual:
            yield title, name, f"{usual[name]:,.0f}", f"{large[name]:,.0f}"
            title = ""
