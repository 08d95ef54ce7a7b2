"""Prometheus metrics, under the names that RabbitMQ's dashboards read."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from aiohttp import hdrs, web
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from leveret.core.base.counters import Counters, SizeHistogram
from leveret.core.base.text import to_bytes
from leveret.core.node import Node
from leveret.core.queues.queue import Queue
from leveret.management.views import erlang, totals
from leveret.management.views.node import add_up, file_handles, show_memory, uptime_seconds
from leveret.management.views.redis import summarise
from leveret.operations.host import Host
from leveret.operations.slices import sliced
from leveret.version import RABBITMQ_VERSION, VERSION

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
AMQP = "amqp091"
CHURN = {
    "connections_opened": "connection_created", "connections_closed": "connection_closed",
    "channels_opened": "channel_created", "channels_closed": "channel_closed",
    "queues_declared": "queue_declared", "queues_created": "queue_created",
    "queues_deleted": "queue_deleted",
}  # fmt: skip
BY_PROTOCOL = {
    "received": "publish", "received_confirm": "publish_confirm", "confirmed": "confirm",
    "unroutable_dropped": "drop_unroutable", "unroutable_returned": "return_unroutable",
}  # fmt: skip
BY_QUEUE_TYPE = {
    "acknowledged": "ack", "delivered": "deliver_get", "redelivered": "redeliver",
    "delivered_consume_manual_ack": "deliver", "delivered_consume_auto_ack": "deliver_no_ack",
    "delivered_get_manual_ack": "get", "delivered_get_auto_ack": "get_no_ack",
    "get_empty": "get_empty",
}  # fmt: skip
# Name: its family at /metrics/detailed, and its reading.
QUEUE_GAUGES: dict[str, tuple[str, Callable[[Queue], int]]] = {
    "messages_ready": ("queue_coarse_metrics", lambda queue: queue.ready),
    "messages_unacked": ("queue_coarse_metrics", lambda queue: queue.unacked),
    "messages": ("queue_coarse_metrics", lambda queue: queue.total()),
    "consumers": ("queue_consumer_count", lambda queue: len(queue.consumers)),
    "messages_ready_bytes": ("queue_metrics", lambda queue: queue.ready_bytes),
    "messages_unacked_bytes": ("queue_metrics", lambda queue: queue.unacked_bytes),
    "messages_bytes": ("queue_metrics", lambda queue: queue.total_bytes()),
}


class _Scrape(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


async def scrape(host: Host, request: web.Request) -> web.Response:
    endpoint = request.match_info.get("endpoint", "aggregated")
    node, metrics = host.node, list(_identity(host.node, endpoint))
    if endpoint == "detailed":
        families, vhosts = request.query.getall("family", []), request.query.getall("vhost", [])
        queues = [
            queue for queue in node.queues() if not vhosts or queue.context.vhost_name in vhosts
        ]
        names = [name for name, (family, _) in QUEUE_GAUGES.items() if family in families]
        metrics += await _per_queue("detailed_queue", names, queues)
    elif endpoint == "memory-breakdown":
        memory = show_memory(host)
        metrics.append(_gauge("memory_binary_heap_bytes", memory["binary"]))
        metrics.append(_gauge("memory_other_system_bytes", memory["other_system"]))
    else:
        census = await totals.take_census(node)
        metrics += [*_resources(host), *_objects(node, census), *await _traffic(node, census)]
        metrics += _redis(node)
        if endpoint == "per-object" or host.config.http.per_object_metrics:
            metrics += await _per_queue("queue", list(QUEUE_GAUGES), node.queues())
        else:
            queues = node.queues()
            metrics += [
                _gauge(f"queue_{name}", sum(map(read, queues)))
                for name, (_, read) in QUEUE_GAUGES.items()
            ]
    body = await asyncio.to_thread(generate_latest, _Scrape(metrics))
    return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE})


def _label(text: str) -> str:
    return to_bytes(text).decode(errors="backslashreplace")


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, *labels: str
) -> GaugeMetricFamily | CounterMetricFamily:
    return kind(f"rabbitmq_{name}", name.replace("_", " ").capitalize(), labels=labels)


def _gauge(name: str, value: float, **labels: str) -> Metric:
    family = _family(GaugeMetricFamily, name, *labels)
    family.add_metric([_label(each) for each in labels.values()], value)
    return family


def _counter(name: str, value: float, **labels: str) -> Metric:
    family = _family(CounterMetricFamily, name, *labels)
    family.add_metric(list(labels.values()), value)
    return family


def _identity(node: Node, endpoint: str) -> Iterator[Metric]:
    yield _gauge(
        "identity_info", 1, rabbitmq_node=node.name, rabbitmq_cluster=node.cluster_name(),
        rabbitmq_cluster_permanent_id=node.cluster_name(), rabbitmq_endpoint=endpoint,
    )  # fmt: skip
    yield _gauge(
        "build_info", 1, rabbitmq_version=RABBITMQ_VERSION, leveret_version=VERSION,
        prometheus_plugin_version=RABBITMQ_VERSION, erlang_version=erlang.VERSION_NUMBER,
    )  # fmt: skip


def _resources(host: Host) -> Iterator[Metric]:
    resources, alarms = host.resources, host.node.alarms
    open_files, max_files = file_handles()
    yield _gauge("process_open_fds", open_files)
    yield _gauge("process_max_fds", max_files)
    yield _gauge("process_resident_memory_bytes", resources.memory_used())
    yield _gauge("resident_memory_limit_bytes", resources.memory_limit)
    yield _gauge("disk_space_available_bytes", resources.disk_free())
    yield _gauge("disk_space_available_limit_bytes", resources.disk_limit)
    for name, outcomes in (("", (True, False)), ("_succeeded", (True,)), ("_failed", (False,))):
        family = _family(CounterMetricFamily, f"auth_attempts{name}", "protocol")
        for protocol in sorted({protocol for protocol, _ in host.logins.outcomes}):
            family.add_metric([protocol], sum(host.logins.outcomes[protocol, o] for o in outcomes))
        yield family
    yield _gauge("erlang_uptime_seconds", uptime_seconds(host))
    yield _gauge("alarms_memory_used_watermark", "memory" in alarms)
    yield _gauge("alarms_free_disk_space_watermark", "disk" in alarms or "store" in alarms)


def _objects(node: Node, census: totals.Census) -> Iterator[Metric]:
    channels = [channel for connection in census.connections for channel in connection.channels]
    consumers = sum(len(channel.consumers) for channel in channels)
    yield _gauge("connections", len(census.connections))
    yield _gauge("channels", len(channels))
    yield _gauge("consumers", consumers)
    yield _gauge("queues", len(node.queues()))
    yield _gauge("global_consumers", consumers, protocol=AMQP)
    yield _gauge(
        "global_publishers", sum(each.counters.publish > 0 for each in channels), protocol=AMQP
    )
    churn = totals.churn(node)
    for name, source in CHURN.items():
        yield _counter(name, churn[source])


def _redis(node: Node) -> list[Metric]:
    summaries = [
        summarise(vhost) for vhost in node.vhosts.values() if vhost.serves_redis or vhost.keys()
    ]
    return [
        GaugeMetricFamily(f"leveret_redis_{name}", name.replace("_", " ").capitalize(), total)
        for name, total in add_up(summaries).items()
    ]


async def _traffic(node: Node, census: totals.Census) -> list[Metric]:
    overall, by_type = Counters(), {name: Counters() for name in ("classic", "quorum", "stream")}
    for counters in census.traffic.values():
        overall.absorb(counters)
    for vhost in node.vhosts.values():
        for queue_type, counters in vhost.deleted_queues.items():
            by_type[queue_type].absorb(counters)
    async for queue in sliced(node.queues()):
        by_type[queue.type].absorb(queue.counters)
    metrics = [
        _counter(f"global_messages_{name}", overall.to_dict()[source], protocol=AMQP)
        for name, source in BY_PROTOCOL.items()
    ]
    routed = sum(counters.publish for counters in by_type.values())
    metrics.append(_counter("global_messages_routed", routed, protocol=AMQP))
    for name, source in BY_QUEUE_TYPE.items():
        family = _family(CounterMetricFamily, f"global_messages_{name}", "protocol", "queue_type")
        for queue_type, counters in by_type.items():
            family.add_metric([AMQP, f"rabbit_{queue_type}_queue"], counters.to_dict()[source])
        metrics.append(family)
    sizes = HistogramMetricFamily(
        "rabbitmq_message_size_bytes", "Sizes of bodies", labels=["protocol"]
    )
    bounds = [*map(str, SizeHistogram.BOUNDS), "+Inf"]
    buckets = list(zip(bounds, accumulate(node.message_sizes.counts), strict=True))
    sizes.add_metric([AMQP], buckets, node.message_sizes.total)
    return [*metrics, sizes]


async def _per_queue(prefix: str, names: list[str], queues: list[Queue]) -> list[Metric]:
    families = {
        name: _family(GaugeMetricFamily, f"{prefix}_{name}", "vhost", "queue") for name in names
    }
    info = _family(
        GaugeMetricFamily, f"{prefix}_info", "vhost", "queue", "queue_type", "membership"
    )
    async for queue in sliced(queues):
        labels = [_label(queue.context.vhost_name), _label(queue.name)]
        info.add_metric([*labels, f"rabbit_{queue.type}_queue", "leader"], 1)
        for name, family in families.items():
            family.add_metric(labels, QUEUE_GAUGES[name][1](queue))
    return [*families.values(), info]
