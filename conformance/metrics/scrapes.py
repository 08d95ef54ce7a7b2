"""Reads every path of the metrics into a form that two brokers can share."""

import re
from collections import defaultdict
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

NAMES = Path(__file__).with_name("names.txt")
VALUES = Path(__file__).with_name("values.txt")
FAMILIES = """
    auth_attempt_detailed_metrics auth_attempt_metrics channel_exchange_metrics channel_metrics
    channel_process_metrics channel_queue_exchange_metrics channel_queue_metrics
    connection_churn_metrics connection_coarse_metrics connection_metrics exchange_bindings
    exchange_metrics exchange_names node_coarse_metrics node_metrics node_persister_metrics
    queue_coarse_metrics queue_consumer_count queue_delivery_metrics queue_exchange_metrics
    queue_metrics ra_metrics stream_consumer_metrics vhost_status
"""
PATHS = [
    *("/metrics", "/metrics/per-object", "/metrics/memory-breakdown"),
    *(f"/metrics/detailed?family={family}" for family in FAMILIES.split()),
]
# The other families repeat the figures of /metrics/per-object.
WITH_VALUES = [*PATHS[:2], "/metrics/detailed?family=exchange_bindings"]
# These depend on the machine, the moment, the handshake or the way of storing.
INCOMPARABLE = r"""
    ^(process|telemetry)_ | _(build|identity)_info | _fds | _memory_ | _disk_ | _ram | _paged_out
    | ^rabbitmq_(io|msg_store|schema_db|queue_index)_ | _connection_(incoming|outgoing)_
    | _consumer_(capacity|utilisation) | protocol=amqp10
"""
# What Leveret leaves out. A name that it serves may fit one of these too.
GROUPS = {
    "Erlang's virtual machine": r"erlang_vm_.*|rabbitmq_(detailed_)?erlang_.*",
    "Erlang's reductions": r".*_process_reductions_total",
    "Erlang's memory": r"rabbitmq_memory_.*",
    "Raft": r"rabbitmq_(detailed_)?raft_.*",
}


def group_of(name: str) -> str | None:
    return next((group for group, names in GROUPS.items() if re.fullmatch(names, name)), None)


def is_comparable(series: str) -> bool:
    return not (group_of(series.partition("{")[0]) or re.search(INCOMPARABLE, series, re.VERBOSE))


def fetch(url: str) -> str:
    response = requests.get(url, timeout=60)
    response.raise_for_status()
    return response.text


def names_in(text: str) -> set[str]:
    """Each with its type, and the names of its labels if it has any samples."""
    found = set()
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE):
        first = re.search(rf"^{name}(?:_count)?{{(.*)}} ", text, re.MULTILINE)
        labels = re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', first[1]) if first else []
        found.add(" ".join([name, kind, *sorted(labels)]))
    return found


def values_in(text: str) -> dict[str, float]:
    """Summed over channels, whose ids differ from one run to the next."""
    values: dict[str, float] = defaultdict(float)
    # Without their types, the parser leaves the names of counters as they are.
    for family in text_string_to_metric_families(re.sub(r"(?m)^#.*$", "", text)):
        for sample in family.samples:
            labels = sorted(sample.labels.items())
            shown = ",".join(f"{name}={value}" for name, value in labels if name != "channel")
            values[f"{sample.name}{{{shown}}}"] += sample.value
    return dict(values)


def read_recording(path: Path) -> dict[str, list[str]]:
    parts = re.split(r"# GET (\S+)\n", path.read_text())[1:]
    return {path: text.splitlines() for path, text in zip(parts[::2], parts[1::2], strict=True)}
