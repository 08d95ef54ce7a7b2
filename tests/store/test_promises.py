"""SIGKILL spares the page cache, so these hold up the commit itself, and watch what is said."""

import asyncio
import sqlite3

import aio_pika
import pytest

from leveret.store.committer import Committer
from leveret.store.sqlite import SqliteTables
from tests.helpers import Gate


async def confirm(connection):
    channel = await connection.channel()
    return lambda: channel.default_exchange.publish(aio_pika.Message(b"", delivery_mode=2), "q")


async def commit(connection):
    channel = await connection.channel(publisher_confirms=False)
    transaction = channel.transaction()
    await transaction.select()

    async def publish_and_commit():
        await channel.default_exchange.publish(aio_pika.Message(b"", delivery_mode=2), "q")
        await transaction.commit()

    return publish_and_commit


async def declare(connection):
    channel = await connection.channel()
    return lambda: channel.declare_queue("another", durable=True)


async def is_answered_before_the_commit_returns(broker, gate, prepare):
    async with (
        await aio_pika.connect(broker.url) as client,
        await aio_pika.connect(broker.url) as witness,
    ):
        bystander = await witness.channel()
        await bystander.declare_queue("q", durable=True)
        request = await prepare(client)
        gate.open.clear()
        gate.reached.clear()
        try:
            answer = asyncio.ensure_future(request())
            assert await asyncio.to_thread(gate.reached.wait, 30)
            for _ in range(20):  # Anything that the broker had sent has long arrived by then.
                await bystander.set_qos(prefetch_count=1)
            early = answer.done()
        finally:
            gate.open.set()
        await answer
        return early


@pytest.mark.parametrize("prepare", [confirm, commit, declare])
async def test_nothing_is_promised_before_its_commit_returns(disk, monkeypatch, prepare):
    assert not await is_answered_before_the_commit_returns(disk, Gate(monkeypatch), prepare)


@pytest.mark.parametrize("prepare", [confirm, commit, declare])
async def test_that_check_fails_when_the_order_is_broken(disk, monkeypatch, prepare):
    patient, running = Committer._store_batch, []

    async def hasty(*arguments):
        running.append(asyncio.create_task(patient(*arguments)))
        return True

    gate = Gate(monkeypatch)
    monkeypatch.setattr(Committer, "_store_batch", hasty)
    assert await is_answered_before_the_commit_returns(disk, gate, prepare)


def test_a_commit_that_returns_has_been_synced(tmp_path):
    database = SqliteTables(tmp_path)
    database.open()
    connection: sqlite3.Connection = database._db
    settings = [
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("journal_mode", "synchronous")
    ]
    database.close()
    assert settings == ["wal", 2]
