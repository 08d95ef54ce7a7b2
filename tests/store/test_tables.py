"""The same tests for both databases."""

import contextlib
import random

import pytest

from leveret.cluster.tables import LeasedTables
from leveret.core.base.errors import StartupError
from leveret.core.base.message import Entry, bare_message
from leveret.core.log import chunk
from leveret.core.log.batch import Batch, Chunk, LogState, Returned, Settled, Share
from leveret.core.vhost import VHOST_KEY
from leveret.store.errors import Damaged
from leveret.store.sqlite import SqliteTables
from leveret.store.statements import BYTES_PER_STATEMENT


@pytest.fixture(params=["sqlite", "postgresql"])
def tables(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    opened = (
        SqliteTables(tmp_path) if is_sqlite else LeasedTables(request.getfixturevalue("store_url"))
    )
    with contextlib.closing(opened):
        opened.open()
        opened.commit("v", Batch({VHOST_KEY: {}}))
        yield opened


def state(log, end, owner="q"):
    return LogState(log, owner, 0, end, end, 0, 0, False)


def test_batch_is_stored_whole_and_storing_it_twice_does_no_harm(tables):
    key = "k" * 20_000
    batch = Batch(
        {key: {"n": 2**100}},
        [state(1, 1), state(1, 9)],
        [Chunk(1, 0, 9, b"\x00\xff")],
        [Settled(1, 0, 2)],
        [Returned(1, 5, 3)],
    )
    for _ in range(2):
        tables.commit("v", batch)
    snapshot = tables.load("v")["v"]
    [log] = snapshot.logs
    assert (snapshot.definitions[key], log.state, log.settled, log.returned) == (
        {"n": 2**100},
        state(1, 9),
        batch.settled,
        batch.returned,
    )
    assert tables.read(1, 0, 1) == batch.chunks


def test_batch_that_fails_halfway_leaves_nothing(tables):
    with pytest.raises(TypeError):
        tables.commit("v", Batch({"new": {}}, [state(1, 1)], [Chunk(1, 0, 1, None)]))
    snapshot = tables.load("v")["v"]
    assert (list(snapshot.definitions), snapshot.logs) == ([VHOST_KEY], [])


def test_reads_are_in_order_and_bounded_and_sweeping_spares_what_is_live(tables):
    luck = random.Random(1)
    chunks = [Chunk(1, start, start + 10, luck.randbytes(100)) for start in range(0, 5000, 10)]
    tables.commit(
        "v", Batch(logs=[state(1, 5000), state(2, 1)], chunks=[*chunks, Chunk(2, 0, 1, b"x")])
    )
    assert tables.read(1, 15, 250) == chunks[1:4]
    tables.commit("v", Batch(settled=[Settled(1, 5, 4995)], dropped=[2]))
    while tables.tidy(True):
        pass
    assert (tables.read(1, 0, 10**6), tables.read(2, 0, 1)) == ([chunks[0], chunks[-1]], [])


def test_shared_body_goes_with_its_last_share(tables):
    chunks = [Chunk(log, 0, 1, b"x", (Share(0, b"id", b"body"),)) for log in (1, 2, 3)]
    tables.commit("v", Batch(logs=[state(log, 1) for log in (1, 2, 3)], chunks=chunks))
    for batch, left in (
        (Batch(settled=[Settled(1, 0, 1)]), 1),
        (Batch(dropped=[2]), 1),
        (Batch(settled=[Settled(3, 0, 1)]), 0),
    ):
        assert tables.read(3, 0, 1) == chunks[2:]
        tables.commit("v", batch)
        while tables.tidy(True):
            pass
        assert tables.rows("SELECT count(*) FROM bodies") == [(left,)]


def test_a_few_messages_that_stay_do_not_keep_their_chunks(tables):
    entries = [Entry(bare_message(b"%04d" % seq * 250), seq, True) for seq in range(1000)]
    tables.commit("v", Batch(logs=[state(1, 1000)], chunks=chunk.pack(1, entries, False)))
    tables.commit("v", Batch(settled=[Settled(1, at + 1, at + 100) for at in range(0, 1000, 100)]))
    while tables.tidy(True):
        pass
    kept = [entry for each in tables.read(1, 0, 10**9) for entry in chunk.unpack(each, False)]
    assert [each.message.body for each in kept] == [each.message.body for each in entries[::100]]


def test_statements_are_bounded_in_bytes(tables, monkeypatch):
    def measured(statement, values=()):
        sizes.append(sum(len(value) for value in values if isinstance(value, bytes)))
        return execute(statement, values)

    sizes, execute, data = [], tables.execute, bytes(7_000_000)
    monkeypatch.setattr(tables, "execute", measured)
    chunks = [Chunk(1, seq, seq + 1, data) for seq in range(5)]
    tables.commit("v", Batch(logs=[state(1, 5)], chunks=chunks))
    assert max(sizes) <= BYTES_PER_STATEMENT < sum(sizes)


def test_log_without_an_owner_does_not_survive(tables):
    tables.commit("v", Batch(logs=[state(1, 1, owner="")], chunks=[Chunk(1, 0, 1, b"x")]))
    assert tables.load("v")["v"].logs == []
    while tables.tidy(True):
        pass
    assert tables.read(1, 0, 1) == []


def test_changed_chunk_fails_its_checksum(tables):
    tables.commit("v", Batch(logs=[state(1, 1)], chunks=[Chunk(1, 0, 1, b"x")]))
    tables.execute("UPDATE chunks SET data = ?", [b"y"])
    with pytest.raises(Damaged):
        tables.read(1, 0, 1)


def test_newer_format_is_refused(tables):
    is_sqlite = isinstance(tables, SqliteTables)
    tables.execute("PRAGMA user_version = 99" if is_sqlite else "UPDATE cluster SET format = 99")
    tables.close()
    with pytest.raises(StartupError, match="format version 99"):
        tables.open()
