"""A Python application's client: `client.py MODULE check | enqueue | recover | time COUNT`."""

import asyncio
import importlib
import inspect
import sys
import time
import traceback

runner = asyncio.Runner()


def call(function, *arguments):
    result = function(*arguments)
    return runner.run(result) if inspect.iscoroutine(result) else result


def check(application):
    for name, function in vars(application).items():
        if name.startswith("check_"):
            call(function)
            print(name.removeprefix("check_").replace("_", " "))


def enqueue(application):
    for line in sys.stdin:
        try:
            call(application.enqueue, line.strip())
        except Exception:
            traceback.print_exc(limit=0)
            print("failed")
        else:
            print("answered")


def recover(application):
    application.recover()


def run_timed(application, count):
    application.run_many(10)  # The worker may still be starting.
    started = time.perf_counter()
    application.run_many(int(count))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    module, mode, *arguments = sys.argv[1:]
    modes = {"check": check, "enqueue": enqueue, "recover": recover, "time": run_timed}
    modes[mode](importlib.import_module(module), *arguments)
