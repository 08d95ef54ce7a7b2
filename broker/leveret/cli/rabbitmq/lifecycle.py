"""Starts and stops the broker. Each command returns when that is done."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import click

from leveret.cli.api import NoAnswer
from leveret.cli.rabbitmq.tool import SOFTWARE, UNAVAILABLE, USAGE, Commands, Count, Failure, Tool
from leveret.config.places import DETACHED, Places

POLL_SECONDS = 0.05
# Nothing answers while the application is half way between running and stopped.
CHANGEOVER_SECONDS = 5

commands = Commands()


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def detach(flags: tuple[str, ...]) -> None:
    """`rabbitmq-server -detached`. It logs to a file. `startup_log` says why a start failed."""
    places = Places(os.environ)
    file = places.log_dir() / "startup_log"
    command = [sys.executable, "-P", "-m", "leveret", "serve"]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as output:
            subprocess.Popen(
                command + [flag for flag in flags if flag != "-detached"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {DETACHED: "1"},
                start_new_session=True,
            )
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}", 1) from None


def _wait_until(
    tool: Tool, is_done: Callable[[], bool], what: str, exit_code: int = UNAVAILABLE
) -> None:
    deadline = time.monotonic() + tool.timeout
    while True:
        with suppress(NoAnswer):
            if is_done():
                return
        if time.monotonic() > deadline:
            raise Failure(f"the broker has not {what} in {tool.timeout:g} seconds", exit_code)
        time.sleep(POLL_SECONDS)


def _is_running(tool: Tool) -> bool:
    answer = tool.api.get("local", "ping")
    if answer["failure"]:
        raise Failure(answer["failure"], SOFTWARE)
    return bool(answer["running"])


def _node_of(tool: Tool) -> str:
    deadline = time.monotonic() + min(tool.timeout, CHANGEOVER_SECONDS)
    while time.monotonic() < deadline:
        with suppress(NoAnswer):
            return tool.node
        time.sleep(POLL_SECONDS)
    return tool.node


def _ask_for(tool: Tool, wish: str) -> None:
    with suppress(NoAnswer):  # It may hang up first. What follows finds out whether it obeyed.
        tool.api.send("POST", "local", wish)


@commands.add("wait")
def await_startup(
    tool: Tool, pid_file: str = "", *, pid: Annotated[Count | None, "-P"] = None
) -> None:
    """There is one broker to a data folder, so a process id only tells when to give up."""

    def has_started() -> bool:
        with suppress(NoAnswer):
            if _is_running(tool):
                return True
        if pid and _has_ended(pid):
            raise Failure(f"the process {pid} is not running")
        return False

    _wait_until(tool, has_started, "started")


@commands.add()
def await_online_nodes(tool: Tool, count: str) -> None:
    if not count.isdecimal():
        raise Failure("the count must be a whole number", USAGE)
    tool.announce(
        f"Will wait for at least {count} nodes to join the cluster of {tool.node}. "
        f"Timeout: {tool.timeout:g} seconds."
    )
    _wait_until(
        tool, lambda: len(tool.api.get("nodes")) >= int(count), f"found {count} nodes", SOFTWARE
    )


@commands.add()
def start_app(tool: Tool) -> None:
    tool.announce(f"Starting node {_node_of(tool)} ...")
    _ask_for(tool, "start_app")
    await_startup(tool)


@commands.add()
def stop_app(tool: Tool) -> None:
    tool.announce(f"Stopping rabbit application on node {_node_of(tool)} ...")
    _ask_for(tool, "stop_app")
    _wait_until(tool, lambda: not tool.api.get("local", "ping")["running"], "stopped")


@commands.add("force_reset")
def reset(tool: Tool) -> None:
    tool.announce(f"Resetting node {tool.node} ...")
    tool.api.send("POST", "local", "reset")


@commands.add("shutdown")
def stop(tool: Tool, pid_file: str = "", *, idempotent: bool = False, wait: bool = True) -> None:
    try:
        answer = tool.api.get("local", "ping")
    except NoAnswer as error:
        if not idempotent or isinstance(error.__context__, TimeoutError):
            raise
        tool.say("The node is no longer running")
        return
    tool.announce(f"Stopping and halting node {answer['node']} ...")
    _ask_for(tool, "stop")
    if wait:
        _wait_until(tool, lambda: _has_ended(answer["pid"]), "ended")


def _has_ended(pid: int) -> bool:
    import psutil  # Here, since a health check should not have to wait for it.

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
