"""What recordings cannot show of streams: restarts, the clock, paging and notifications."""

import math

import pytest
import redis

from leveret.store.errors import Damaged
from leveret.store.tables import Tables
from tests.helpers import Gate, connect_redis


class Client:
    """It gives replies as they come, which redis-py does not."""

    def __init__(self, broker, db=0):
        self._client = connect_redis(broker, db=db, protocol=2, decode_responses=True)
        self.connection = self._client.connection_pool.get_connection()

    def send(self, command):
        self.connection.send_command(*command.split())

    def read(self):
        return self.connection.read_response()

    def __call__(self, *commands):
        for command in commands:
            self.send(command)
            reply = self.read()
        return reply

    def info(self, name):
        words = self(f"XINFO STREAM {name} FULL COUNT 0")
        pairs = zip(words[::2], words[1::2], strict=True)
        return {field: value for field, value in pairs if not field.startswith("radix")}


def ids_in(reply):
    return [entry[0] for entry in reply[0][1]]


def fill(call, count=5, value="v"):
    adds = [f"XADD s {number}-0 f {value}" for number in range(1, count + 1)]
    call("MULTI", *adds, "XGROUP CREATE s g 0", "XREADGROUP GROUP g ann STREAMS s >", "EXEC")


@pytest.mark.parametrize(
    ("command", "db", "name"),
    [
        ("PING", 0, "s"), ("RENAME s t", 0, "t"), ("MOVE s 2", 2, "s"), ("SWAPDB 0 3", 3, "s"),
        ("COPY s t DB 4", 4, "t"),
    ],
)  # fmt: skip
def test_whole_stream_survives_a_restart_wherever_it_went(paging, command, db, name):
    call = Client(paging)
    fill(call, value="x" * 20_000)
    call("XNACK s g FAIL IDS 2 4-0 2-0", "XACKDEL s g IDS 1 1-0", "XCFGSET s IDMP-MAXSIZE 7")
    original = call("XADD s IDMP p a * f v", "XADD s IDMP p a * f v")
    before = call.info("s")
    paging.restart()
    Client(paging)(command, "DEL s" if db or name != "s" else "PING")
    paging.restart()
    call = Client(paging, db)
    assert call.info(name) == before
    assert call(f"XADD {name} IDMP p a * f v") == original
    call(f"XNACK {name} g FAIL IDS 1 3-0")
    claimed = call(f"XREADGROUP GROUP g bob CLAIM 60000 STREAMS {name} >")
    assert ids_in(claimed) == ["4-0", "2-0", "3-0", original]


@pytest.mark.parametrize("count", [3, 1100])
@pytest.mark.parametrize("removal", ["DEL s", "XGROUP DESTROY s g"])
def test_released_entries_and_idempotent_ids_go_with_their_owner(disk, count, removal):
    call, numbers = Client(disk), range(1, count + 1)
    fill(call, count)
    call("MULTI", *[f"XADD s IDMP p{number} a * f v" for number in numbers], "EXEC")
    assert call(f"XNACK s g FAIL IDS {count} {' '.join(map(str, numbers))}") == count
    call(removal)
    disk.restart()
    call = Client(disk)
    call("XGROUP CREATE s g 0 MKSTREAM")
    assert call("XPENDING s g")[0] == 0
    assert call.info("s")["iids-tracked"] == (0 if removal == "DEL s" else count)


def test_idempotent_ids_expire_on_the_clock_even_after_a_restart(either):
    call = Client(either)
    call("XADD s * f v", "XCFGSET s IDMP-DURATION 1000 IDMP-MAXSIZE 2", "EXPIRE s 5000")
    first = call("XADD s IDMP p displaced * f v", "XADD s IDMP p a * f v")
    either.advance(600)
    second = call("XADD s IDMP p b * f v")
    either.restart()
    call = Client(either)
    assert (call("XADD s IDMP p a * f v"), call.info("s")["iids-tracked"]) == (first, 2)
    either.advance(600)
    assert call("XADD s IDMP p b * f v") == second
    assert call("XADD s IDMP p a * f v") > second
    either.advance(1000)
    assert (call.info("s")["pids-tracked"], call("XLEN s")) == (0, 5)
    either.advance(3000)
    assert call("DBSIZE") == 0


def test_stream_that_tracks_all_it_may_refuses_only_what_would_add_to_that(leveret, monkeypatch):
    monkeypatch.setattr("leveret.protocols.resp.commands.idempotency.MAX_RECEIPTS", 2)
    call = Client(leveret)
    call("XADD s * f v", "XCFGSET s IDMP-MAXSIZE 1", "XADD s IDMP p a * f v")
    original = call("XADD s IDMP q a * f v")
    with pytest.raises(redis.ResponseError, match="at most 2 idempotent IDs"):
        call("XADD s IDMP r a * f v")
    assert call("XADD s IDMP q a * f v") == original
    assert call("XADD s IDMP q b * f v", "XLEN s") == 4


def blocked_claimer(broker):
    claimer = Client(broker)
    claimer.send("XREADGROUP GROUP g bob BLOCK 0 CLAIM 600000 COUNT 1 STREAMS s >")
    while Client(broker)("INFO clients").count("blocked_clients:0"):
        pass
    return claimer


def test_blocked_reader_wakes_when_an_entry_has_been_idle_long_enough(leveret):
    call = Client(leveret)
    fill(call, 1)
    leveret.advance(300)
    call("XADD s 2-0 f v", "XREADGROUP GROUP g ann STREAMS s >")
    claimer = blocked_claimer(leveret)
    call("XACK s g 1-0")
    leveret.advance(500)
    assert call("XPENDING s g")[3] == [["ann", "1"]]
    leveret.advance(100)
    [[_, [[entry_id, _, idle, deliveries]]]] = claimer.read()
    assert (entry_id, idle // 60_000, deliveries) == ("2-0", 10, 1)


@pytest.mark.parametrize("command", ["XNACK s g FAIL IDS 1 3-0", "XCLAIM s g ann 0 3-0 TIME 1"])
def test_blocked_reader_wakes_for_an_entry_that_is_made_claimable(leveret, command):
    call = Client(leveret)
    fill(call)
    claimer = blocked_claimer(leveret)
    call(command)
    assert ids_in(claimer.read()) == ["3-0"]


def test_claiming_read_does_not_block_in_a_script_or_a_transaction(leveret):
    call, read = Client(leveret), "XREADGROUP GROUP g bob BLOCK 0 CLAIM 600000 STREAMS s >"
    fill(call)
    assert call("MULTI", read, "EXEC") == [None]
    assert call(f"EVAL return(redis.call(unpack(ARGV))) 0 {read}") is None


@pytest.mark.parametrize(
    "command",
    [
        "XACKDEL s g IDS 1 9-0", "XDELEX s DELREF IDS 1 9-0", "XNACK s g FAIL IDS 1 9-0",
        "XREADGROUP GROUP g ann CLAIM 0 STREAMS s >", "XCFGSET s IDMP-MAXSIZE 5",
        "XIDMPRECORD s p a 9-0", "XADD s IDMP p a * f v",
    ],
)  # fmt: skip
def test_change_is_not_answered_before_its_commit_returns(disk, monkeypatch, command):
    gate, call, witness = Gate(monkeypatch), Client(disk), Client(disk)
    fill(call, 9)
    gate.open.clear()
    gate.reached.clear()
    call.send(command)
    assert gate.reached.wait(30)
    witness(*["PING"] * 20)
    early = call.connection.can_read()
    gate.open.set()
    assert not early
    assert call.read()


@pytest.mark.parametrize(
    "command",
    [
        "XDELEX s DELREF IDS 3 1-0 20-0 39-0", "XACKDEL s g IDS 3 2-0 20-0 39-0",
        "XTRIM s MAXLEN 5 DELREF", "XADD s IDMP p a MINID 35 ACKED * f v",
        "XNACK s g FAIL IDS 3 2-0 1-0 30-0 FORCE", "XIDMPRECORD s p a 20-0", "COPY s t REPLACE",
        "XREADGROUP GROUP g bob CLAIM 0 STREAMS s >",
    ],
)  # fmt: skip
def test_command_that_cannot_read_the_disk_changes_nothing(paging, monkeypatch, command):
    def read(*arguments):
        nonlocal reads_left
        reads_left -= 1
        if reads_left < 0:
            raise Damaged("for a test")
        return healthy(*arguments)

    call, healthy, reads_left = Client(paging), Tables.read, math.inf
    fill(call, 40, "x" * 10_000)
    call("XACK s g 1-0 30-0", "XDEL s 3-0", "XADD t 1-0 f v")
    before = call.info("s"), call.info("t")
    monkeypatch.setattr(Tables, "read", read)
    for allowed in (0, 1, 2, 4, math.inf):
        paging.restart()
        call, reads_left = Client(paging), allowed
        try:
            call(command)
            break
        except redis.ResponseError as error:
            assert "cannot read from the store" in str(error)  # noqa: PT017
        reads_left = math.inf
        assert (call.info("s"), call.info("t")) == before
    reads_left = math.inf
    assert allowed > 0
    assert (call.info("s"), call.info("t")) != before


def test_notifications_tell_of_what_has_changed(leveret):
    call, listener = Client(leveret), Client(leveret)
    call("CONFIG SET notify-keyspace-events Kt")
    listener("SUBSCRIBE __keyspace@0__:s")
    for command, events in [
        ("XGROUP CREATE s g 0 MKSTREAM", "xgroup-create"),
        ("XADD s MAXLEN 1 1-0 f v", "xadd"),
        ("XADD s MAXLEN 1 2-0 f v", "xadd xtrim"),
        ("XREADGROUP GROUP g ann STREAMS s >", "xgroup-createconsumer"),
        ("XNACK s g FAIL IDS 1 2-0", ""),
        ("XDELEX s ACKED IDS 1 2-0", ""),
        ("XAUTOCLAIM s g bob 0 0", "xgroup-createconsumer"),
        ("XACKDEL s g IDS 2 1-0 2-0", "xdel"),
        ("XADD s IDMP p a * f v", "xadd"),
        ("XADD s IDMP p a * f v", ""),
        ("XTRIM s MAXLEN 0 DELREF", "xtrim"),
        ("XSETID s 5-0", "xsetid"),
        ("XGROUP SETID s g 0", "xgroup-setid"),
        ("XGROUP DELCONSUMER s g ann", "xgroup-delconsumer"),
        ("XGROUP DELCONSUMER s g ann", ""),
        ("XGROUP DESTROY s g", "xgroup-destroy"),
    ]:
        call(command)
        listener.send("PING")
        heard = [message[2] for message in iter(listener.read, ["pong", ""])]
        assert heard == events.split(), command


@pytest.mark.parametrize(("size", "kept"), [(1, 600), (20_000, 556)])
def test_rough_trimming_goes_in_runs(leveret, size, kept):
    client = connect_redis(leveret)
    adding = client.pipeline()
    for number in range(1, 1001):
        adding.xadd("s", {"f": "x" * size}, id=f"{number}-0", maxlen=555, approximate=True)
    adding.execute()
    assert client.xlen("s") == kept
    assert client.xtrim("s", maxlen=0, approximate=True, limit=1) == 0
    client.xdel("s", "650-0")
    assert client.xtrim("s", minid="701-0", approximate=True) == kept - 301
    assert client.xtrim("s", maxlen=20, approximate=True) == 280
    assert client.xtrim("s", maxlen=0, approximate=True) == 20
