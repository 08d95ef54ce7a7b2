"""Peeking at, moving, deleting and exporting the messages that an operator chooses."""

import json
import random
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pika
import pytest

from conformance.bulk import Amqp, declare, message
from tests.helpers import TO_DEAD, Api, bodies, connect, count, drain, drain_bodies, run_command

QUORUM = {"x-queue-type": "quorum"}


def fill(channel, name, total, size=1, **arguments):
    channel.queue_declare(name, durable=True, arguments=arguments)
    for number in range(total):
        properties = pika.BasicProperties(
            message_id=f"m{number}", delivery_mode=1 + number % 2, headers={"tenant": number % 10}
        )
        channel.basic_publish("", name, (b"<%d>" % number).ljust(size), properties)
    count(channel, name)


def numbers(found):
    return [int(body.strip(b"<> ")) for body in found]


def ids(api, query):
    return [row["id"] for row in api.get(f"queues/%2F/q/peek?{query}")]


def test_peek_pages_through_a_backlog_and_searches_it(disk):
    api = Api(disk)
    fill(connect(disk).channel(), "q", 4000, 1000)
    assert ids(api, "offset=400&count=2") == ["m400", "m401"]
    assert ids(api, "offset=3999") == ids(api, "id=m3999") == ids(api, "text=<3999>") == ["m3999"]
    assert ids(api, "header.tenant=7&offset=398") == ["m3987", "m3997"]
    assert ids(api, "routing_key=") == ids(api, "header.tenant=7&text=<8>") == []
    [row] = api.get("queues/%2F/q/peek?id=m3001")
    assert (row["position"], len(row["payload"]), row["truncated"]) == (3001, 1000, False)
    disk.advance(5)
    disk.restart()
    assert api.get("queues/%2F/q/peek?id=m3001")[0]["arrived"] == row["arrived"] is not None


def test_peek_shows_the_death_and_the_holder(leveret, api, channel, monkeypatch):
    monkeypatch.setattr("leveret.cli.listing.is_for_a_person", lambda: True)
    channel.queue_declare("dead")
    fill(channel, "q", 3, **TO_DEAD, **{"x-max-length": 2})
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag, requeue=False)
    worker = connect(leveret, client_properties={"connection_name": "worker"}).channel()
    next(worker.consume("q"))
    [row] = api.get("queues/%2F/dead/peek?reason=rejected&routing_key=q")
    assert (row["id"], row["death"]) == ("m1", {"reason": "rejected", "queue": "q", "count": 1})
    [held] = api.get("queues/%2F/q/peek?state=unacked")
    assert (held["id"], held["holder"]["connection_name"]) == ("m2", "worker")
    assert "maxlen in q" in run_command(leveret, "peek", "dead").stdout


def test_peek_cuts_no_character_and_can_give_the_whole_body(leveret, api, channel):
    channel.queue_declare("q")
    channel.basic_publish("", "q", ("é" * 500 + "\nend").encode())
    [row] = api.get("queues/%2F/q/peek?truncate=5")
    assert (row["payload"], row["payload_encoding"], row["truncated"]) == ("éé", "string", True)
    assert "é" * 500 + "\nend" in run_command(leveret, "peek", "q", "--whole").stdout


@pytest.mark.parametrize(
    ("method", "path", "body", "words"),
    [
        ("GET", "peek?ofset=4", None, "'ofset' is none of"),
        ("GET", "peek?id=", None, "'id' is empty"),
        ("GET", "peek?reason=bored", None, "'reason' must be one of"),
        ("GET", "peek?cursor=old", None, "no such cursor"),
        ("POST", "move", {"destination": "q2", "dryrun": True}, "'dryrun' is none of"),
        ("POST", "move?dry_run=true", {"destination": "q2"}, "belongs in the body"),
        ("GET", "peek?id=a&id=b", None, "more than once"),
        ("POST", "move", {"destination": "q2", "id": None}, "'id' is null"),
        ("POST", "delete", {}, "or else purge"),
        ("POST", "delete", {"text": ""}, "'text' is empty"),
    ],
)
def test_what_is_not_understood_is_refused(api, channel, method, path, body, words):
    fill(channel, "q", 1)
    fill(channel, "q2", 0)
    assert words in api.refusal(method, f"queues/%2F/q/{path}", body)
    assert count(channel, "q") == 1


@pytest.mark.parametrize("kind", [{}, QUORUM], ids=["classic", "quorum"])
@pytest.mark.parametrize("fixture", ["disk", "paging"])
def test_chosen_ones_leave_from_anywhere_and_the_rest_keep_their_order(request, fixture, kind):
    broker = request.getfixturevalue(fixture)
    api, connection = Api(broker), connect(broker)
    channel, holder = connection.channel(), connection.channel()
    fill(channel, "q", 3000, 1000, **kind)
    fill(channel, "to", 0)
    for _ in range(300):
        holder.basic_get("q")
    broker.advance(1)
    holder.close()
    channel.basic_get("q")

    trial = api.post("queues/%2F/q/move", destination="to", headers={"tenant": 3}, dry_run=True)
    answer = api.post("queues/%2F/q/move", destination="to", headers={"tenant": "3"})
    assert trial == answer | {"dry_run": True}
    assert [answer[key] for key in ("moved", "left", "unacked", "stopped")] == [300, 2699, 1, "end"]
    answer = api.post("queues/%2F/q/delete", headers={"tenant": 5}, count=200)
    assert (answer["deleted"], answer["stopped"]) == (200, "count")

    rest = [n for n in range(1, 3000) if n % 10 != 3 and not (n % 10 == 5 and n < 2000)]
    assert numbers(bodies(broker.peek("q"))) == rest
    broker.restart()
    channel = connect(broker).channel()
    assert numbers(drain_bodies(channel, "to")) == list(range(3, 3000, 10))
    assert numbers(drain_bodies(channel, "q")) == (
        [0, *rest] if kind else [n for n in rest if n % 2]
    )


def test_move_into_a_full_queue_counts_all_that_it_leaves(leveret, channel):
    with Amqp(leveret.port) as publisher:
        publisher.do(declare("q"), message("q") * 25_000)
    fill(channel, "to", 0, **{"x-max-length": 10})
    assert run_command(leveret, "move", "q", "to").stdout.splitlines() == [
        "moved 10 messages, and left 24990 ready and 0 unacked",
        "skipped 24990: queue 'to' is full",
        "stopped, since a queue is full",
    ]


def test_log_says_who_moved_or_deleted(api, channel, caplog):
    fill(channel, "q", 3)
    fill(channel, "to", 0)
    with caplog.at_level("INFO", "leveret"):
        api.post("queues/%2F/q/delete", id="m1", dry_run=True)
        api.post("queues/%2F/q/delete", id="m1")
        api.post("queues/%2F/q/move", destination="to")
    assert caplog.messages == [
        "user 'guest' on the HTTP API deleted 1 message from queue 'q' in vhost '/'",
        "user 'guest' on the HTTP API moved 2 messages from queue 'q' to queue 'to' in vhost '/'",
    ]


def test_short_queue_with_a_quick_consumer_takes_them_all(leveret, api, channel):
    fill(channel, "q", 500)
    fill(channel, "to", 0, **{"x-max-length": 10})
    channel.basic_consume("to", lambda *_: None)
    assert api.post("queues/%2F/q/move", destination="to")["moved"] == 500


def test_paused_move_goes_on_for_its_user_alone_and_skips_what_was_consumed(disk):
    api, channel, luck = Api(disk), connect(disk).channel(), random.Random(1)
    fill(channel, "q", 3000, 1000)
    fill(channel, "to", 0)
    api.add_user("ann", "management")
    path, consumed = "queues/%2F/q/move", []
    answer = api.post(path, destination="to", text="0>", seconds=0)
    assert "no such cursor" in Api(disk, "ann", "ann").refusal(
        "POST", path, {"cursor": answer["cursor"]}
    )
    while answer["stopped"] == "paused":
        consumed += [channel.basic_get("q", auto_ack=True)[2] for _ in range(luck.randrange(300))]
        cursor, answer = answer["cursor"], api.post(path, cursor=answer["cursor"], seconds=0)
        assert "no such cursor" in api.refusal("POST", path, {"cursor": cursor})
    moved = drain_bodies(channel, "to")
    assert len(moved) == answer["moved"] > 0
    assert sorted(numbers(consumed + moved + drain_bodies(channel, "q"))) == list(range(3000))


def test_move_says_so_if_its_source_goes(leveret, api, channel):
    fill(channel, "q", 1000)
    fill(channel, "to", 0)
    cursor = api.post("queues/%2F/q/move", destination="to", seconds=0)["cursor"]
    channel.queue_delete("q")
    fill(channel, "q", 5)
    answer = api.post("queues/%2F/q/move", cursor=cursor)
    assert (answer["moved"], answer["stopped"], count(channel, "q")) == (200, "gone", 5)


def test_export_is_published_again_unchanged(leveret, channel, tmp_path):
    def contents():
        return [(d.exchange, d.routing_key, vars(p), body) for d, p, body in drain(channel, "q")]

    headers = {"raw": b"\xff", "when": datetime(2030, 1, 1, tzinfo=UTC), "sum": Decimal("1.10")}
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.topic", "#")
    channel.basic_publish("amq.topic", "a", b"\xff\x00", pika.BasicProperties(headers=headers))
    channel.basic_publish(
        "amq.topic", "é", "line\r\n\u2028".encode(), pika.BasicProperties(priority=3)
    )
    file = tmp_path / "saved.jsonl"
    assert run_command(leveret, "export", "q", "-o", file).stderr == "exported 2 messages\n"
    original = contents()
    assert run_command(leveret, "republish", file).stdout == "published 2 messages\n"
    assert contents() == original

    channel.queue_unbind("q", "amq.topic", "#")
    assert (
        "message 1: exchange 'amq.topic' has no" in run_command(leveret, "republish", file).stderr
    )
    file.write_text("\ufeff" + file.read_text().replace("\n", "\r\n\r\n"), "utf-8", newline="")
    run_command(leveret, "republish", file, "--queue", "q")
    assert contents() == original

    row = json.loads(file.read_text("utf-8-sig").splitlines()[2])
    row["properties"]["priority"] = 9
    run_command(leveret, "republish", "-", "-q", "q", input=json.dumps([row], indent=2))
    assert contents()[0][2]["priority"] == 9


def test_republish_says_where_to_go_on(leveret, channel):
    fill(channel, "q", 5)
    fill(channel, "to", 0, **{"x-max-length": 3})
    lines = run_command(leveret, "export", "q").stdout
    stopped = run_command(leveret, "republish", "-", "-q", "to", input=lines)
    assert stopped.returncode == 1
    assert stopped.stderr.endswith("is full. Published 3 messages. Go on with --offset 3.\n")
    first = drain_bodies(channel, "to")
    run_command(leveret, "republish", "-", "-q", "to", "--offset", "3", input=lines)
    assert numbers(first + drain_bodies(channel, "to")) == list(range(5))
    assert "line 5 is not JSON" in run_command(leveret, "republish", "-", input=lines[:-20]).stderr
    assert count(channel, "q") == 5


@pytest.mark.parametrize("flags", ["--id m0 --id m1", "-H tenant=0 -H tenant=1"])
def test_command_refuses_a_repeated_selector(leveret, channel, flags):
    fill(channel, "q", 2)
    assert "only once" in run_command(leveret, "delete", "q", *flags.split()).stderr
    assert count(channel, "q") == 2


def test_republish_into_several_queues_is_all_or_nothing(leveret, api, channel):
    fill(channel, "open", 0)
    fill(channel, "full", 0, **{"x-max-length": 1, "x-overflow": "reject-publish"})
    for name in ("open", "full"):
        channel.queue_bind(name, "amq.fanout")
    leveret.publish("amq.fanout", "", b"")
    answer = api.post("republish/%2F", messages=api.post("queues/%2F/open/export")["messages"])
    assert (answer["published"], count(channel, "open")) == (0, 1)
    assert "is full" in answer["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_export_to_a_full_disk_fails(leveret, channel):
    fill(channel, "q", 1)
    done = run_command(leveret, "export", "q", "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (
        1,
        "leveret: the export is not whole: No space left on device\n",
    )


def test_rights_are_needed(leveret, api, channel):
    fill(channel, "q", 1)
    fill(channel, "secret", 1)
    api.add_user("ann", "management", ("", "", "^q$"))
    ann = Api(leveret, "ann", "ann")
    for action in ("export", "delete", "replay"):
        assert "read access" in ann.refusal("POST", f"queues/%2F/secret/{action}", {"count": 1})
    assert "write access" in ann.refusal("POST", "queues/%2F/q/move", {"destination": "secret"})
    rows = ann.post("queues/%2F/q/export")["messages"]
    assert "write access" in ann.post("republish/%2F", messages=rows, queue="secret")["error"]
