"""A quorum queue that is asked to keeps its dead letters until their target has them."""

import pika
import pytest
import requests

from tests.helpers import TO_DEAD, Api, bodies, connect, count

SAFE = TO_DEAD | {
    "x-queue-type": "quorum",
    "x-dead-letter-strategy": "at-least-once",
    "x-overflow": "reject-publish",
    "x-message-ttl": 1000,
}
LETTERS = [b"%04d" % number * 300 for number in range(500)]


def let_letters_die(broker, arguments=SAFE, letters=LETTERS):
    channel = connect(broker).channel()
    channel.queue_declare("jobs", durable=True, arguments=arguments)
    for body in letters:
        channel.basic_publish("", "jobs", body)
    count(channel, "jobs")
    broker.advance(2)
    return channel


def depths(broker):
    shown = Api(broker).get("queues/%2F/jobs")
    return shown["messages"], shown["messages_ready"], shown["messages_dlx"]


def test_letters_wait_for_a_missing_target_through_a_restart(either):
    let_letters_die(either)
    assert depths(either) == (500, 0, 500)
    either.restart()
    assert depths(either) == (500, 0, 500)

    connect(either).channel().queue_declare("dead", durable=True)
    arrived = either.wait_for("dead", 500)
    assert bodies(arrived) == LETTERS
    assert {each.headers["x-death"][0]["count"] for each in arrived} == {1}
    assert depths(either) == (0, 0, 0)


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_letters_go_in_order_as_a_full_target_makes_room(leveret, channel, queue_type):
    limits = {"x-queue-type": queue_type, "x-max-length": 20, "x-overflow": "reject-publish"}
    channel.queue_declare("dead", durable=True, arguments=limits)
    let_letters_die(leveret)
    assert depths(leveret)[0] == 500 - count(channel, "dead") > 400
    deliveries = channel.consume("dead", auto_ack=True, inactivity_timeout=30)
    assert [next(deliveries)[2] for _ in LETTERS] == LETTERS


def test_waiting_letters_count_towards_the_limit_and_a_purge_spares_them(leveret):
    channel = let_letters_die(leveret, SAFE | {"x-max-length": 4}, LETTERS[:5])
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.NackError):
        channel.basic_publish("", "jobs", b"one more")
    assert channel.queue_purge("jobs").method.message_count == 0
    assert depths(leveret) == (5, 0, 5)


def test_without_reject_publish_it_falls_back_as_rabbitmq_does_and_says_so(leveret, caplog):
    let_letters_die(leveret, SAFE | {"x-overflow": "drop-head"})
    assert depths(leveret) == (0, 0, 0)
    assert "dead letters go at most once" in caplog.text


def test_a_policy_can_ask_for_it(leveret, api):
    definition = {key[2:]: value for key, value in SAFE.items() if key != "x-queue-type"}
    api.put("policies/%2F/safe", pattern="^jobs$", definition=definition)
    let_letters_die(leveret, {"x-queue-type": "quorum"})
    assert depths(leveret) == (500, 0, 500)


def test_metrics_count_waiting_letters(leveret):
    let_letters_die(leveret, letters=[b"four"] * 3)
    lines = requests.get(f"{leveret.http_url}/metrics").text.splitlines()
    figures = dict(line.rsplit(" ", 1) for line in lines if line.startswith("rabbitmq_queue_"))
    assert float(figures["rabbitmq_queue_messages"]) == 3
    assert float(figures["rabbitmq_queue_messages_bytes"]) == 12
