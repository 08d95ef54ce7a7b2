"""Celery with its broker and its results on one `leveret serve --redis-port 6379`.

In this folder, run `celery -A tasks worker`, and then `python call.py`.
Set QUEUE_TYPE=quorum for both to use quorum queues.
"""

import os

from celery import Celery

app = Celery(
    "tasks",
    broker=os.environ.get("AMQP_URL", "amqp://localhost"),
    backend=os.environ.get("REDIS_URL", "redis://localhost"),
)
app.conf.task_default_queue_type = os.environ.get("QUEUE_TYPE", "classic")
app.conf.task_default_exchange_type = "topic"  # Celery needs this to delay on quorum queues.
app.conf.broker_transport_options = {"confirm_publish": True}


@app.task
def add(left, right):
    return left + right


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0)
    return f"worked after {self.request.retries} retries"
