"""The keys that RabbitMQ knows and that do nothing here.

A name stands for its whole family, `*` for anything, and `TLS` for each family of TLS options.
"""

import difflib
import re
from fnmatch import fnmatchcase

from leveret.config.conf import Setting
from leveret.config.given import Given
from leveret.core.base.errors import StartupError

_TLS = re.compile(
    r"^(ssl_options|(management|prometheus|web_mqtt|web_stomp)\.ssl"
    r"|management\.listener\.ssl_opts|definitions\.tls"
    r"|auth_http\.ssl_options|auth_ldap\.ssl_options)\b"
)
# The values that describe what Leveret always does, and the keys that may have them.
ALREADY_SO = {
    "local* http* rabbit*_local_filesystem rabbit*_https": "definitions.import_backend",
    "rss": "vm_memory_calculation_strategy",
    "amqp_0_9_1": "event_exchange.protocol",
    "rfc3164": "log.syslog.protocol",
    "none": "tcp_listen_options TLS",
    "true": """
        tcp_listen_options.nodelay TLS.secure_renegotiate TLS.reuse_sessions
        deprecated_features.permit.management_metrics_collection
        tcp_listen_options.send_timeout_close
    """,
    "false": """
        hipe_compile log.journald *.proxy_protocol reverse_dns_lookups ssl_allow_poodle_attack
        TLS.crl_check
    """,
}
# Ignoring one of these would admit clients that RabbitMQ refuses, or refuse them all.
REFUSED = """
    auth_backends auth_cache auth_http auth_ldap auth_mechanisms auth_oauth2
    definitions.import_backend http_dispatch.auth_backends *.proxy_protocol
    trust_store TLS.cacerts TLS.cert TLS.certs_keys TLS.crl_check TLS.key
    TLS.partial_chain TLS.psk_identity TLS.sni_fun TLS.sni_hosts TLS.verify_fun
"""
# The reason, and the keys that get a warning with it.
IGNORED = {
    "which concerns only Erlang": """
        background_gc_enabled background_gc_target_interval channel_operation_timeout
        channel_tick_interval credentials_obfuscation credit_flow_default_credit
        default_worker_pool_size delegate_count disk_monitor_failure_retries
        disk_monitor_failure_retry_interval distributed_cookie distribution erlang hipe_compile
        kernel lager log.error_logger_format_depth log.summarize_process_state
        management.db_cache_multiplier management.delegate_count memory_monitor_interval
        net_ticktime nodename num_acceptors socket_writer sysmon_handler tcp_listen_options
        stream.num_acceptors stream.tcp_listen_options vhost_restart_strategy
        vm_memory_calculation_strategy mqtt.num_acceptors stomp.num_acceptors
        mqtt.tcp_listen_options stomp.tcp_listen_options web_*.cowboy_opts web_*.num_acceptors
        web_*.tcp.backlog web_*.use_file_handle_cache
        *.inactivity_timeout *.max_keepalive *.request_timeout *.shutdown_timeout
        TLS.backlog TLS.bypass_pem_cache TLS.log_alert TLS.log_level
    """,
    "which Leveret leaves to OpenSSL": """
        ssl_allow_poodle_attack TLS.depth TLS.dh TLS.fail_if_no_peer_cert TLS.honor_ecc_order
        TLS.reuse_session TLS.reuse_sessions TLS.secure_renegotiate
    """,
    "since Leveret has its own storage": """
        classic_queue dead_letter_worker_consumer_prefetch default_policies.*.classic_queues
        default_policies.*.max_in_memory_* lazy_queue_explicit_gc_run_operation_threshold
        message_store_shutdown_timeout metadata_store mnesia_table_loading_retry_limit
        mnesia_table_loading_retry_timeout msg_store_credit_disc_bound
        queue_explicit_gc_run_operation_threshold queue_index_embed_msgs_below
        queue_index_max_journal_entries stream.data_dir stream.read_ahead
        mqtt.retained_message_store_dets_sync_interval
        stream.credits_required_for_unblocking stream.initial_credits
        vm_memory_high_watermark_paging_ratio
    """,
    "since Leveret's nodes form a cluster only through --store": """
        aten aws cluster_formation cluster_keepalive_interval cluster_limits
        cluster_partition_handling management.restrictions.quorum_queue_replica_operations
        mirroring_sync_batch_size mirroring_sync_max_throughput queue_leader_locator
        queue_master_locator quorum_queue raft stream.replication
    """,
    "since Leveret's counters are right at once": "collect_statistics collect_statistics_interval",
    "which mqtt.max_session_expiry_interval_seconds has replaced": "mqtt.subscription_ttl",
    "since Leveret's log is simpler": """
        log_levels log.channel log.connection log.console.color_esc_seqs log.console.use_colors
        log.default.rotation log.federation log.journald log.mirroring log.queue log.ra
        log.syslog.multiline_mode log.syslog.protocol log.syslog.ssl_options log.upgrade
        log.*.formatter.plaintext log.*.formatter.single_line
    """,
    "since Leveret lacks that feature": """
        amqp1_0 deprecated_features event_exchange federation
        management.require_auth_for_api_reference message_interceptors.outgoing
        reverse_dns_lookups runtime_parameters shovel stomp.trailing_lf
        stream.ssl_cert_login tracing track_auth_attempt_source
        *.filter_aggregated_queue_metrics_pattern TLS.crl_sources
    """,
}


def judge(given: Given) -> list[str]:
    """Returns warnings about the keys that nothing has asked for, or raises StartupError."""
    return [
        f"{setting.where}: ignoring {setting.key}, {_why_ignored(setting, given.asked)}"
        for setting in given.left_over()
        if not any(
            _is_among(setting.value, values) and _is_among(setting.key, keys)
            for values, keys in ALREADY_SO.items()
        )
    ]


def _why_ignored(setting: Setting, working: list[str]) -> str:
    key = setting.key.lower()
    if _is_among(key, REFUSED):
        raise StartupError(
            f"{setting.where}: Leveret does not support {setting.key}, "
            "and to ignore it would change who is admitted"
        )
    for reason, families in IGNORED.items():
        if _is_among(key, families):
            return reason
    # The log's keys have changed from version to version, and a slip in one admits nobody.
    if not setting.is_checked or key.startswith("log."):
        return "which Leveret does not know"
    known = [*working, *" ".join([REFUSED, *IGNORED.values()]).split()]
    hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, known, 1))
    raise StartupError(f"{setting.where}: unknown key '{setting.key}'{hint}")


def _is_among(key: str, families: str) -> bool:
    forms = {key.lower(), _TLS.sub("TLS", key.lower())}
    return any(fnmatchcase(f"{form}.", f"{each}.*") for each in families.split() for form in forms)
