"""The cases of `make hostile` that speak Redis's protocol."""

from conformance.amqp.hostile import MEGABYTE, ask_without_reading
from conformance.bulk import Resp, command


def redis_huge_declared_sizes(broker):
    for request in (b"*2000000000\r\n", b"*1\r\n$2000000000\r\n"):
        with Resp(broker.ports["resp"]) as client:
            client.until(b"length", sending=request)


def redis_askers_that_never_read(broker):
    with Resp(broker.ports["resp"]) as client:
        ask_without_reading(client, command("PING", MEGABYTE))


def redis_subscribers_that_never_read(broker):
    with Resp(broker.ports["resp"]) as deaf, Resp(broker.ports["resp"]) as client:
        deaf.until(b"subscribe", sending=command("SUBSCRIBE", "news"))
        for _ in range(120):
            client.do(command("PUBLISH", "news", MEGABYTE) * 10)
        client.until(b":0\r\n", sending=command("PUBLISH", "news", ""))


def redis_pathological_globs(broker):
    pattern, name = "*a" * 500 + "b", "a" * 16_000
    with Resp(broker.ports["resp"]) as listener, Resp(broker.ports["resp"]) as client:
        listener.until(b"psubscribe", sending=command("PSUBSCRIBE", pattern))
        client.do(command("RPUSH", name, 1), command("KEYS", pattern), command("PUBLISH", name, 1))


CASES = (
    redis_huge_declared_sizes, redis_askers_that_never_read, redis_subscribers_that_never_read,
    redis_pathological_globs,
)  # fmt: skip
