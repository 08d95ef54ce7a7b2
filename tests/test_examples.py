import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, run_python

OUTPUTS = {
    "hello": ["Hello, Leveret"],
    "work_queue": [
        "first worker dies during resize",
        "second worker does resize, redelivered=True",
        "second worker does encode, redelivered=False",
    ],
    "publish_subscribe": ["screen got started", "archive got started"],
    "routing": ["pager got error", "journal got info"],
    "topics": [
        "orders got order.paid",
        "orders got order.item.added",
        "payments got order.paid",
        "payments got invoice.paid",
    ],
    "headers": ["printer got invoice", "archive got invoice", "archive got report"],
    "rpc": ["request 1: 144"],
    "confirms": ["slot: confirmed", "slot: refused", "nowhere: returned"],
    "pubsub": ["news.sport: goal"],
    "reliable_queue": ["did resize", "did encode", "left over: 0"],
    "consumer_group": ["ann took paid, and died", "bob claimed paid", "pending: 0"],
    "bridge": ["an AMQP worker got resize", "the archive kept news.sport: goal"],
}
PROGRAMS = sorted([*ROOT.glob("examples/with_*pika/*.py"), *ROOT.glob("examples/with_redis/*.py")])


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_example_prints_what_it_should(leveret, program):
    done = run_python(program, env={"AMQP_URL": leveret.url, "REDIS_URL": leveret.redis_url})
    assert done.stdout.splitlines() == OUTPUTS[program.stem], done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Celery's workers do not support Windows")
@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_celery_runs_tasks_retries_countdowns_and_inspect(leveret, api, queue_type):
    env = {"AMQP_URL": leveret.url, "REDIS_URL": leveret.redis_url, "QUEUE_TYPE": queue_type}
    folder = ROOT / "examples/with_celery"
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency", "1"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | env) as worker:
        try:
            leveret.wait_for("celery", count=0, timeout=60)
            done = run_python("call.py", cwd=folder, env=env)
        finally:
            worker.terminate()
    expected = [
        "5",
        "worked after 2 retries",
        "9",
        "20",
        "['tasks.add', 'tasks.flaky', 'tasks.total']",
    ]
    assert done.stdout.splitlines() == expected, done.stderr
    assert api.get("queues/%2F/celery")["type"] == queue_type


@pytest.mark.skipif(sys.platform == "win32", reason="Celery's workers do not support Windows")
def test_celery_countdown_follows_the_brokers_clock():
    """In a process of its own, since a worker takes over logging."""
    done = run_python("-m", "pytest", "-p", "no:cacheprovider", cwd=ROOT / "examples/with_celery")
    assert "1 passed" in done.stdout, done.stdout
