"""The server under an application. It keeps its data in a folder, and can be killed."""

import contextlib
import subprocess
import time

import redis

from conformance.process import BrokerProcess, free_port


class Leveret:
    def __init__(self, folder, port):
        self.broker = BrokerProcess("--data-dir", folder / "data", "--redis-port", port)
        self.redis_url, self.url = self.broker.redis_url, self.broker.url

    def kill(self):
        status = self.broker.process.poll()
        self.broker.kill()
        is_sound = status is None and "[ERROR]" not in self.broker.log
        assert is_sound, f"the broker logged an error, or ended ({status}):\n{self.broker.log}"


class Redis:
    """It syncs every write. A Leveret stands by for the application that needs AMQP."""

    def __init__(self, folder, port):
        port = port or free_port()
        flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
        command = ["redis-server", *flags.split(), "--dir", folder, "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self.redis_url, self.amqp = f"redis://127.0.0.1:{port}", None
        while not self._answers():
            assert self.process.poll() is None, "redis-server did not start"
            time.sleep(0.02)

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError), connect(self) as client:
            return client.ping()

    @property
    def url(self):
        self.amqp = self.amqp or BrokerProcess("--in-memory")
        return self.amqp.url

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self.amqp:
            self.amqp.kill()


@contextlib.contextmanager
def running(kind, folder, port=0):
    server = kind(folder, port)
    try:
        yield server
    finally:
        server.kill()


def connect(server):
    return redis.from_url(server.redis_url, retry=None, socket_timeout=60)
