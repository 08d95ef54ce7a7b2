"""Why Leveret lacks some of RabbitMQ's commands."""

_REASONS = {
    "it needs Erlang, and Leveret runs on Python": """
        cipher_suites command_line_arguments decode decrypt_conf_value encode encrypt_conf_value
        environment erlang_cookie_hash erlang_cookie_sources erlang_version eval eval_file exec
        force_gc list_ciphers list_hashes maybe_stuck memory_breakdown observer remote_shell
        resolver_info runtime_thread_stats schema_info""",
    "it needs RabbitMQ's clustering, and Leveret's nodes join by sharing a database": """
        change_cluster_node_type discover_peers force_boot force_standalone_khepri_boot
        forget_cluster_node join_cluster metadata_store_status
        reconcile_vhosts rename_cluster_node update_cluster_nodes""",
    "it works on Raft's replicas, and Leveret's queues have none": """
        add_member check_if_new_quorum_queue_replicas_have_finished_initial_sync delete_member
        force_checkpoint grow quorum_status reclaim_quorum_memory shrink""",
    "signing keys come from the configuration or the provider": "add_signing_key add_uaa_key",
}


def explain(name: str) -> str:
    for reason, names in _REASONS.items():
        if name in names.split():
            return f"Leveret does not have the command '{name}': {reason}"
    return f"Leveret does not have the command '{name}'; try 'help'"
