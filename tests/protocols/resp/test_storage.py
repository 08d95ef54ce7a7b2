import math
import random
import select
import time

import pytest
import redis

from leveret.store.errors import Damaged
from leveret.store.store import Store
from leveret.store.tables import Tables
from tests.helpers import Api, Gate, connect_redis, send_to_redis


@pytest.mark.parametrize("seed", range(3))
def test_paged_list_agrees_with_a_list_through_random_work(paging, seed):
    luck, client, model = random.Random(seed), connect_redis(paging), []

    def item():
        return b"%d" % luck.randrange(40) * luck.choice([1, 1, 9000])

    for _ in range(150):
        action = luck.choice(
            ["lpush", "rpush", "lpop", "rpop", "lrem", "lset", "linsert", "ltrim", "restart"]
            if model
            else ["rpush"]
        )
        count, index = luck.randint(1, 60), luck.randrange(len(model) or 1)
        if action in ("lpush", "rpush"):
            items = [item() for _ in range(count * 2)]
            getattr(client, action)("q", *items)
            model = items[::-1] + model if action == "lpush" else model + items
        elif action == "lpop":
            assert client.lpop("q", count) == model[:count]
            model = model[count:]
        elif action == "rpop":
            assert client.rpop("q", count) == model[: -count - 1 : -1]
            model = model[:-count]
        elif action == "lrem":
            client.lrem("q", 0, doomed := model[index])
            model = [each for each in model if each != doomed]
        elif action == "lset":
            model[index] = item()
            client.lset("q", index, model[index])
        elif action == "linsert":
            pivot, transaction = model[index], client.pipeline()
            for new in (item() for _ in range(count)):
                transaction.linsert("q", "BEFORE", pivot, new)
                model.insert(model.index(pivot), new)
            transaction.execute()
        elif action == "ltrim":
            client.ltrim("q", count, -count)
            model = model[count : max(0, len(model) - count + 1)]
        else:
            paging.restart()
            client = connect_redis(paging)
        assert client.lrange("q", index, index + 5) == model[index : index + 6]
    assert client.lrange("q", 0, -1) == model


@pytest.mark.parametrize("seed", range(3))
def test_paged_stream_agrees_with_a_dict_through_random_work(paging, seed):
    luck, client, model = random.Random(seed), connect_redis(paging), {}
    for _ in range(80):
        action = luck.choice(["add", "add", "delete", "trim", "restart"] if model else ["add"])
        if action == "add":
            entries = [{b"f": luck.randbytes(luck.choice([5, 5000]))} for _ in range(30)]
            transaction = client.pipeline()
            for fields in entries:
                transaction.xadd("s", fields)
            *ids, newest = transaction.xrevrange("s", count=30).execute()
            model |= zip(ids, entries, strict=True)
            assert newest == list(model.items())[:-31:-1]
        elif action == "delete":
            doomed = list(model)[luck.randrange(len(model)) :][: luck.randint(1, 25)]
            assert client.xdel("s", *doomed) == len(doomed)
            model = {key: fields for key, fields in model.items() if key not in doomed}
        elif action == "trim":
            client.xtrim("s", maxlen=max(0, len(model) - 20), approximate=False)
            model = dict(list(model.items())[20:])
        else:
            paging.restart()
            client = connect_redis(paging)
        assert client.xlen("s") == len(model)
    assert client.xrange("s") == list(model.items())


def test_groups_renames_and_expiry_survive_a_restart_and_follow_the_clock(either):
    client = connect_redis(either, db=3)
    client.xgroup_create("old", "g", mkstream=True)
    entry_id = client.xadd("old", {"f": "v"})
    client.xreadgroup("g", "ann", {"old": ">"})
    client.rename("old", "s")
    client.expire("s", 7200)
    before = client.xinfo_groups("s")
    either.restart()
    client = connect_redis(either, db=3)
    assert client.xinfo_groups("s") == before
    assert client.xautoclaim("s", "g", "bob", 3_600_000, justid=True) == []
    either.advance(3600)
    assert client.xautoclaim("s", "g", "bob", 3_600_000, justid=True) == [entry_id]
    either.advance(3600)
    either.restart()
    assert connect_redis(either, db=3).keys() == []


@pytest.mark.parametrize(
    "command",
    [
        "RPUSH q x",
        "LPOP q",
        "XADD s * f v",
        "RPUSH amqp:q x",
        "PUBLISH key x",
        "SET k v",
        "HSET h f v",
        "SADD t x",
        "ZADD z 1 x",
        "EVAL redis.call('INCR','n')return(1) 0",
    ],
)
def test_write_is_not_answered_before_its_commit_returns(disk, monkeypatch, command):
    Api(disk).post(
        "definitions",
        queues=[{"name": "q"}],
        bindings=[{"source": "amq.redis", "destination": "q", "routing_key": "key"}],
    )
    gate, witness = Gate(monkeypatch), connect_redis(disk)
    witness.rpush("q", "first")
    writer = connect_redis(disk).connection_pool.get_connection()
    gate.open.clear()
    gate.reached.clear()
    writer.send_command(*command.split())
    assert gate.reached.wait(30)
    for _ in range(20):
        witness.ping()
    early = select.select([writer._sock], [], [], 0)[0]
    gate.open.set()
    assert not early
    assert writer.read_response() is not None


def test_alarm_refuses_growth_and_still_serves_pops(leveret):
    client = connect_redis(leveret)
    client.rpush("q", "x")
    leveret.block()
    with pytest.raises(redis.exceptions.OutOfMemoryError, match="blocked by a test"):
        client.rpush("q", "y")
    assert client.lpop("q") == b"x"


@pytest.mark.parametrize(
    "command",
    [
        "LPOP list 300", "RPOP list 300", "LMPOP 1 list LEFT COUNT 300", "LREM list 0 item",
        "LTRIM list 300 600", "LMOVE other list LEFT RIGHT", "LINSERT list BEFORE last x",
        "XTRIM stream MINID 50-0", "XDEL stream 1-0 150-0 290-0",
        "XREADGROUP GROUP g c COUNT 200 STREAMS stream >",
    ],
)  # fmt: skip
def test_command_that_cannot_read_the_disk_changes_nothing(paging, monkeypatch, command):
    def contents():
        lists = [client.lrange(name, 0, -1) for name in ("list", "other")]
        return lists, client.xrange("stream"), client.xinfo_groups("stream")

    def read(*arguments):
        nonlocal reads_left
        reads_left -= 1
        if reads_left < 0:
            raise Damaged("for a test")
        return healthy(*arguments)

    client, healthy, reads_left = connect_redis(paging), Tables.read, math.inf
    client.rpush("list", *["item"] * 1000, "last")
    client.rpush("other", "item")
    with client.pipeline() as adding:
        for number in range(1, 300):
            adding.xadd("stream", {"field": "x" * 10_000}, id=f"{number}-0")
        adding.xgroup_create("stream", "g", id="0").execute()
    before = contents()
    monkeypatch.setattr(Tables, "read", read)
    for allowed in (0, 1, 2, 4, 16, math.inf):
        paging.restart()
        client, reads_left = connect_redis(paging), allowed
        try:
            client.execute_command(*command.split())
            break
        except redis.ResponseError as error:
            assert "cannot read from the store" in str(error)  # noqa: PT017
        reads_left = math.inf
        assert contents() == before
    reads_left = math.inf
    assert allowed > 0
    assert contents() != before


@pytest.fixture
def cold(paging, monkeypatch):
    """The list `cold` is only on disk, and reads wait while this gate is shut."""
    connect_redis(paging).rpush("cold", *[b"%04d" % number * 100 for number in range(500)])
    paging.restart()
    gate = Gate(monkeypatch, "read")
    gate.open.clear()
    yield gate
    gate.open.set()


def send(broker, *commands):
    return send_to_redis(broker, *[each.split() for each in commands])


def test_only_the_client_that_needs_a_page_waits_for_it(paging, cold):
    reader = send(paging, "LINDEX cold 250", "ECHO next")
    assert cold.reached.wait(30)
    assert connect_redis(paging).llen("cold") == 500
    assert not reader.can_read()
    cold.open.set()
    assert [reader.read_response(), reader.read_response()] == [b"0250" * 100, b"next"]


def test_command_gives_up_on_a_store_that_does_not_answer(paging, cold, monkeypatch):
    # The clock cannot be advanced, since that waits for the store.
    monkeypatch.setattr("leveret.protocols.resp.errand.PATIENCE_SECONDS", 0)
    with pytest.raises(redis.ResponseError, match="cannot read from the store: no answer in"):
        connect_redis(paging).lpop("cold")
    cold.open.set()
    assert connect_redis(paging).llen("cold") == 500


@pytest.mark.parametrize("hangs_up", [False, True])
def test_transaction_that_waits_for_a_page_half_way_is_never_seen_half_done(paging, cold, hangs_up):
    writer = send(paging, "MULTI", "RPUSH log first", "LPOP cold", "RPUSH log second", "EXEC")
    assert cold.reached.wait(30)
    reader = send(paging, "LRANGE log 0 -1")
    if hangs_up:
        writer.disconnect()
    assert connect_redis(paging).ping()
    assert not reader.can_read()
    cold.open.set()
    assert reader.read_response() == [b"first", b"second"]
    paging.restart()
    assert connect_redis(paging).llen("cold") == 499


def test_no_key_expires_while_a_transaction_waits(paging, cold):
    writer = send(paging, "MULTI", "RPUSH e x", "PEXPIRE e 20", "LPOP cold", "LLEN e", "EXEC")
    assert cold.reached.wait(30)
    time.sleep(0.05)  # The clock cannot be advanced, since that waits for the store.
    cold.open.set()
    assert [writer.read_response() for _ in range(6)][-1][-1] == 1


def test_blocked_move_keeps_its_turn_when_its_destination_is_cold(paging):
    connect_redis(paging).rpush("doing", "x" * 1000)
    paging.restart()
    client, mover = connect_redis(paging), send(paging, "BLMOVE jobs doing LEFT RIGHT 0")
    paging.advance(0)
    commands = client.pipeline(transaction=False).rpush("jobs", "job").lpop("jobs")
    assert (commands.execute(), mover.read_response()) == ([1, None], b"job")


@pytest.mark.parametrize(
    "command",
    [
        "XREADGROUP GROUP g c STREAMS s0 0",
        "XAUTOCLAIM s0 g heir 0 0 COUNT 200 JUSTID",
        "XCLAIM s0 g heir 0 " + " ".join(f"{number}-0" for number in range(200, 0, -1)),
        "XREAD COUNT 1 STREAMS " + " ".join(f"s{number}" for number in range(100)) + " 0" * 100,
    ],
    ids=lambda command: command.split()[0],
)
def test_command_that_needs_many_pages_asks_for_them_in_few_rounds(paging, monkeypatch, command):
    adding = connect_redis(paging).pipeline()
    for number in range(1, 201):
        adding.xadd("s0", {"f": "x" * 33_000}, id=f"{number}-0").xadd(f"s{number}", {"f": "v"})
    adding.xgroup_create("s0", "g", id="0").xreadgroup("g", "c", {"s0": ">"}).execute()
    paging.restart()
    rounds, read = [], Store.read
    monkeypatch.setattr(Store, "read", lambda *a: rounds.append(a) or read(*a))
    assert send(paging, command).read_response()
    assert 0 < len(rounds) < 15


def test_pops_do_not_write_the_items_beside_them(disk, monkeypatch):
    client, batches, commit = connect_redis(disk), [], Tables.commit
    client.rpush("q", *["small"] * 20, bytes(20_000), bytes(4_000_000))
    monkeypatch.setattr(Tables, "commit", lambda *a: batches.append(a[-1]) or commit(*a))
    for _ in range(20):
        client.lpop("q")
    assert 0 < sum(batch.size() for batch in batches) < 10_000
    disk.restart()
    assert connect_redis(disk).lrange("q", 0, -1) == [bytes(20_000), bytes(4_000_000)]
