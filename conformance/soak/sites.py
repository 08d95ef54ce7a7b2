"""The brokers, and what each of them takes of the machine."""

import contextlib

import psutil

from conformance.crash.ledger import Violation, require
from conformance.process import BrokerProcess, free_port

# The rings are small, so that they are full before memory is first compared.
SETTINGS = """
history.size = 1MB
dropped.size = 1MB
mqtt.listeners.tcp.1 = 0
stomp.listeners.tcp.1 = 0
web_mqtt.tcp.port = 0
web_stomp.tcp.port = 0
"""
PLUGINS = {"RABBITMQ_ENABLED_PLUGINS": "rabbitmq_web_mqtt,rabbitmq_web_stomp"}
MEMORY, DISK, DESCRIPTORS = "memory MB", "disk MB", "open files"


class Site:
    """A broker on disk, which keeps its AMQP port through kills for the sake of links."""

    def __init__(self, name, parent):
        self.name, self.is_up = name, False
        self._data, self._conf = parent / name, parent / f"{name}.conf"
        self._conf.write_text(f"{SETTINGS}cluster_name = {name}\n")
        self._port, self._earlier_seconds = free_port(), 0
        self.start()

    def start(self):
        flags = "--data-dir", self._data, "--config", self._conf
        flags += "--redis-port", 0, "--stream-port", 0
        self.broker = BrokerProcess(*flags, port=self._port, env=PLUGINS)
        self._process, self.is_up = psutil.Process(self.broker.process.pid), True

    def kill_and_start(self):
        self._earlier_seconds, self.is_up = self.processor_seconds(), False
        self.broker.kill()
        self.check_log()
        self.start()

    def check_log(self):
        errors = [line for line in self.broker.lines if "[ERROR]" in line or "[CRITICAL]" in line]
        require(errors, f"the {self.name} broker logged errors")

    @contextlib.contextmanager
    def despite_kills(self):
        """Gives its broker. A client may fail only if that has been killed."""
        broker = self.broker
        try:
            yield broker
        except Exception as error:
            if isinstance(error, Violation) or (self.is_up and self.broker is broker):
                error.add_note(f"The {self.name} broker's log ends:\n{broker.log[-3000:]}")
                raise

    def processor_seconds(self):
        return self._earlier_seconds + sum(self._process.cpu_times()[:2])

    def usage(self):
        return {
            MEMORY: self._process.memory_info().rss / 1e6,
            DISK: sum(path.stat().st_size for path in self._data.iterdir()) / 1e6,
            DESCRIPTORS: self._process.num_fds(),
        }

    def close(self):
        self.broker.stop()
