import time

import dramatiq
import jobs
from common import PATIENCE, REDIS_URL, kill_worker_in_mid_job
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

broker = RedisBroker(url=REDIS_URL, heartbeat_timeout=PATIENCE * 1000, maintenance_chance=1_000_000)
broker.add_middleware(Results(backend=RedisBackend(url=REDIS_URL), store_results=True))
dramatiq.set_broker(broker)

now = dramatiq.actor(jobs.now)
add = dramatiq.actor(jobs.add)
flaky = dramatiq.actor(jobs.fail_twice, min_backoff=100, max_backoff=200)
hanging = dramatiq.actor(jobs.hang_once)
slow = dramatiq.actor(jobs.finish_slowly)


def result_of(sent):
    return sent.get_result(block=True, timeout=60_000)


def check_results():
    assert result_of(add.send(2, 3)) == 5


def check_retries():
    assert result_of(flaky.send()) >= 3


def check_delayed_jobs():
    due = time.time() + 0.99  # It rounds down to milliseconds.
    assert result_of(now.send_with_options(delay=1000)) >= due


def check_pipelines():
    assert result_of((add.message(1, 2) | add.message(3) | add.message(4)).run()) == 10


def check_a_killed_worker():
    message = hanging.send()
    kill_worker_in_mid_job()
    assert result_of(message) >= 2


def enqueue(tag):
    slow.send(tag)
