"""What the broker itself discards is kept, and can be put back."""

import pika
import pytest
import requests

from tests.helpers import PERSISTENT, TO_DEAD, Api, bodies, connect, run_command

FULL = {"x-max-length": 0, "x-overflow": "reject-publish"}


def kept(api, query=""):
    return [
        (row["queue"], row["reason"], row["payload"]) for row in api.get(f"dropped/%2F?{query}")
    ]


def test_each_kind_of_drop_is_kept_with_its_cause(leveret, api, channel):
    def to(target):
        return TO_DEAD | {"x-dead-letter-routing-key": target, "x-message-ttl": 0}

    queues = {
        "expired": {"x-message-ttl": 0}, "overflowed": {"x-max-length": 0}, "full": FULL,
        "circle": to("circle"), "nowhere": to("absent"), "blocked": to("full"),
        "no-exchange": {"x-dead-letter-exchange": "absent", "x-message-ttl": 0},
        "rejected": {}, "poison": {"x-queue-type": "quorum", "x-delivery-limit": 0},
    }  # fmt: skip
    for name, arguments in queues.items():
        channel.queue_declare(name, durable=True, arguments=arguments)
        channel.basic_publish("", name, name.encode())
    channel.basic_reject(channel.basic_get("rejected")[0].delivery_tag, requeue=False)
    channel.basic_reject(channel.basic_get("poison")[0].delivery_tag)
    leveret.advance(1)

    rows = {row["payload"]: row for row in api.get("dropped/%2F")}
    assert {name: (row["queue"], row["reason"]) for name, row in rows.items()} == {
        name: (name, reason)
        for name, reason in zip(
            queues,
            ["expired", "maxlen", "maxlen", *["expired"] * 4, "rejected", "delivery_limit"],
            strict=True,
        )
    }
    metrics = requests.get(f"{leveret.http_url}/metrics", timeout=60).text
    assert 'leveret_messages_dropped_total{reason="expired"} 5.0' in metrics
    assert "cycle" in rows["circle"]["cause"]
    assert rows["nowhere"]["cause"] == "there is no queue 'absent'"
    assert rows["no-exchange"]["cause"] == "there is no exchange 'absent'"
    assert rows["blocked"]["cause"] == "its target, queue 'full', is full"
    assert kept(api, "reason=delivery_limit") == [("poison", "delivery_limit", "poison")]


def test_what_lives_on_or_was_nacked_is_not_kept(leveret, api, channel):
    channel.queue_declare("dead")
    channel.queue_declare("full", arguments=FULL)
    channel.queue_declare("passes", arguments=FULL | TO_DEAD | {"x-overflow": "reject-publish-dlx"})
    channel.basic_publish("", "passes", b"")
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.NackError):
        channel.basic_publish("", "full", b"")
    assert kept(api) == []


def test_they_go_back_once_in_their_order_and_are_stored(disk):
    api, channel = Api(disk), connect(disk).channel()
    channel.queue_declare("q", durable=True)
    for body in (b"a", b"b", b"c"):
        channel.basic_publish("", "q", body, PERSISTENT)
        channel.basic_reject(channel.basic_get("q")[0].delivery_tag, requeue=False)
    assert "rejected: the queue has no dead-letter exchange" in run_command(disk, "dropped").stdout
    assert run_command(disk, "put-back", "--dry-run").stdout == "would put back 3 messages\n"
    assert api.post("dropped/%2F/put-back", text="b")["put_back"] == 1
    assert run_command(disk, "put-back", "-q", "q").stdout == "put back 2 messages\n"
    assert api.post("dropped/%2F/put-back")["put_back"] == 0
    disk.restart()
    assert bodies(disk.peek("q")) == [b"b", b"a", b"c"]


def test_one_whose_queue_is_full_or_gone_stays_kept(leveret, api, channel):
    for name in ("full", "gone"):
        channel.queue_declare(name, arguments={"x-max-length": 0})
        channel.basic_publish("", name, name.encode())
    channel.queue_delete("gone")
    assert api.post("dropped/%2F/put-back")["skipped_because"] == {
        "queue 'full' is full": 1,
        "queue 'gone', in which it died, no longer exists": 1,
    }
    channel.queue_declare("other")
    api.post("dropped/%2F/put-back", destination="other")
    assert (bodies(leveret.peek("other")), kept(api)) == ([b"full", b"gone"], [])


def test_noisy_queue_uses_up_neither_the_room_nor_the_log(leveret, api, channel, caplog):
    for name in ("quiet", "noisy", "later"):
        channel.queue_declare(name, arguments={"x-max-length": 0})
    channel.basic_publish("", "quiet", b"rare")
    for number in range(3000):
        channel.basic_publish("", "noisy", b"%04d" % number * 2500)
    channel.basic_publish("", "later", bytes(3_000_000))
    channel.basic_publish("", "later", "é".encode() * 3_000_000)
    leveret.advance(61)

    cut, *whole = api.get("dropped/%2F?count=10000&truncate=1")
    assert 12 * 2**20 < sum(row["payload_bytes"] for row in whole) < 16 * 2**20
    assert kept(api, "queue=quiet") == [("quiet", "maxlen", "rare")]
    assert kept(api, "queue=noisy&count=1&truncate=4") == [("noisy", "maxlen", "2999")]
    assert (cut["payload_bytes"], whole[0]["payload_bytes"]) == (6_000_000, 3_000_000)
    answer = api.post("dropped/%2F/put-back", count=1)
    assert answer["skipped_because"] == {"only the start of its body was kept": 1}
    first, summed = [line for line in caplog.messages if "'noisy'" in line]
    assert first.startswith("dropped a message that overflowed in queue 'noisy' in vhost '/'")
    assert "2999 more" in summed


def test_rejected_message_that_memory_had_let_go_of_is_kept_whole(paging):
    channel = connect(paging).channel()
    channel.queue_declare("q", durable=True)
    for number in range(50):
        channel.basic_publish("", "q", b"%d" % number, PERSISTENT)
    tags = [channel.basic_get("q")[0].delivery_tag for _ in range(50)]
    paging.advance(1)
    channel.basic_nack(tags[-1], multiple=True, requeue=False)
    channel.tx_select()
    assert [body for _, _, body in kept(Api(paging))] == [str(n) for n in reversed(range(50))]


def test_rights_are_needed(leveret, api, channel):
    for name in ("mine", "theirs"):
        channel.queue_declare(name, arguments={"x-message-ttl": 1})
        channel.basic_publish("", name, b"x")
    leveret.advance(1)
    api.add_user("ann", "management", ("", "", "^mine$"))
    ann = Api(leveret, "ann", "ann")
    assert kept(ann) == [("mine", "expired", "x")]
    assert [each.get("page/vhosts/%2F")["dropped"] for each in (ann, api)] == [1, 2]
    assert "write access" in ann.refusal("POST", "dropped/%2F/put-back", {})
