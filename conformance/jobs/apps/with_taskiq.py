import asyncio
import os
import time
from datetime import UTC, datetime, timedelta

import jobs
from common import NOTES, PATIENCE, REDIS_URL, attempts, kill_worker_in_mid_job, note, wait_until
from taskiq import SimpleRetryMiddleware, TaskiqScheduler
from taskiq_redis import (
    ListQueueBroker,
    ListRedisScheduleSource,
    RedisAsyncResultBackend,
    RedisStreamBroker,
)

IS_STREAM = os.environ["BROKER"] == "stream"

if IS_STREAM:
    broker = RedisStreamBroker(REDIS_URL, idle_timeout=PATIENCE * 1000)
else:
    broker = ListQueueBroker(REDIS_URL, socket_timeout=None)  # Its BRPOP has no timeout.
broker.with_result_backend(RedisAsyncResultBackend(REDIS_URL))
broker.add_middlewares(SimpleRetryMiddleware())
schedules = ListRedisScheduleSource(REDIS_URL)
scheduler = TaskiqScheduler(broker, [schedules])

add = broker.register_task(jobs.add, "add")
note_time = broker.register_task(lambda: note("time", time.time()), "note_time")
flaky = broker.register_task(jobs.fail_twice, "flaky", retry_on_error=True)
hanging = broker.register_task(jobs.hang_once, "hanging")


async def result_of(task):
    return (await task.wait_result()).return_value


async def check_results():
    await broker.startup()
    assert await result_of(await add.kiq(2, 3)) == 5


async def check_retries():
    assert await result_of(await flaky.kiq()) == 3


async def check_delayed_jobs():
    due = datetime.now(UTC) + timedelta(seconds=3)
    await note_time.schedule_by_time(schedules, due)
    wait_until(lambda: attempts("time"))
    # The scheduler counts whole seconds.
    assert float((NOTES / "time").read_text().split()[0]) >= due.timestamp() - 1


async def check_a_killed_worker():
    """Only a stream keeps the job in hand, and it is claimed only when another job comes."""
    task = await hanging.kiq()
    kill_worker_in_mid_job()
    assert await result_of(await add.kiq(1, 1)) == 2
    if IS_STREAM:
        while not await task.is_ready():
            await add.kiq(1, 1)
            await asyncio.sleep(0.2)
        assert await result_of(task) >= 2
