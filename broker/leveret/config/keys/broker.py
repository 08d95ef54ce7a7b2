"""Limits, alarms, features, names and definitions."""

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.keys.listeners import CLIENT_TLS_KEYS, read_tls_choices
from leveret.config.model import Amount, Config, Download
from leveret.config.tls import Tls
from leveret.core.base.tuning import LARGEST_MAX_MESSAGE_SIZE, Tuning
from leveret.core.queues.arguments import QUEUE_TYPES

_LARGEST_FRAME = 2**27
_HASHES = values.one_of("sha", "sha224", "sha256", "sha384", "sha512")
_SWITCHES = {
    **{f"queue_types.{name}.enabled": name for name in QUEUE_TYPES},
    "exchange_types.local_random.enabled": "x-local-random",
    **{
        f"deprecated_features.permit.{name}": name
        for name in (
            "global_qos",
            "transient_nonexcl_queues",
            "queue_master_locator",
            "amqp_address_v1",
        )
    },
}


def _share(text: str) -> Amount:
    return Amount(share=values.share(text))


def _size(text: str) -> Amount:
    return Amount(values.size(text))


def _frame_size(text: str) -> int:
    return values.integer(4096, _LARGEST_FRAME)(str(values.byte_count(text) or _LARGEST_FRAME))


def _queue_type(text: str) -> str:
    return values.one_of(*QUEUE_TYPES)(text.removeprefix("rabbit_").removesuffix("_queue"))


_CONFIG_KEYS: Attributes = {
    "shovel.topology.predeclared": ("shovels_predeclared", values.boolean),
    "vm_memory_high_watermark.relative": ("memory_watermark", _share),
    "vm_memory_high_watermark.absolute": ("memory_watermark", _size),
    "disk_free_limit.relative": ("disk_free_limit", _share),
    "disk_free_limit.absolute": ("disk_free_limit", _size),
    "total_memory_available_override_value": ("total_memory", values.size),
    "cluster_name": ("cluster_name", str),
    "cluster_formation.target_cluster_size_hint": ("target_cluster_size", values.integer(1)),
    "product.name": ("product_name", str),
    "product.version": ("product_version", str),
    "prevent_startup_if_node_was_reset": ("refuses_emptied_data", values.boolean),
    "definitions.skip_if_unchanged": ("skip_unchanged_definitions", values.boolean),
    "definitions.hashing.algorithm": (
        "definitions_hashing",
        lambda text: "sha1" if _HASHES(text) == "sha" else _HASHES(text),
    ),
}
_TUNING_KEYS: Attributes = {
    "heartbeat": ("heartbeat_seconds", values.integer(0, 65535)),
    "frame_max": ("frame_max", _frame_size),
    "initial_frame_max": ("initial_frame_max", _frame_size),
    "channel_max": ("channel_max", values.integer(0, 65535)),
    "consumer_max_per_channel": ("consumer_max_per_channel", values.integer(0)),
    "session_max_per_connection": ("session_max_per_connection", values.integer(1, 2**16)),
    "link_max_per_session": ("link_max_per_session", values.integer(1, 2**32 - 1)),
    "handshake_timeout": ("handshake_timeout", lambda t: min(values.integer(1)(t), 3_600_000)),
    "tcp_listen_options.send_timeout": ("send_timeout", values.integer(1, 2**31 - 1)),
    "consumer_timeout": ("consumer_timeout", values.integer(1)),
    "max_message_size": ("max_message_size", values.integer(1, LARGEST_MAX_MESSAGE_SIZE)),
    "channel_max_per_node": ("max_channels", values.integer(0)),
    "cluster_queue_limit": ("max_queues", values.integer(0)),
    "cluster_exchange_limit": ("max_exchanges", values.integer(0)),
    "vhost_max": ("max_vhosts", values.integer(0)),
    "history.size": ("history_size", values.byte_count),
    "dropped.size": ("dropped_size", values.byte_count),
    "default_queue_type": ("default_queue_type", _queue_type),
    "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration": (
        "relaxed_redeclaration",
        values.boolean,
    ),
    # These two stand for `default_consumer_prefetch`, which only advanced.config has.
    "default_consumer_prefetch.false": ("default_prefetch", values.integer(0, 65535)),
    "default_consumer_prefetch.true": ("default_shared_prefetch", values.integer(0, 65535)),
}


def read(config: Config, given: Given) -> None:
    given.fill(config, _CONFIG_KEYS)
    config.node_tags = given.each("node_tags.*", str)
    config.cluster_tags = given.each("cluster_tags.*", str)
    _read_tuning(config.tuning, given)
    _read_definitions(config, given)


def _read_tuning(tuning: Tuning, given: Given) -> None:
    given.fill(tuning, _TUNING_KEYS)
    limits = [given.get(f"{each}connection_max", values.integer(0)) for each in ("", "ranch_")]
    tuning.connection_max = min((n for n in limits if n is not None), default=tuning.connection_max)
    tuning.server_properties = given.each("server_properties.*", str)
    tuning.disabled = frozenset(
        name for key, name in _SWITCHES.items() if given.get(key, values.boolean) is False
    )
    for stamp in ("timestamp", "routing_node"):
        key = f"message_interceptors.incoming.set_header_{stamp}.overwrite"
        if (overwrites := given.get(key, values.boolean)) is not None:
            tuning.stamps[stamp] = overwrites


def _read_definitions(config: Config, given: Given) -> None:
    """Every source that is named is imported, in RabbitMQ's order."""

    def add_path(key: str) -> None:
        path = given.get(key, values.path)
        if path and str(path) != "none" and path not in config.definitions:
            config.definitions.append(path)

    add_path("load_definitions")
    add_path("definitions.local.path")
    tls = Tls(verify=True)
    given.fill(tls, CLIENT_TLS_KEYS, "definitions.tls.")
    config.warnings += read_tls_choices(tls, given, "definitions.tls")
    if url := given.get("definitions.https.url", str):
        config.definitions.append(Download(url, tls))
    add_path("management.load_definitions")
