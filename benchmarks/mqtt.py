"""The same MQTT workloads on Leveret, RabbitMQ and Mosquitto, and what an idle client costs."""

import contextlib
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import brokers
from benchmarks.throughput import generator
from conformance.mqtt.client import Mqtt
from conformance.process import free_port
from conformance.rabbitmq import RabbitMq

SECONDS, RUNS, WARM_UP = 2, 3, 20_000
IDLE_CLIENTS = 10_000
SETTLING_SECONDS = 12  # Two rounds of the statistics, which take memory too.
WORKLOADS = {
    "QoS 0": "-q 0 -s 16",
    "QoS 0, 1,000 topics": "-q 0 -s 256 -t 1000",
    "QoS 1": "-q 1 -s 256",
    "QoS 1, a session that is kept": "-q 1 -s 256 -k",
}
# Name: the QoS of each client's own subscription, if it has one.
IDLE = {"Idle": None, "Idle, subscribed at QoS 0": 0, "Idle, subscribed at QoS 1": 1}


@contextlib.contextmanager
def leveret():
    with brokers.leveret("--mqtt-port", "0") as broker:
        yield brokers.Peer(broker.process, broker.ports["mqtt"])


@contextlib.contextmanager
def rabbitmq():
    port = free_port()
    with RabbitMq("rabbitmq_mqtt", settings=f"mqtt.listeners.tcp.1 = 127.0.0.1:{port}") as broker:
        brokers.await_client(Mqtt, port)
        yield brokers.Peer(broker.process, port)


@contextlib.contextmanager
def mosquitto():
    """With the others' window for each subscriber. It stores nothing before it acknowledges."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "conf").write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
            "max_inflight_messages 10\nmax_queued_messages 10000\n"
        )
        with brokers.running(["mosquitto", "-c", f"{folder}/conf"], {}) as process:
            brokers.await_client(Mqtt, port)
            yield brokers.Peer(process, port)


STARTERS = leveret, rabbitmq, mosquitto


def run(load, broker, flags, messages):
    """Returns the messages a second, and the microseconds of CPU for each."""
    before = brokers.cpu_seconds(broker)
    figures = load(broker.port, flags, messages)
    return figures["per_second"], 1e6 * (brokers.cpu_seconds(broker) - before) / messages


def compare(load, flags, peers):
    """Each run is sized from a warm-up. The figures are medians."""
    sizes = [int(SECONDS * run(load, each, flags, WARM_UP)[0]) for each in peers]
    rounds = [
        [run(load, peer, flags, size) for peer, size in zip(peers, sizes, strict=True)]
        for _ in range(RUNS)
    ]
    by_rate = median(ours[0] / theirs[0] for ours, theirs, _ in rounds)
    by_cpu = median(theirs[1] / ours[1] for ours, theirs, _ in rounds)
    cells = [
        f"{median(rate for rate, _ in runs):,.0f}/s, {median(cpu for _, cpu in runs):.1f} µs"
        for runs in zip(*rounds, strict=True)
    ]
    return *cells, f"{by_rate:.1f}x", f"{by_cpu:.1f}x"


def idle_bytes(start, qos):
    """Of resident memory, for each client of a fresh broker."""
    with start() as broker, contextlib.ExitStack() as clients:

        def connect(number):
            client = clients.enter_context(Mqtt(broker.port, f"device-{number}", 4, keep_alive=600))
            if qos is not None:
                client.subscribe(f"devices/{number}/orders", qos)

        connect(IDLE_CLIENTS)
        before = brokers.resident_bytes(broker)
        for number in range(IDLE_CLIENTS):
            connect(number)
        time.sleep(SETTLING_SECONDS)
        return (brokers.resident_bytes(broker) - before) / IDLE_CLIENTS


def measure():
    yield "Workload", "Leveret", "RabbitMQ", "Mosquitto", "To RabbitMQ, by rate", "By CPU"
    with generator("mqttload") as load, contextlib.ExitStack() as running:
        peers = [running.enter_context(start()) for start in STARTERS]
        for workload, flags in WORKLOADS.items():
            yield workload, *compare(load, flags, peers)
    for name, qos in IDLE.items():
        yield name, *(f"{idle_bytes(start, qos) / 1000:.1f} KB" for start in STARTERS), "", ""
