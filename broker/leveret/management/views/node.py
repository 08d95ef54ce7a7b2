"""The node, and sums over its vhosts."""

import asyncio
import os
import sys

import psutil

from leveret.config.places import BUILT_IN_PLUGINS
from leveret.core.routing.exchange import DELAYED, ROUTING_TYPES
from leveret.core.vhost import Vhost
from leveret.management.call import Call
from leveret.management.views import erlang, totals
from leveret.operations import entities
from leveret.operations.entities import Json
from leveret.operations.host import Host
from leveret.version import VERSION

EXCHANGE_TYPES = [
    {"name": name, "description": f"{name} exchange", "enabled": True}
    for name in (*ROUTING_TYPES, DELAYED)
]


def listeners(host: Host) -> list[Json]:
    return [
        {
            "node": host.node.name,
            "protocol": protocol,
            "ip_address": listening.getsockname()[0],
            "port": listening.getsockname()[1],
            "socket_opts": {"backlog": host.config.backlog, "nodelay": True},
            "tls": protocol in host.config.tls,
        }
        for protocol, group in host.sockets.items()
        for listening in group
    ]


def contexts(host: Host) -> list[Json]:
    return [
        {
            "node": each["node"],
            "description": "Prometheus" if each["protocol"] == "http/prometheus" else "Management",
            "path": host.config.path_prefix or "/",
            "ip": each["ip_address"],
            "port": str(each["port"]),
            "ssl_opts": [],
        }
        for each in listeners(host)
        if each["protocol"].startswith("http")
    ]


def uptime_seconds(host: Host) -> float:
    return asyncio.get_running_loop().time() - host.started_at


def file_handles() -> tuple[int, int]:
    """How many are open, and how many may be."""
    if sys.platform == "win32":
        return psutil.Process().num_handles(), 1 << 24
    return psutil.Process().num_fds(), os.sysconf("SC_OPEN_MAX")


def show_node(call: Call) -> Json:
    host, node, resources = call.host, call.node, call.host.resources
    open_files, max_files = file_handles()
    gauges = {
        "mem_used": resources.memory_used(),
        "disk_free": resources.disk_free(),
        "fd_used": open_files,
    }
    return {
        **erlang.VERSIONS,
        **erlang.NODE,
        **erlang.zeros(" ".join(gauges)),
        **gauges,
        **call.rates.details("churn", totals.churn(node)),
        "name": node.name,
        "type": "disc" if node.is_persistent else "ram",
        "running": True,
        "being_drained": False,
        "os_pid": str(os.getpid()),
        "uptime": int(uptime_seconds(host) * 1000),
        "processors": os.cpu_count(),
        "fd_total": max_files,
        "mem_limit": resources.memory_limit,
        "mem_alarm": "memory" in node.alarms,
        "mem_calculation_strategy": "rss",
        "disk_free_limit": resources.disk_limit,
        "disk_free_alarm": "disk" in node.alarms or "store" in node.alarms,
        "alarms": node.alarms,
        "vhosts": sorted(node.vhosts),
        "rates_mode": "basic",
        "exchange_types": EXCHANGE_TYPES,
        "auth_mechanisms": [
            {"name": name, "description": f"SASL {name}", "enabled": True}
            for name in node.tuning.auth_mechanisms
        ],
        "applications": [{"name": "leveret", "description": "Leveret", "version": VERSION}],
        "enabled_plugins": BUILT_IN_PLUGINS,
        "contexts": contexts(host),
        "log_files": ["<stdout>"],
        "db_dir": str(host.config.data_dir.resolve()) if host.config.data_dir else "",
        "config_files": [str(path) for path in host.config.files],
    }


def vhost_traffic(call: Call, census: totals.Census, vhost: Vhost) -> Json:
    return call.rates.details(("vhost", vhost.name), totals.traffic(census.traffic[vhost.name]))


def vhost_depth(call: Call, vhost: Vhost) -> Json:
    return call.rates.details(("vhost", vhost.name), totals.depth(vhost.queues.values()))


def show_vhost(call: Call, census: totals.Census, vhost: Vhost) -> Json:
    octets = totals.octets(census.connections_to([vhost]))
    return {
        **entities.show_vhost(vhost),
        **vhost_depth(call, vhost),
        **call.rates.details(("vhost", vhost.name), octets),
        "message_stats": vhost_traffic(call, census, vhost),
        "default_queue_type": vhost.default_queue_type,
        "protected_from_deletion": False,
        "tracing": False,
        "cluster_state": {call.node.name: "running"},
    }


def add_up(rows: list[Json]) -> Json:
    """Sum totals, and their rates."""
    return {
        name: add_up([row[name] for row in rows])
        if isinstance(value, dict)
        else round(sum(row[name] for row in rows), 1)
        for name, value in (rows[0].items() if rows else ())
    }
