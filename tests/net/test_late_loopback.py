"""Simulates macOS, where a thread of the kernel delivers on loopback: in order, but later."""

import queue
import socket
import threading
import time

import pika
import pytest

from tests.helpers import bodies, connect

LATE_SECONDS = 0.03


@pytest.fixture
def channel(leveret, monkeypatch):
    def send_late(source, data):
        on_the_way.put((time.monotonic() + LATE_SECONDS, source.dup(), bytes(data)))
        return len(data)

    def deliver():
        for due, copy, data in iter(on_the_way.get, None):
            time.sleep(max(0, due - time.monotonic()))
            with copy:
                copy.sendall(data)

    channel, on_the_way = connect(leveret).channel(), queue.SimpleQueue()
    channel.queue_declare("q")
    kernel = threading.Thread(target=deliver)
    kernel.start()
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "send", send_late)
        yield channel
    on_the_way.put(None)
    kernel.join()


def test_call_sees_what_was_sent_before_it(leveret, channel):
    channel.basic_publish("", "q", b"sent")
    assert bodies(leveret.peek("q")) == [b"sent"]


def test_advance_comes_after_what_was_sent_before_it(leveret, channel):
    channel.basic_publish("", "q", b"", pika.BasicProperties(expiration="60000"))
    leveret.advance(60)
    assert (len(leveret.published), leveret.peek("q")) == (1, [])
