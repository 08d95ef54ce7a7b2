"""Runs RabbitMQ on free loopback ports. It keeps them, and its data, over a kill."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from conformance.process import free_port

START_SECONDS = 120


class RabbitMq:
    def __init__(self, *plugins, settings="", advanced="[]."):
        if not (shutil.which("rabbitmq-server") and shutil.which("epmd")):
            raise SystemExit(
                "rabbitmq-server and epmd must be on the PATH: see docs/development.md"
            )
        self.port, http_port = free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/%2F"
        self.http_url = f"http://127.0.0.1:{http_port}"
        self._ending = contextlib.ExitStack()
        folder = self._ending.enter_context(tempfile.TemporaryDirectory())
        Path(folder, "plugins").write_text(f"[{','.join(['rabbitmq_management', *plugins])}].")
        Path(folder, "advanced.config").write_text(advanced)
        Path(folder, "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {http_port}\n"
            f"distribution.listener.interface = 127.0.0.1\n{settings}"
        )
        self._env = os.environ | {
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_NODENAME": f"peer{self.port}@localhost",
            "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": f"{folder}/advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{folder}/data",
            "RABBITMQ_LOG_BASE": f"{folder}/log",
        }

    def __enter__(self):
        with self._ending:
            self._run("epmd")
            self.start()
            self._ending = self._ending.pop_all()
        return self

    def __exit__(self, *exception):
        self._ending.close()

    def start(self):
        self.process = self._run("rabbitmq-server")
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            if self.process.poll() is not None:
                raise RuntimeError(f"RabbitMQ has exited with status {self.process.returncode}")
            time.sleep(0.02)
        raise TimeoutError(f"nothing answers on port {self.port}")

    def kill(self):
        """It runs under a shell script, so that has children."""
        first = psutil.Process(self.process.pid)
        for each in [*first.children(recursive=True), first]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()

    def _run(self, program):
        quiet = subprocess.DEVNULL  # It reports a failed boot if it is stopped soon after.
        process = subprocess.Popen([program], env=self._env, stdout=quiet, stderr=quiet)
        self._ending.callback(process.wait)
        self._ending.callback(process.terminate)
        return process
