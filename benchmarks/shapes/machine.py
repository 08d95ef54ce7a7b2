"""The limits of the machine and of the database."""

import contextlib
import resource
import socket
import time

from benchmarks.shapes.queues import bind, names
from benchmarks.stage import MB
from conformance.bulk import declare, message
from conformance.cluster.postgres import Postgres

DESCRIPTORS = 100


def descriptor_limit(stage):
    """At the descriptor limit, in memory, with a watermark of 150 MB."""
    stage.start("--in-memory", watermark=150)
    stage.process.rlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    stage.amqp.do(declare("q"))
    with contextlib.ExitStack() as stack:
        for _ in range(2 * DESCRIPTORS):
            stack.enter_context(socket.create_connection(("127.0.0.1", stage.broker.port)))
        time.sleep(1)
        lines = len(stage.broker.lines)
        stage.amqp.socket.settimeout(3)
        with contextlib.suppress(TimeoutError):
            for _ in range(600):
                stage.amqp.socket.sendall(message("q", bytes(MB)))
                time.sleep(0.005)
        yield "Peak memory, MB", stage.peak_memory(), 200
        yield "Lines in the log about it", stage.broker.log.count("descriptor"), 1
        yield "Other lines meanwhile, such as the alarm", len(stage.broker.lines) - lines, 1


def large_fanout_on_postgresql(stage):
    """A 15 MB message to 70 queues on PostgreSQL."""
    queues = names(70)
    with contextlib.closing(Postgres()) as database:
        stage.start("--store", database.url())
        stage.amqp.do(*map(declare, queues), *map(bind, queues))
        stage.repeat(stage.amqp, message("", bytes(15 * MB), "amq.fanout", delivery_mode=2), 1)
        [(size,)] = database.execute("SELECT pg_database_size('postgres')")
        yield "The database, MB", size / MB, 50
        yield "Peak memory, MB", stage.peak_memory(), 300
        stage.start("--store", database.url())
        yield "Queues without it after a restart", sum(not stage.amqp.ready(q) for q in queues), 0
        stage.stop()


SHAPES = [descriptor_limit, large_fanout_on_postgresql]
