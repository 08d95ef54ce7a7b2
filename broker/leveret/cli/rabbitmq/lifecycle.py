"""Starts and stops the broker. Each command returns when that is done."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import click

from leveret.cli.api import NoAnswer
from leveret.cli.rabbitmq.tool import Commands, Failure, Tool
from leveret.config.places import Places

POLL_SECONDS = 0.05

commands = Commands()


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def detach(flags: tuple[str, ...]) -> None:
    """`rabbitmq-server -detached`. What it would print goes to RabbitMQ's usual log file."""
    places = Places(os.environ)
    file = places.log_dir() / f"{places.node_name()}.log"
    command = [sys.executable, "-P", "-m", "leveret", "serve"]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as output:
            subprocess.Popen(
                command + [flag for flag in flags if flag != "-detached"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}", 1) from None


def _wait_until(tool: Tool, is_done: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + tool.timeout
    while True:
        with suppress(NoAnswer):
            if is_done():
                return
        if time.monotonic() > deadline:
            raise Failure(f"the broker has not {what} in {tool.timeout:g} seconds", 69)
        time.sleep(POLL_SECONDS)


def _is_running(tool: Tool) -> bool:
    answer = tool.api.get("local", "ping")
    if answer["failure"]:
        raise Failure(answer["failure"], 70)
    return bool(answer["running"])


def _ask_for(tool: Tool, wish: str) -> None:
    with suppress(NoAnswer):  # It may hang up first. What follows finds out whether it obeyed.
        tool.api.send("POST", "local", wish)


@commands.add("wait")
def await_startup(tool: Tool, pid_file: str = "") -> None:
    """There is one broker to a data folder, so its process id adds nothing."""
    _wait_until(tool, lambda: _is_running(tool), "started")


@commands.add()
def start_app(tool: Tool) -> None:
    tool.announce(f"Starting node {tool.api.get('local', 'ping')['node']} ...")
    _ask_for(tool, "start_app")
    await_startup(tool)


@commands.add()
def stop_app(tool: Tool) -> None:
    tool.announce(
        f"Stopping rabbit application on node {tool.api.get('local', 'ping')['node']} ..."
    )
    _ask_for(tool, "stop_app")
    _wait_until(tool, lambda: not tool.api.get("local", "ping")["running"], "stopped")


@commands.add("force_reset")
def reset(tool: Tool) -> None:
    tool.announce(f"Resetting node {tool.api.get('local', 'ping')['node']} ...")
    tool.api.send("POST", "local", "reset")


@commands.add("shutdown")
def stop(tool: Tool, pid_file: str = "") -> None:
    answer = tool.api.get("local", "ping")
    tool.announce(f"Stopping and halting node {answer['node']} ...")
    _ask_for(tool, "stop")
    _wait_until(tool, lambda: _has_ended(answer["pid"]), "ended")


def _has_ended(pid: int) -> bool:
    import psutil  # Here, since a health check should not have to wait for it.

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
