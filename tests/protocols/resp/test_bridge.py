import pika
import pytest
import redis

from tests.helpers import PERSISTENT, bodies, connect, connect_redis, count


def waiting(broker, *command):
    """Sends a blocking command, and returns the connection that its reply will come on."""
    connection = connect_redis(broker).connection_pool.get_connection()
    connection.send_command(*command)
    broker.advance(0)
    return connection


def test_channels_are_routing_keys_both_ways(either):
    channel, client = connect(either).channel(), connect_redis(either)
    channel.confirm_delivery()
    channel.queue_declare("archive", durable=True)
    channel.queue_bind("archive", "amq.redis", "news.*")
    subscriber = client.pubsub()
    subscriber.psubscribe("*.sport")
    subscriber.get_message(timeout=10)

    assert client.publish("news.sport", "from redis") == 1
    channel.basic_publish("amq.redis", "other.sport", b"from amqp", mandatory=True)
    with pytest.raises(pika.exceptions.UnroutableError):
        channel.basic_publish("amq.redis", "nobody", b"", mandatory=True)

    assert [subscriber.get_message(timeout=10)["data"] for _ in range(2)] == [
        b"from redis",
        b"from amqp",
    ]
    either.restart()
    assert bodies(either.peek("archive")) == [b"from redis"]


def test_pops_take_the_oldest_message_even_from_a_paged_backlog(disk):
    channel, sent = connect(disk).channel(), [b"%04d" % n * 5000 for n in range(300)]
    channel.queue_declare("q", durable=True)
    assert connect_redis(disk).lpush("amqp:q", *sent) == 300
    disk.restart()
    client = connect_redis(disk)
    assert (client.type("amqp:q"), client.llen("amqp:q")) == (b"list", 300)
    assert [(client.lpop if n % 2 else client.rpop)("amqp:q") for n in range(301)] == [*sent, None]


def test_blocked_pops_are_served_in_order_by_amqp_publishes(leveret, channel):
    channel.queue_declare("q", auto_delete=True)
    first = waiting(leveret, "BRPOP", "other", "amqp:q", 0)
    second = waiting(leveret, "BLMOVE", "amqp:q", "doing", "LEFT", "LEFT", 0)
    for body in (b"1", b"2", b"3"):
        channel.basic_publish("", "q", body, PERSISTENT)
    assert (first.read_response(), second.read_response(), count(channel, "q")) == (
        [b"amqp:q", b"1"],
        b"2",
        1,
    )


def test_move_into_a_full_queue_loses_nothing(leveret, channel):
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    client = connect_redis(leveret)
    client.rpush("q", "job")
    with pytest.raises(redis.ResponseError, match="full"):
        client.rpoplpush("q", "amqp:full")
    assert client.lrange("q", 0, -1) == [b"job"]


def test_stream_queue_is_a_stream_with_a_body_field_and_headers(either):
    channel, client = connect(either).channel(), connect_redis(either)
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    first = client.xadd("amqp:log", {"body": "hello", "level": "info"})
    [message] = either.peek("log")
    assert (message.body, message.headers["level"]) == (b"hello", "info")

    reader = waiting(either, "XREAD", "BLOCK", 0, "STREAMS", "amqp:log", "$")
    channel.basic_publish("", "log", b"again", pika.BasicProperties(headers={"n": 2}))
    [[second, fields]] = reader.read_response()[b"amqp:log"]
    assert fields == [b"body", b"again", b"n", b"2"]
    assert [entry_id for entry_id, _ in client.xrange("amqp:log")] == [first, second]
    assert [entry_id for entry_id, _ in client.xrevrange("amqp:log", max=first)] == [first]


def test_stream_queue_takes_a_field_that_is_longer_than_a_frame(leveret):
    channel, client = connect(leveret).channel(), connect_redis(leveret)
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    client.xadd("amqp:log", {"data": "v" * 200_000})
    [(_, fields)] = client.xrange("amqp:log")
    assert fields[b"data"] == b"v" * 200_000


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("LRANGE amqp:q 0 -1", "LRANGE makes no sense on 'amqp:q'"),
        ("DEL amqp:q", "DEL makes no sense"),
        ("XGROUP CREATE amqp:log g 0 MKSTREAM", "XGROUP CREATE makes no sense"),
        ("RPUSH amqp:absent x", "no queue 'absent'"),
        ("XADD amqp:log 1-1 f v", "its own ids"),
        ("LPOP amqp:log", "WRONGTYPE"),
        ("XADD amqp:q * f v", "WRONGTYPE"),
    ],
)
def test_what_makes_no_sense_is_refused(leveret, channel, command, complaint):
    channel.queue_declare("q")
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    with pytest.raises(redis.ResponseError, match=complaint):
        connect_redis(leveret).execute_command(*command.split())


def test_transaction_that_kills_its_own_client_is_finished_first(leveret, channel):
    channel.queue_declare("q")
    client = connect_redis(leveret)
    client.rpush("jobs", "job")
    first = client.client_id()
    move = client.pipeline().lpop("jobs").client_kill_filter(_id=first, skipme=False)
    assert move.rpush("amqp:q", "job").execute() == [b"job", 1, 1]
    assert count(channel, "q") == 1
    assert str(first) not in [each["id"] for each in connect_redis(leveret).client_list()]
