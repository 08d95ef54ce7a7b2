"""How to run each application in `apps`."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

APPS = Path(__file__).parent / "apps"
ROOT = APPS.parents[2]
# arq needs an older redis-py than taskiq does.
JOBS_PYTHON, ARQ_PYTHON = (str(ROOT / f".venv-{name}/bin/python") for name in ("jobs", "arq"))


class Layout(NamedTuple):
    """Where the broker keeps unfinished jobs, as the commands that read them."""

    waiting: str
    taken: tuple[str, ...] = ()
    # How many of its connections take a job by a bare pop, which leaves no copy in the broker.
    bare_pops: int = 0
    # Its workers would take many minutes to put back what was taken, so its client does.
    client_recovers: bool = False


class Framework(NamedTuple):
    program: str
    client: str
    workers: list[str]
    env: dict[str, str] | None = None
    layout: Layout | None = None
    needs: str | None = None  # A program or a path.

    def missing(self):
        needed = filter(None, [self.program, self.needs])
        return next((it for it in needed if not (shutil.which(it) or Path(it).exists())), None)


def celery(broker, results, layout=None):
    worker = "-m celery -A with_celery worker --concurrency 2"
    env = {"BROKER": broker, "RESULTS": results}
    return Framework(sys.executable, "client.py with_celery", [worker], env, layout)


def huey(broker, layout=None):
    worker = "-m huey.bin.huey_consumer with_huey.huey"
    return Framework(JOBS_PYTHON, "client.py with_huey", [worker], {"BROKER": broker}, layout)


def taskiq(broker):
    workers = [
        "-m taskiq worker with_taskiq:broker --workers 1",
        "-m taskiq scheduler with_taskiq:scheduler --update-interval 1",
    ]
    return Framework(JOBS_PYTHON, "client.py with_taskiq", workers, {"BROKER": broker})


FRAMEWORKS = {
    "celery": celery("redis", "redis", Layout("LRANGE celery 0 -1", ("HVALS unacked",), 1)),
    "celery-broker": celery("redis", "files"),
    "celery-results": celery("amqp", "redis"),
    "rq": Framework(
        sys.executable,
        "client.py with_rq",
        ["-m rq.cli worker --with-scheduler --config with_rq"],
        layout=Layout(
            "LRANGE rq:queue:default 0 -1",
            ("LRANGE rq:queue:default:intermediate 0 -1", "ZRANGE rq:wip:default 0 -1"),
            client_recovers=True,
        ),
    ),
    "arq": Framework(
        ARQ_PYTHON,
        "client.py with_arq",
        ["-m arq with_arq.Worker"],
        layout=Layout("ZRANGE arq:queue 0 -1"),
    ),
    "dramatiq": Framework(
        JOBS_PYTHON,
        "client.py with_dramatiq",
        ["-m dramatiq with_dramatiq --processes 1 --threads 2"],
        layout=Layout("HVALS dramatiq:default.msgs"),
    ),
    "huey": huey("list", Layout("LRANGE huey.redis.jobs 0 -1", bare_pops=1)),
    "huey-priority": huey("sorted set"),
    "taskiq-list": taskiq("list"),
    "taskiq-stream": taskiq("stream"),
    "channels": Framework(JOBS_PYTHON, "client.py with_channels", ["with_channels.py"]),
    "bullmq": Framework(
        "node",
        "with_bullmq.mjs",
        ["with_bullmq.mjs work"],
        layout=Layout("LRANGE bull:jobs:wait 0 -1", ("LRANGE bull:jobs:active 0 -1",)),
        needs=str(APPS / "node_modules/bullmq"),
    ),
    "sidekiq": Framework(
        "ruby",
        "with_sidekiq.rb",
        # The timeout outlasts an idle thread's BRPOP, which could swallow a job that is put back.
        ["-S sidekiq -r ./with_sidekiq.rb --concurrency 2 --timeout 4"],
        layout=Layout("LRANGE queue:default 0 -1", bare_pops=2),
        needs="sidekiq",
    ),
    "lock": Framework(sys.executable, "client.py with_lock", ["with_lock.py"]),
}
