import pytest

from conformance.bulk import DELIVER, Amqp, Resp, command, declare, message, method
from leveret.core.base.tuning import Tuning
from leveret.core.queues.unacked import FORCED_PREFETCH
from tests.helpers import connect, connect_redis, count, refused


@pytest.fixture
def _small_limit(monkeypatch):
    monkeypatch.setattr(Tuning, "max_uncommitted", lambda _: 1_000_000)


@pytest.mark.usefixtures("_small_limit")
def test_transactions_of_a_connection_share_one_limit(leveret):
    connection = connect(leveret)
    first, second = connection.channel(), connection.channel()
    first.queue_declare("q")
    for channel in (first, second):
        channel.tx_select()
    for end in (first.tx_commit, first.tx_rollback, first.tx_commit, lambda: None):
        first.basic_publish("", "q", bytes(600_000))
        end()
    second.basic_publish("", "q", bytes(600_000))
    with refused(406, "exceed the limit of 1000000 bytes"):
        second.tx_commit()
    first.tx_commit()
    assert count(first, "q") == 3


@pytest.mark.usefixtures("_small_limit")
def test_half_sent_bodies_count_until_their_channel_closes(leveret):
    with Amqp(leveret.port) as client:
        client.do(declare("q"), method("channel.open", 2), method("channel.open", 3))
        unfinished = [message("q", bytes(700_001), channel=number)[:-9] for number in (2, 3)]
        client.until(b"half-sent messages exceed the limit", sending=b"".join(unfinished))
        client.do(message("q", bytes(250_000)))
        assert client.ready("q") == 1


def test_queues_exchanges_and_bindings_have_a_limit(leveret, connection):
    leveret._server.node.tuning.max_objects = 1
    channel = connection.channel()
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.direct", "first")
    with refused(406, "queue limit"):
        channel.queue_declare("another")
    with refused(406, "limit of 1 bindings"):
        connection.channel().queue_bind("q", "amq.direct", "second")
    with refused(406, "limit of 1 exchanges"):
        connection.channel().exchange_declare("e")


def test_short_memory_holds_back_a_consumer_without_prefetch_before_any_publisher(disk):
    resources = disk._server.resources

    def use_of_watermark(share):
        resources.memory_used = lambda: resources.memory_limit * share
        disk._do(resources.check)

    with Amqp(disk.port) as client:
        client.do(declare("q"), message("q") * (FORCED_PREFETCH + 10))
        use_of_watermark(0.8)
        client.until(DELIVER, FORCED_PREFETCH, method("basic.consume", queue="q"))
        assert client.ready("q") == 10
        client.until(DELIVER, 1, method("basic.ack", delivery_tag=1))
        assert client.ready("q") == 9
        client.do(message("q"))
        assert client.ready("q") == 10
        use_of_watermark(0.7)
        client.until(DELIVER, 10)


def test_costly_requests_are_all_served_though_their_client_has_left(leveret):
    with Amqp(leveret.port) as client:
        client.socket.setblocking(True)
        client.socket.sendall(b"".join(declare(f"q{number}") for number in range(2000)))
        assert leveret.peek("q1999") == []
    with Resp(leveret._port("resp")) as redis:
        redis.socket.setblocking(True)
        redis.socket.sendall(command("RPUSH", "k", 1) * 20_000)
        redis.socket.shutdown(1)
        assert redis.socket.makefile("rb").readlines()[-1] == b":20000\r\n"
    assert connect_redis(leveret).llen("k") == 20_000
