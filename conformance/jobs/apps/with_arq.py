import asyncio
import functools
import time
from typing import ClassVar

import jobs
from arq import Retry, create_pool
from arq.connections import RedisSettings
from common import PATIENCE, REDIS_URL, kill_worker_in_mid_job

SETTINGS = RedisSettings.from_dsn(REDIS_URL)


async def add(context, left, right):
    return left + right


async def now(context):
    return time.time()


async def flaky(context):
    try:
        return jobs.fail_twice()
    except ValueError:
        raise Retry(defer=0.1) from None


async def hanging(context):
    return jobs.hang_once()


async def slow(context, tag):
    jobs.finish_slowly(tag)


class Worker:
    functions: ClassVar = [add, now, flaky, hanging, slow]
    redis_settings = SETTINGS
    job_timeout = PATIENCE  # A dead worker's job is free again ten seconds after this.
    poll_delay = 0.1
    max_jobs = 2


@functools.cache
def pool():
    return asyncio.ensure_future(create_pool(SETTINGS))


async def submit(*arguments, **options):
    return await (await pool()).enqueue_job(*arguments, **options)


async def check_results():
    assert await (await submit("add", 2, 3)).result() == 5


async def check_retries():
    assert await (await submit("flaky")).result() == 3


async def check_delayed_jobs():
    due = time.time() + 0.99  # It rounds down to milliseconds.
    assert await (await submit("now", _defer_by=1)).result() >= due


async def check_unique_jobs():
    assert await submit("now", _job_id="once")
    assert await submit("now", _job_id="once") is None


async def check_a_killed_worker():
    job = await submit("hanging")
    kill_worker_in_mid_job()
    assert await job.result() == 2


async def enqueue(tag):
    assert await submit("slow", tag, _job_id=tag)  # A broken connection can give None.
