import time

import pika
import pytest

from conformance.process import BrokerProcess
from tests.helpers import connect, count

MESSAGES = 300


@pytest.fixture
def broker(tmp_path):
    """The timeout runs on real time, so it is made short."""
    (tmp_path / "rabbitmq.conf").write_text("tcp_listen_options.send_timeout = 600")
    with BrokerProcess("--in-memory", "--config", tmp_path / "rabbitmq.conf") as started:
        channel = connect(started).channel()
        channel.queue_declare("q")
        for _ in range(MESSAGES):
            channel.basic_publish("", "q", bytes(100_000))
        assert count(channel, "q") == MESSAGES
        yield started


def test_client_that_reads_nothing_is_dropped_and_its_messages_return(broker):
    deaf = connect(broker, heartbeat=0).channel()
    deaf.basic_consume("q", lambda *_: None)
    redelivered = (each.redelivered for each, _, _ in connect(broker).channel().consume("q"))
    assert any(redelivered)
    with pytest.raises(pika.exceptions.StreamLostError):
        deaf.start_consuming()


def test_client_that_has_caught_up_stays(broker):
    channel = connect(broker).channel()
    for delivery, _, _ in channel.consume("q"):
        if delivery.delivery_tag == MESSAGES:
            break
    time.sleep(0.8)
    assert count(channel, "q") == 0
