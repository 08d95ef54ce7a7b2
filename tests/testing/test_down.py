import asyncio
import socket
from urllib.parse import urlsplit

import aio_pika
import pytest
import requests

from leveret import Broker, StartupError
from tests.helpers import PERSISTENT, Api, bodies, connect, connect_redis, refused


def test_every_port_refuses_and_then_serves_what_was_durable(either):
    channel, client, web = connect(either).channel(), connect_redis(either), requests.Session()
    overview = {"url": f"{either.http_url}/api/overview", "auth": ("guest", "guest"), "timeout": 60}
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"kept", PERSISTENT)
    channel.basic_publish("", "jobs", b"lost")
    client.rpush("list", "item")
    assert web.get(**overview).ok
    urls = either.url, either.http_url, either.redis_url
    with either.down():
        for url in urls:
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", urlsplit(url).port))
        with refused(320, "shutdown"):
            channel.queue_declare("other")
        with pytest.raises(requests.ConnectionError):
            web.get(**overview)
    assert (either.url, either.http_url, either.redis_url) == urls
    assert connect(either).channel().basic_get("jobs")[2] == b"kept"
    assert Api(either).get("queues/%2F/jobs")["messages"] == 1
    assert connect_redis(either).lrange("list", 0, -1) == [b"item"]


def test_broker_comes_back_when_the_block_raises(leveret):
    with pytest.raises(KeyError), leveret.down():
        raise KeyError
    assert connect(leveret).is_open


@pytest.mark.parametrize(
    "call",
    [Broker.reset, Broker.restart, Broker.report, lambda broker: broker.down().__enter__()],
)
def test_calls_meanwhile_say_that_it_is_down(leveret, call):
    with leveret.down(), pytest.raises(RuntimeError, match="the broker is down"):
        call(leveret)
    assert leveret.published == []


def test_broker_can_be_stopped_while_it_is_down(either):
    with either.down():
        either.stop()
    with Broker(port=either.port) as successor:
        assert connect(successor).is_open


async def test_robust_client_and_a_wait_both_outlast_it(leveret):
    url, reconnected = f"{leveret.url}?reconnect_interval=0.01", asyncio.Event()
    async with await aio_pika.connect_robust(url) as connection:
        connection.reconnect_callbacks.add(lambda _: reconnected.set())
        channel = await connection.channel()
        await channel.declare_queue("jobs", durable=True)
        waiting = asyncio.create_task(leveret.wait_for_async("jobs", timeout=60))
        await asyncio.sleep(0)
        async with leveret.down():
            with pytest.raises(ConnectionError):
                await aio_pika.connect(leveret.url)
        await reconnected.wait()
        await channel.default_exchange.publish(aio_pika.Message(b"back"), "jobs")
        assert bodies(await waiting) == [b"back"]


def test_port_that_is_taken_meanwhile_is_named(leveret):
    outage = leveret.down()
    outage.__enter__()
    with (
        socket.create_server(("127.0.0.1", leveret.port)),
        pytest.raises(StartupError, match=f"{leveret.port}: the port is in use"),
    ):
        outage.__exit__()


def test_chosen_port_is_used_unless_it_is_taken(leveret):
    port = leveret.port
    with pytest.raises(StartupError, match=f"{port}: the port is in use"):
        Broker(port=port).start()
    leveret.stop()
    with Broker(port=port) as broker:
        assert (broker.port, connect(broker).is_open) == (port, True)


@pytest.mark.parametrize("port", [-1, 65536, "5672", None])
def test_impossible_port_is_refused(port):
    with pytest.raises(ValueError, match="port must be"):
        Broker(port=port)
