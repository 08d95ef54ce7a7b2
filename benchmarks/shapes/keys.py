"""Redis keys that are large, or many."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.shapes.queues import KB
from benchmarks.stage import MB
from conformance.bulk import command, declare, message, method


def fill_list(stage, count):
    stage.repeat(stage.redis, command("RPUSH", "list", *[KB] * 100), count // 100)


def fill_stream(stage, count, value="value"):
    stage.repeat(stage.redis, command("XADD", "stream", "*", "field", value), count)


def long_list(stage):
    """`LREM` and `LRANGE 0 -1` on 300,000 x 1 KB."""
    fill_list(stage, 300_000)
    stage.redis.do(command("RPUSH", "list", "last"))
    for words, reply in (
        (("LRANGE", "list", 0, -1), b"\r\nlast\r\n"),
        (("LREM", "list", 0, "last"), b":1\r\n"),
        (("LREM", "list", 0, KB), b":300000\r\n"),
    ):
        stage.start()
        with stage.bystander() as bystander:
            stage.redis.until(reply, sending=command(*words))
        name = words[0] if words[-1] != KB else "LREM of them all"
        yield f"{name}: stall, ms", bystander.longest * 1000, 1000
        yield f"{name}: peak memory, MB", stage.peak_memory(), 500


def cold_read(stage):
    """A cold `LINDEX` behind a commit of 200 MB."""
    fill_list(stage, 10_000)
    stage.start(watermark=1000)
    publisher = stage.connect()
    publisher.do(declare("q"), method("tx.select"), message("q", bytes(MB), delivery_mode=2) * 200)
    with ThreadPoolExecutor() as pool:
        written, longest = stage.written(), 0
        pool.submit(publisher.do, method("tx.commit"))
        while stage.written() < written + 10:
            time.sleep(0.001)
        reading = pool.submit(stage.redis.until, KB, sending=command("LINDEX", "list", 5000))
        while not reading.done():
            longest = max(longest, stage.amqp.do())
    yield "Another client's wait, as a share of that one's", longest / reading.result(), 0.2


def pending_entries(stage):
    """300,000 pending stream entries."""
    fill_stream(stage, 300_000)
    read = command(
        "XREADGROUP", "GROUP", "group", "worker", "COUNT", 1000, "STREAMS", "stream", ">"
    )
    stage.redis.do(command("XGROUP", "CREATE", "stream", "group", 0), read * 300)
    stage.start()
    yield "Processor time to start, s", stage.cpu(), 3
    yield "Peak memory, MB", stage.peak_memory(), 200
    with stage.bystander() as bystander:
        remove = command("XGROUP", "DELCONSUMER", "stream", "group", "worker")
        stage.redis.until(b":300000\r\n", sending=remove)
        time.sleep(1)
    yield "`DELCONSUMER`: stall, ms", bystander.longest * 1000, 500


def small_lists(stage):
    """50,000 one-item lists."""
    count = 50_000
    pushes = [command("RPUSH", f"list:{number}", "some item") for number in range(count)]
    empty = stage.memory()
    for start in range(0, count, 1000):
        stage.redis.do(*pushes[start : start + 1000])
    yield "Memory for each, bytes", (stage.memory() - empty) * MB / count, 600
    yield "Seconds to start", stage.start(), 1
    time.sleep(0.5)
    yield "Memory for each after that, bytes", (stage.memory() - empty) * MB / count, 600


def pops_beside_a_large_item(stage):
    """20 small pops beside a 4 MiB item."""
    stage.redis.do(command("RPUSH", "list", *["small"] * 20, bytes(4 * 1024 * 1024)))
    time.sleep(3)  # Until the write-ahead log has been copied.
    before = stage.written()
    for _ in range(20):
        stage.redis.until(b"small", sending=command("LPOP", "list"))
    yield "Written, MB", stage.written() - before, 1


SHAPES = [long_list, cold_read, pending_entries, small_lists, pops_beside_a_large_item]
