"""A broker that is short of memory stops reading from publishers."""

import pika
import pytest


def test_a_blocked_publisher_gives_up_and_does_not_hang(leveret):
    parameters = pika.URLParameters(f"{leveret.url}?blocked_connection_timeout=0.05")
    channel = pika.BlockingConnection(parameters).channel()
    channel.queue_declare("jobs", durable=True)
    channel.confirm_delivery()

    leveret.block()

    with pytest.raises(pika.exceptions.ConnectionBlockedTimeout):
        channel.basic_publish("", "jobs", b"resize")
    assert leveret.peek("jobs") == []


def test_what_was_held_up_arrives_once_the_broker_recovers(leveret):
    with pika.BlockingConnection(pika.URLParameters(leveret.url)) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)

        leveret.block()
        channel.basic_publish("", "jobs", b"resize")
        assert leveret.peek("jobs") == []

        leveret.unblock()
        assert [job.body for job in leveret.wait_for("jobs")] == [b"resize"]
