"""The process, its store and its logins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import psutil

from leveret.core.history.history import FATES
from leveret.management.metrics.family import Family, Scene, Series
from leveret.management.metrics.text import Lines, heading, histogram, labels, sample, single
from leveret.management.views import erlang
from leveret.management.views.node import (
    file_handles,
    has_disk_alarm,
    show_memory,
    store_counts,
    uptime_seconds,
)
from leveret.management.views.redis import summarise
from leveret.operations.host import Host
from leveret.version import RABBITMQ_VERSION, VERSION

CHURN = {
    "connections_opened": "connection_created", "connections_closed": "connection_closed",
    "channels_opened": "channel_created", "channels_closed": "channel_closed",
    "queues_declared": "queue_declared", "queues_created": "queue_created",
    "queues_deleted": "queue_deleted",
}  # fmt: skip
# Name: its field in the management API, and its meaning.
STORE = {
    "io_read_ops": ("io_read_count", "Reads from the store"),
    "io_read_bytes": ("io_read_bytes", "Bytes read from the store"),
    "io_write_ops": ("io_write_count", "Commits"),
    "io_write_bytes": ("io_write_bytes", "Bytes committed, roughly"),
    "io_sync_ops": ("io_sync_count", "Commits, each of which is one sync"),
    "schema_db_disk_tx": ("mnesia_disk_tx_count", "Commits that changed a definition"),
    "msg_store_read": ("msg_store_read_count", "Messages read from the store"),
    "msg_store_write": ("msg_store_write_count", "Messages written to the store"),
}
# A database does no such thing, or does not tell.
NEVER_DONE = """
    io_seek_ops io_seek_time_seconds io_reopen_ops schema_db_ram_tx queue_index_read_ops
    queue_index_write_ops
"""
OUTCOMES = {"": (True, False), "_succeeded": (True,), "_failed": (False,)}


def _of_host(series: dict[str, tuple[str, Callable[[Host], float]]]) -> Family[Host]:
    return Family(
        lambda scene: [scene.host],
        lambda _: "",
        [Series(name, meaning, read) for name, (meaning, read) in series.items()],
    )


def _plain(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _churn(source: str, host: Host) -> int:
    return host.node.churn[source]


def _store_count(source: str, host: Host) -> int:
    return store_counts(host)[source]


def _read_seconds(host: Host) -> float:
    return host.storage.store.usage.reads.total


def _commit_seconds(host: Host) -> float:
    return host.storage.store.usage.commits.total


def _logins(scene: Scene) -> list[tuple[Host, str]]:
    protocols = {protocol for protocol, _ in scene.host.logins.outcomes}
    return [(scene.host, protocol) for protocol in sorted(protocols)]


def _count_logins(outcomes: tuple[bool, ...], row: tuple[Host, str]) -> int:
    return sum(row[0].logins.outcomes[row[1], outcome] for outcome in outcomes)


def _of_logins(
    prefix: str, things: Callable[[Scene], list[tuple[Host, str]]]
) -> Family[tuple[Host, str]]:
    series = [
        Series(f"{prefix}{name}_total", _plain(f"logins{name}"), partial(_count_logins, outcomes))
        for name, outcomes in OUTCOMES.items()
    ]
    return Family(things, lambda row: labels(protocol=row[1]), series, is_always_apart=True)


FAMILIES: dict[str, Family[Any]] = {
    "connection_churn_metrics": _of_host(
        {f"{name}_total": (_plain(name), partial(_churn, key)) for name, key in CHURN.items()}
    ),
    "node_coarse_metrics": _of_host({
        "process_open_fds": ("Open file descriptors", lambda _: file_handles()[0]),
        "process_resident_memory_bytes": ("Memory used", lambda h: h.resources.memory_used()),
        "disk_space_available_bytes": ("Free disk space", lambda h: h.resources.disk_free()),
    }),
    "node_metrics": _of_host({
        "process_max_fds": ("Limit on file descriptors", lambda _: file_handles()[1]),
        "resident_memory_limit_bytes": ("Memory watermark", lambda h: h.resources.memory_limit),
        "disk_space_available_limit_bytes": ("Disk watermark", lambda h: h.resources.disk_limit),
        "erlang_uptime_seconds": ("Time since the start", uptime_seconds),
    }),
    "node_persister_metrics": _of_host({
        **{
            f"{name}_total": (meaning, partial(_store_count, source))
            for name, (source, meaning) in STORE.items()
        },
        "io_read_time_seconds_total": ("Time in reads", _read_seconds),
        "io_write_time_seconds_total": ("Time in commits", _commit_seconds),
        "io_sync_time_seconds_total": ("Time in commits", _commit_seconds),
        **{f"{name}_total": ("Always 0", lambda _: 0) for name in NEVER_DONE.split()},
    }),
    "auth_attempt_metrics": _of_logins("auth_attempts", _logins),
    # Sources are not tracked, which is RabbitMQ's default too.
    "auth_attempt_detailed_metrics": _of_logins("auth_attempts_detailed", lambda _: []),
}  # fmt: skip


def identity(host: Host, endpoint: str) -> Lines:
    node = host.node
    names = labels(
        rabbitmq_node=node.name, rabbitmq_cluster=node.cluster_name(),
        rabbitmq_cluster_permanent_id=node.cluster_name(), rabbitmq_endpoint=endpoint,
    )  # fmt: skip
    versions = labels(
        rabbitmq_version=RABBITMQ_VERSION, prometheus_plugin_version=RABBITMQ_VERSION,
        prometheus_client_version=VERSION, erlang_version=erlang.VERSION_NUMBER,
        leveret_version=VERSION,
    )  # fmt: skip
    yield single("rabbitmq_identity_info", "The node and its cluster", 1, names, "untyped")
    yield single("rabbitmq_build_info", "Versions", 1, versions, "untyped")


def health(scene: Scene) -> Lines:
    host, node = scene.host, scene.host.node
    for name, meaning, is_set in (
        ("memory_used_watermark", "The memory alarm", "memory" in node.alarms),
        ("free_disk_space_watermark", "The disk alarm, or a failing store", has_disk_alarm(node)),
        ("file_descriptor_limit", "Always 0: there is no such alarm", False),
    ):
        yield single(f"rabbitmq_alarms_{name}", meaning, is_set, kind="untyped")
    yield single(
        "rabbitmq_unreachable_cluster_peers_count", "Always 0: a silent node is no member", 0
    )
    yield single("rabbitmq_queues", "Queues", node.count_queues())
    yield single("process_start_time_seconds", "Its start", int(psutil.Process().create_time()))
    commits, lag = host.storage.store.usage.commits, host.resources.loop_lag
    yield histogram("leveret_commit_duration_seconds", "How long commits took", commits)
    yield histogram("leveret_loop_lag_seconds", "How late a timer of the event loop was", lag)
    dropped = "leveret_messages_dropped_total"
    yield heading(dropped, "Messages that the broker itself discarded")
    for reason in FATES:
        yield sample(dropped, node.archive.drops[reason], labels(reason=reason))
    yield single(
        "leveret_unpaired_counts_total",
        "Counts that a series by channel, or by exchange and queue, had no room for",
        node.meters.unpaired,
    )


def memory(host: Host) -> Lines:
    parts = show_memory(host)
    yield single("rabbitmq_memory_binary_heap_bytes", "Memory for messages", parts["binary"])
    yield single("rabbitmq_memory_other_system_bytes", "All other memory", parts["other_system"])


def redis(scene: Scene) -> Lines:
    totals: dict[str, int] = {}
    for vhost in scene.vhosts:
        if vhost.serves_redis or vhost.count_keys():
            totals = {name: totals.get(name, 0) + n for name, n in summarise(vhost).items()}
        yield ""
    for name, total in totals.items():
        yield single(f"leveret_redis_{name}", _plain(name), total)
