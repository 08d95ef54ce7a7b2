"""The keys of rabbitmq.conf that RabbitMQ knows and that change nothing here."""

# Key: the value that describes what Leveret always does.
ALREADY_SO = {
    "log.console": "true", "log.file": "false", "tcp_listen_options.nodelay": "true",
    "management.listener.ssl": "false", "definitions.import_backend": "local_filesystem",
    "management_agent.disable_metrics_collector": "false",
}  # fmt: skip
# Ignoring one of these would admit clients that RabbitMQ refuses, or refuse them all.
REFUSED = (
    "auth_backends", "auth_ldap", "auth_http", "auth_oauth2", "auth_cache", "proxy_protocol",
    "definitions.import_backend", "definitions.https", "management.listener.ssl",
    "management.oauth_enabled", "default_users",
)  # fmt: skip
# RabbitMQ's other keys, and families of keys.
MEANINGLESS = [
    "amqp1_0", "aten", "background_gc_enabled", "background_gc_target_interval",
    "channel_max_per_node", "channel_operation_timeout", "channel_tick_interval", "classic_queue",
    "cluster_formation", "cluster_keepalive_interval", "cluster_limits",
    "cluster_partition_handling", "cluster_tags", "collect_statistics",
    "collect_statistics_interval", "credential_validator", "credit_flow_default_credit",
    "dead_letter_worker_consumer_prefetch", "default_limits", "default_policies",
    "default_worker_pool_size", "definitions", "delegate_count", "deprecated_features",
    "disk_monitor_failure_retries", "disk_monitor_failure_retry_interval", "distribution",
    "federation", "hipe_compile", "initial_frame_max", "kernel", "lager",
    "lazy_queue_explicit_gc_run_operation_threshold", "link_max_per_session", "log", "log_levels",
    "management.cors", "management.csp", "management.disable_stats",
    "management.enable_queue_totals", "management.headers", "management.hsts", "management.http",
    "management.http_log_dir", "management.listener", "management.login_session_timeout",
    "management.rates_mode", "management.restrictions", "management.sample_retention_policies",
    "management.ssl", "management.tcp", "management_agent", "memory_monitor_interval",
    "message_interceptors", "mirroring_sync_batch_size", "mirroring_sync_max_throughput",
    "mnesia_table_loading_retry_limit", "mnesia_table_loading_retry_timeout", "mqtt",
    "msg_store_credit_disc_bound", "net_ticktime", "node_tags", "num_acceptors", "prometheus",
    "queue_explicit_gc_run_operation_threshold", "queue_index_embed_msgs_below",
    "queue_index_max_journal_entries", "queue_leader_locator", "queue_master_locator",
    "quorum_queue", "raft", "ranch_connection_max", "reverse_dns_lookups",
    "session_max_per_connection", "shovel", "socket_writer", "ssl_cert_login_san_index",
    "ssl_cert_login_san_type", "ssl_handshake_timeout", "ssl_options", "stomp", "stream",
    "sysmon_handler", "tcp_listen_options", "track_auth_attempt_source", "vhost_max",
    "vhost_restart_strategy", "vm_memory_calculation_strategy",
    "vm_memory_high_watermark_paging_ratio", "web_mqtt", "web_stomp",
]  # fmt: skip
