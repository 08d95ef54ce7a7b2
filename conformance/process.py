"""Runs `leveret serve` as a child process on free ports."""

import base64
import contextlib
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import urllib.request

ADDRESS = re.compile(r"listening for (\S+) on 127\.0\.0\.1:(\d+)")


def free_port():
    """From below the range that the system hands out, where any new socket might take it first."""
    while True:
        port = secrets.choice(range(10_000, 32_768))
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def allow_many_sockets():
    import resource  # Windows has none, and its tests use this module.

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def api(broker, path, body=None, method=None):
    login = {"Authorization": f"Basic {base64.b64encode(b'guest:guest').decode()}"}
    request = urllib.request.Request(f"{broker.http_url}/api/{path}", body, login, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def spawn(arguments, env, **popen_options):
    return subprocess.Popen(
        [sys.executable, "-m", "leveret", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=env,
        **popen_options,
    )


class BrokerProcess:
    def __init__(self, *flags, port=0, env=None, **popen_options):
        arguments = ["serve", f"--port={port}", "--http-port=0", *map(str, flags)]
        self.process = spawn(arguments, os.environ | (env or {}), **popen_options)
        self.lines = []
        for line in self.process.stdout:
            self.lines.append(line)
            if "Server startup complete" in line:
                break
        else:
            self.process.stdout.close()
            raise RuntimeError(f"exit status {self.process.wait()}: {self.log}")
        self.ports = {protocol: int(number) for protocol, number in ADDRESS.findall(self.log)}
        self.port = self.ports.get("amqp")
        self.stream_port = self.ports.get("stream")
        self.mqtt_port = self.ports.get("mqtt")
        self.stomp_port = self.ports.get("stomp")
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/%2F"
        self.http_url = f"http://127.0.0.1:{self.ports.get('http')}"
        self.redis_url = f"redis://127.0.0.1:{self.ports.get('resp')}"
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line)

    @property
    def log(self):
        return "".join(self.lines)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status. On Windows this is a kill."""
        self.process.send_signal(how)
        status = self.process.wait(30)
        self._reader.join()
        return status

    def kill(self):
        self.process.kill()
        return self.stop()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
