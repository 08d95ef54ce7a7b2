import time
from datetime import timedelta

import jobs
from common import REDIS_URL, kill_worker_in_mid_job, wait_until
from redis import Redis
from rq import Queue, Retry

queue = Queue(connection=Redis.from_url(REDIS_URL, socket_timeout=None))


def result_of(job):
    wait_until(lambda: job.get_status() in ("finished", "failed"))
    return job.return_value(refresh=True)


def check_results():
    assert queue.enqueue(jobs.add, 2, 3).latest_result(timeout=60).return_value == 5
    failing = queue.enqueue(jobs.add, 2, "three")
    assert "TypeError" in failing.latest_result(timeout=60).exc_string
    wait_until(lambda: failing in queue.failed_job_registry)


def check_retries():
    assert result_of(queue.enqueue(jobs.fail_twice, retry=Retry(max=2, interval=[0, 1]))) == 3


def check_delayed_jobs():
    due = int(time.time()) + 2  # The scheduler counts whole seconds.
    assert result_of(queue.enqueue_in(timedelta(seconds=2), jobs.now)) >= due


def check_dependencies():
    first = queue.enqueue_in(timedelta(seconds=1), jobs.now)
    assert result_of(queue.enqueue(jobs.now, depends_on=first)) > result_of(first)


def check_a_killed_worker():
    job = queue.enqueue(jobs.hang_once, retry=Retry(max=1))
    kill_worker_in_mid_job()
    # Workers do this themselves, but not before a minute is over.
    while job.retries_left:
        requeue_abandoned_jobs()
        job.refresh()
    assert result_of(job) == 2


def requeue_abandoned_jobs():
    queue.started_job_registry.cleanup(time.time() + 3600)


def enqueue(tag):
    queue.enqueue(jobs.finish_slowly, tag, job_id=tag, retry=Retry(max=100))


def recover():
    """What the workers' own maintenance would do within a quarter of an hour."""
    for job_id in queue.intermediate_queue.get_job_ids():
        queue.push_job_id(job_id)
    queue.connection.delete(queue.started_job_registry.cleanup_lock_key)
    requeue_abandoned_jobs()


def run_many(count):
    *_, last = (queue.enqueue(jobs.add, n, 1) for n in range(count))
    assert result_of(last) == count
    assert queue.failed_job_registry.count == 0
