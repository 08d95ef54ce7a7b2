import os
import time

import jobs
from celery import Celery, chord
from common import NOTES, PATIENCE, REDIS_URL, kill_worker_in_mid_job, wait_until

URLS = {"redis": REDIS_URL, "amqp": os.environ["AMQP_URL"], "files": NOTES.as_uri()}

app = Celery(broker=URLS[os.environ["BROKER"]], backend=URLS[os.environ["RESULTS"]])
app.conf.task_acks_late = True
app.conf.broker_transport_options = {
    "visibility_timeout": PATIENCE,
    "unacked_restore_interval": PATIENCE / 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": PATIENCE,
}

now = app.task(jobs.now)
add = app.task(jobs.add)
total = app.task(jobs.total)
flaky = app.task(jobs.fail_twice, autoretry_for=[ValueError], default_retry_delay=0.1)
hanging = app.task(jobs.hang_once)
slow = app.task(jobs.finish_slowly, ignore_result=True)


def check_results():
    assert add.delay(2, 3).get() == 5
    assert isinstance(add.delay(2, "three").get(propagate=False), TypeError)


def check_retries():
    assert flaky.delay().get() >= 3


def check_delayed_jobs():
    due = time.time() + 0.5
    assert now.apply_async(countdown=0.5).get() >= due


def check_chords():
    assert chord(add.s(n, n) for n in range(10))(total.s() | add.s(10)).get() == 100


def check_remote_control():
    (answer,) = wait_until(lambda: app.control.ping(limit=1))
    assert list(answer.values()) == [{"ok": "pong"}]


def check_a_killed_worker():
    result = hanging.delay()
    kill_worker_in_mid_job()
    assert result.get() >= 2


def enqueue(tag):
    slow.delay(tag)


def run_many(count):
    results = [add.delay(n, 1) for n in range(count)]
    assert [result.get() - 1 for result in results] == list(range(count))
