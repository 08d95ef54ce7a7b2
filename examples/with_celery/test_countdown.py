"""A Celery worker waits for a countdown by its own clock, which `advance` cannot move.

With quorum queues the broker holds the task as well, so a test can take the worker's wait away.
Run `pytest` in this folder.
"""

import queue

import pytest
from celery import Celery, signals
from celery.contrib.testing.worker import start_worker


@signals.before_task_publish.connect
def forget_eta(headers, **_):
    headers["eta"] = None


@pytest.fixture
def app(leveret):
    with Celery(broker=leveret.url) as app:
        app.conf.task_default_queue_type = "quorum"
        app.conf.task_default_exchange_type = "topic"
        app.conf.broker_transport_options = {"confirm_publish": True}
        yield app


def test_reminder_is_sent_after_an_hour(leveret, app):
    sent = queue.Queue()

    @app.task
    def remind(text):
        sent.put(text)

    with start_worker(app, perform_ping_check=False) as worker:
        worker.timer.call_repeatedly(0.1, lambda: None)  # An idle worker is slow to stop.
        remind.apply_async(["tea"], countdown=3600)
        leveret.advance(3500)
        assert leveret.published[-1].fates[-1].queue.startswith("celery_delayed")
        leveret.advance(100)
        assert sent.get(timeout=10) == "tea"
