"""Acks, receipts and transactions."""

import pytest

from conformance.stomp.client import frame
from leveret.protocols.stomp.transactions import MAX_OPEN
from leveret.store.errors import Full
from leveret.store.tables import Tables
from tests.helpers import TO_DEAD, Api, Gate, bodies, eventually


def fill(client, name, count, **headers):
    for number in range(count):
        client.do("SEND", b"%d" % number, destination=name, **headers)


def held(client, name, count, mode="client-individual", **headers):
    client.do("SUBSCRIBE", destination=name, id=name, ack=mode, **headers)
    return [client.message().headers["ack"] for _ in range(count)]


def is_silent(client):
    client.socket.settimeout(0.1)
    try:
        return not client.read()
    except TimeoutError:
        return True
    finally:
        client.socket.settimeout(20)


def test_ack_covers_earlier_messages_only_in_client_mode_and_of_its_subscription(client, leveret):
    fill(client, "a", 3)
    fill(client, "b", 3)
    individual, cumulative = held(client, "a", 3), held(client, "b", 3, "client")
    client.do("ACK", id=individual[1])
    client.do("ACK", id=cumulative[1])
    client.do("DISCONNECT")
    assert (bodies(leveret.peek("a")), bodies(leveret.peek("b"))) == ([b"0", b"2"], [b"2"])


def test_prefetch_limits_deliveries_and_nack_requeues_unless_told_not_to(client, channel, leveret):
    channel.queue_declare("dead")
    fill(client, "q", 2, headers=TO_DEAD)
    [first] = held(client, "q", 1, prefetch_count=1)
    assert client.sync() == []
    client.do("NACK", id=first)
    again = client.message()
    assert (again.body, again.headers["redelivered"]) == (b"0", "true")
    client.do("NACK", id=again.headers["ack"], requeue="false")
    assert (client.message().body, bodies(leveret.peek("dead"))) == (b"1", [b"0"])


def test_ack_from_an_earlier_connection_settles_nothing(client, dial, leveret):
    fill(client, "q", 1)
    [stale] = held(client, "q", 1)
    client.do("DISCONNECT")
    held(later := dial(leveret), "q", 1)
    later.send("ACK", id=stale)
    assert later.error() == ("precondition_failed", "PRECONDITION_FAILED - unknown delivery tag 1")
    assert bodies(leveret.peek("q")) == [b"0"]


def test_consumer_timeout_closes_the_connection(client, leveret):
    fill(client, "q", 1)
    held(client, "q", 1)
    leveret.advance(1801)
    assert "timed out" in client.error()[1]
    assert (client.rest(), bodies(leveret.peek("q"))) == ([], [b"0"])


def test_redelivery_by_a_test_forgives_the_old_ack(client, leveret):
    fill(client, "q", 1)
    [old] = held(client, "q", 1, "client")
    assert leveret.redeliver() == 1
    client.do("ACK", id=old)
    client.do("ACK", id=client.message().headers["ack"])
    leveret.wait_until_idle()


@pytest.mark.parametrize("last", ["SEND", "ACK", "COMMIT", "DISCONNECT"])
def test_receipt_waits_for_the_commit_and_keeps_its_place(dial, disk, monkeypatch, last):
    client, gate = dial(disk), Gate(monkeypatch)
    fill(client, "q", 1, persistent="true")
    fill(client, "other", 1)
    [ack] = held(client, "q", 1)
    stored = {"destination": "other", "persistent": "true"}
    gate.open.clear()
    client.socket.sendall(
        {
            "SEND": frame("SEND", receipt=1, **stored),
            "ACK": frame("ACK", id=ack, receipt=1),
            "COMMIT": frame("BEGIN", transaction="t")
            + frame("SEND", transaction="t", **stored)
            + frame("COMMIT", transaction="t", receipt=1),
            "DISCONNECT": frame("SEND", **stored) + frame("DISCONNECT", receipt=1),
        }[last]
        + frame("SEND", destination="/topic/transient", receipt=2)
    )
    assert is_silent(client)
    gate.open.set()
    client.send("DISCONNECT")
    receipts = [each.headers["receipt-id"] for each in client.rest()]
    assert receipts == (["1"] if last == "DISCONNECT" else ["1", "2"])


def test_last_receipt_waits_for_a_message_that_a_full_disk_leaves_behind(dial, disk, monkeypatch):
    def refuse_messages(tables, scope, batch):
        if batch.chunks:
            raise Full("simulated")
        commit(tables, scope, batch)

    client, commit = dial(disk), Tables.commit
    fill(client, "q", 1)
    with monkeypatch.context() as full:
        full.setattr(Tables, "commit", refuse_messages)
        sent = frame("SEND", destination="q", persistent="true") + frame("SEND", destination="new")
        client.socket.sendall(sent + frame("DISCONNECT", receipt=1))
        assert is_silent(client)
    assert client.read().command == "RECEIPT"


@pytest.mark.parametrize("cause", ["which is full", "by a test"])
def test_refused_message_gets_an_error_and_no_later_receipt(client, channel, leveret, cause):
    channel.queue_declare("q", arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    fill(client, "/amq/queue/q", 1)
    leveret.nack_next(cause == "by a test")
    sent = frame("SEND", destination="/amq/queue/q", receipt=1)
    client.socket.sendall(sent + frame("DISCONNECT", receipt=2))
    [error] = client.rest()
    assert (error.command, error.headers["receipt-id"]) == ("ERROR", "1")
    assert cause in error.body.decode()


def test_alarm_holds_a_sender_but_not_a_consumer(client, dial, leveret, api):
    fill(client, "q", 1)
    leveret.block()
    client.send("SEND", b"late", destination="q", receipt="late")
    eventually(lambda: [each["state"] for each in api.get("connections")] == ["blocked"])
    consumer = dial(leveret)
    consumer.do("ACK", id=held(consumer, "q", 1)[0])
    assert consumer.sync() == []
    leveret.unblock()
    assert (client.read().command, consumer.message().body) == ("RECEIPT", b"late")


def test_transactions_interleave_and_are_routed_at_their_commit(client, leveret):
    fill(client, "q", 2)
    acks = held(client, "q", 2)
    for name, ack in zip("ab", acks, strict=True):
        client.do("BEGIN", transaction=name)
        client.send("SEND", name.encode(), destination="/topic/t", transaction=name, receipt=name)
        client.do("ACK", id=ack, transaction=name)
    client.do("SUBSCRIBE", destination="/topic/t", id=2)
    client.do("ABORT", transaction="a")
    client.send("COMMIT", transaction="b")
    assert client.expect("RECEIPT").headers == {"receipt-id": "b"}
    assert bodies(client.sync()) == [b"b"]
    client.do("DISCONNECT")
    assert bodies(leveret.peek("q")) == [b"0"]


@pytest.mark.parametrize("flawed", ["/amq/queue/full", "/exchange/missing"])
def test_transaction_that_fails_in_part_does_nothing(client, channel, leveret, flawed):
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    fill(client, "q", 1)
    client.do("BEGIN", transaction="t")
    client.do("ACK", id=held(client, "q", 1)[0], transaction="t")
    for destination in ("/queue/out", flawed):
        client.send("SEND", destination=destination, transaction="t")
    client.send("COMMIT", transaction="t", receipt=1)
    assert [each.command for each in client.rest()] == ["ERROR"]
    assert (bodies(leveret.peek("q")), leveret.peek("out")) == ([b"0"], [])


@pytest.mark.parametrize("in_transaction", [False, True])
def test_rejected_message_that_was_paged_out_is_dead_lettered_whole(dial, paging, in_transaction):
    client = dial(paging)
    fill(client, "dead", 1)
    fill(client, "q", 3, persistent="true", headers=TO_DEAD)
    acks = held(client, "q", 3, "client")
    paging.advance(1)
    client.do("BEGIN", transaction="t")
    client.do(
        "NACK", b"", {"transaction": "t"} if in_transaction else {}, id=acks[2], requeue=False
    )
    client.do("COMMIT", transaction="t")
    assert bodies(paging.peek("dead")) == [b"0", b"0", b"1", b"2"]


def test_client_that_is_closed_while_its_messages_are_read_back_leaves_them_readable(
    dial, paging, monkeypatch
):
    client, api, gate = dial(paging), Api(paging), Gate(monkeypatch, "read")
    fill(client, "q", 3, persistent="true")
    acks = held(client, "q", 3)
    paging.advance(1)
    client.do("BEGIN", transaction="t")
    gate.open.clear(), gate.reached.clear()
    client.do("NACK", id=acks[0], requeue=False, transaction="t")
    assert gate.reached.wait(30)
    api.call("DELETE", "connections/username/guest")
    gate.open.set()
    assert len(held(dial(paging), "q", 3)) == 3


def test_open_transactions_are_limited(client):
    client.socket.sendall(b"".join(frame("BEGIN", transaction=n) for n in range(MAX_OPEN + 1)))
    assert "limit of 1000 open transactions" in client.error()[1]
