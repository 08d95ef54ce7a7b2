"""INFO, and the other questions about the server. A field with no true value here is left out."""

import os
import platform
import sys
from collections.abc import Callable

from leveret.core.base.text import to_text
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.scripts import engine_of
from leveret.protocols.resp.connection import RespConnection, connections
from leveret.protocols.resp.replies import verbatim
from leveret.protocols.resp.table import ALL_KEYS, NO_SCRIPT, Command
from leveret.version import REDIS_VERSION, VERSION

Fields = dict[str, object]


def _server(client: RespClient) -> Fields:
    vitals, now = client.node.vitals, client.node.clock.now()
    uptime = (now - vitals.started_at) // 1000
    return {
        "redis_version": REDIS_VERSION,
        "leveret_version": VERSION,
        "redis_mode": "standalone",
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "arch_bits": sys.maxsize.bit_length() + 1,
        "process_id": os.getpid(),
        "run_id": vitals.run_id,
        "tcp_port": vitals.ports.get("resp") or vitals.ports.get("resp/ssl", 0),
        "server_time_usec": now * 1000,
        "uptime_in_seconds": uptime,
        "uptime_in_days": uptime // 86_400,
    }


def _clients(client: RespClient) -> Fields:
    clients, databases = connections(client.node), client.logged_in().vhost.databases
    return {
        "connected_clients": len(clients),
        "maxclients": client.node.tuning.connection_max,
        "blocked_clients": sum(each.is_waiting() for each in clients),
        "tracking_clients": 0,
        "pubsub_clients": sum(each.subscriptions > 0 for each in clients),
        "watching_clients": sum(bool(each.watched) for each in clients),
        "total_watched_keys": sum(len(each.watches) for each in databases),
        "total_blocking_keys": sum(len(each.waiters) for each in databases),
        "total_blocking_keys_on_nokey": len(_read_by_groups(clients)),
    }


def _read_by_groups(clients: list[RespConnection]) -> set[tuple[int, bytes]]:
    """The keys whose deletion would wake a client."""
    return {
        (each.database_number, name)
        for each in clients
        if each.blocked is not None and each.command.name == "xreadgroup"
        for name in each.blocked.names
    }


def _memory(client: RespClient) -> Fields:
    """That of the whole process, which is what the watermark limits."""
    vitals = client.node.vitals
    sizes = {
        "used_memory": vitals.memory_used,
        "used_memory_rss": vitals.memory_used,
        "used_memory_peak": vitals.memory_peak,
        "total_system_memory": vitals.total_memory,
        "maxmemory": vitals.memory_limit,
    }
    fields: Fields = {}
    for name, size in sizes.items():
        fields |= {name: size, f"{name}_human": _for_humans(size)}
    engine = engine_of(client)
    return fields | {
        "used_memory_lua": engine.memory_used() if engine else 0,
        "number_of_cached_scripts": len(engine.cache.by_sha) if engine else 0,
        "maxmemory_policy": "noeviction",
    }


def _for_humans(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:.2f}{'BKMGTP'[power]}" if power else f"{size}B"


def _persistence(client: RespClient) -> Fields:
    return {
        "loading": 0,
        "async_loading": 0,
        "rdb_bgsave_in_progress": 0,
        "aof_enabled": int(client.node.is_persistent),
        "aof_rewrite_in_progress": 0,
        "aof_last_write_status": "err" if "store" in client.node.alarms else "ok",
    }


def _stats(client: RespClient) -> Fields:
    churn, clients = client.node.churn, connections(client.node)
    pubsub = client.logged_in().vhost.pubsub
    return {
        "total_connections_received": churn["redis_clients"],
        "total_commands_processed": churn["redis_requests"] + sum(c.requests for c in clients),
        "total_net_input_bytes": churn["redis_input"] + sum(c.bytes_received for c in clients),
        "total_net_output_bytes": churn["redis_output"] + sum(c.outbox.bytes_sent for c in clients),
        "rejected_connections": churn["redis_turned_away"],
        "evicted_keys": 0,
        "pubsub_channels": len(pubsub.channels.by_name),
        "pubsub_patterns": len(pubsub.patterns.by_name),
        "pubsubshard_channels": len(pubsub.shard_channels.by_name),
    }


def _cpu(client: RespClient) -> Fields:
    times = os.times()
    return {"used_cpu_sys": f"{times.system:.6f}", "used_cpu_user": f"{times.user:.6f}"}


def _keyspace(client: RespClient) -> Fields:
    return {
        f"db{each.number}": f"keys={len(each.keys)},expires={each.census.expiring},"
        f"avg_ttl={each.census.mean_time_left(client.now())}"
        for each in client.logged_in().vhost.databases
        if each.keys
    }


_SECTIONS: dict[str, Callable[[RespClient], Fields]] = {
    "Server": _server,
    "Clients": _clients,
    "Memory": _memory,
    "Persistence": _persistence,
    "Stats": _stats,
    "Replication": lambda _: {"role": "master", "connected_slaves": 0, "master_repl_offset": 0},
    "CPU": _cpu,
    "Modules": lambda _: {},
    "Cluster": lambda _: {"cluster_enabled": 0},
    "Keyspace": _keyspace,
}


def info(client: RespClient, words: list[bytes]) -> object:
    """INFO [section ...]"""
    wanted = {to_text(word.lower()) for word in words[1:]} or {"all"}
    sections = [
        f"# {title}\r\n" + "".join(f"{name}:{value}\r\n" for name, value in read(client).items())
        for title, read in _SECTIONS.items()
        if wanted & {title.lower(), "all", "default", "everything"}
    ]
    return verbatim("\r\n".join(sections))


def role(client: RespClient, words: list[bytes]) -> object:
    return ["master", 0, []]


def last_save(client: RespClient, words: list[bytes]) -> object:
    """The reply waits until every key is stored. With no store it is the start, as in Redis."""
    return (client.now() if client.node.is_persistent else client.node.vitals.started_at) // 1000


def time(client: RespClient, words: list[bytes]) -> object:
    seconds, milliseconds = divmod(client.now(), 1000)
    return [str(seconds), str(milliseconds * 1000)]


COMMANDS = [
    Command("info", info, -1),
    Command("lastsave", last_save, 1, ALL_KEYS),
    Command("role", role, 1, NO_SCRIPT),
    Command("time", time, 1),
]
