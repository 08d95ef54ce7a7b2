"""redis-py's Lock. The worker and the client count in one file, which only the lock protects."""

import time

import jobs
from common import NOTES, PATIENCE, REDIS_URL, kill_worker_in_mid_job, wait_until
from redis import Redis
from redis.exceptions import LockNotOwnedError

client = Redis.from_url(REDIS_URL, decode_responses=True, socket_timeout=None)
COUNTER = NOTES / "counter"


def count():
    for _ in range(50):
        with client.lock("counter", sleep=0.001):
            value = int(COUNTER.read_text())
            time.sleep(0.001)
            COUNTER.write_text(str(value + 1))
        time.sleep(0.001)


def check_mutual_exclusion():
    COUNTER.write_text("0")
    client.lpush("orders", "count")
    assert client.brpop("reports") == ("reports", "starting")
    count()
    assert client.brpop("reports") == ("reports", "done")
    assert COUNTER.read_text() == "100"


def check_extending():
    with client.lock("long", timeout=100) as lock:
        lock.extend(1000)
        assert 1000 < client.ttl("long") <= 1100
        lock.reacquire()
        assert 0 < client.ttl("long") <= 100
    assert not lock.locked()


def check_a_lost_lock():
    late, current = client.lock("short", timeout=0.1), client.lock("short")
    assert late.acquire()
    wait_until(lambda: current.acquire(blocking=False))
    try:
        late.release()
    except LockNotOwnedError:
        assert current.owned()
    else:
        raise AssertionError("released a lock that another holds")


def check_a_killed_worker():
    asked = time.time()
    client.lpush("orders", "hang")
    kill_worker_in_mid_job()
    assert client.lock("held").acquire()
    assert time.time() >= asked + PATIENCE - 0.01


if __name__ == "__main__":
    while client.brpop("orders")[1] == "count":
        client.lpush("reports", "starting")
        count()
        client.lpush("reports", "done")
    with client.lock("held", timeout=PATIENCE):
        jobs.hang_once()
