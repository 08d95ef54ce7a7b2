"""What the Python applications share. Jobs leave notes in files, out of the broker's reach."""

import os
import time
from pathlib import Path

REDIS_URL = os.environ["REDIS_URL"]
NOTES = Path(os.environ["NOTES"])
# Seconds until a silent worker is taken for dead.
PATIENCE = int(os.environ["PATIENCE"])


def note(name, line="attempt"):
    with (NOTES / name).open("a") as file:
        file.write(f"{line}\n")


def attempts(name):
    return len((NOTES / name).read_text().split()) if (NOTES / name).exists() else 0


def wait_until(condition):
    """The suite ends a client that waits too long."""
    while not (value := condition()):
        time.sleep(0.02)
    return value


def kill_worker_in_mid_job():
    """Returns once the worker is dead and another is starting."""
    wait_until(lambda: attempts("hanging"))
    input("SIGKILL\n")
