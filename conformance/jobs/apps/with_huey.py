import os
import time

import jobs
from common import REDIS_URL, attempts, kill_worker_in_mid_job, wait_until
from huey import PriorityRedisHuey, RedisHuey

KINDS = {"list": RedisHuey, "sorted set": PriorityRedisHuey}

huey = KINDS[os.environ["BROKER"]]("jobs", url=REDIS_URL)

now = huey.task()(jobs.now)
add = huey.task()(jobs.add)
flaky = huey.task(retries=2, retry_delay=1)(jobs.fail_twice)
hanging = huey.task()(jobs.hang_once)
slow = huey.task()(jobs.finish_slowly)


def check_results():
    assert add(2, 3).get(blocking=True) == 5


def check_retries():
    result = flaky()
    wait_until(lambda: attempts("flaky") == 3)
    # Each failure is a result too, until the next attempt replaces it.
    wait_until(lambda: huey.get(result.id, peek=True) == 3)


def check_delayed_jobs():
    due = time.time() + 1
    assert now.schedule(delay=1).get(blocking=True) >= due


def check_pipelines():
    assert huey.enqueue(add.s(1, 2).then(add, 3)).get(blocking=True) == [3, 6]


def check_the_jobs_behind_a_killed_worker():
    """Huey never recovers the job in hand."""
    hanging()
    wait_until(lambda: attempts("hanging"))
    first, second = now(), now()
    kill_worker_in_mid_job()
    assert first.get(blocking=True) < second.get(blocking=True)


def enqueue(tag):
    slow(tag)
