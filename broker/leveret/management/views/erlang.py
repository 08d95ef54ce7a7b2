"""Fields that describe the Erlang runtime. Monitoring tools need them present, so they are zero."""

import ssl

from leveret.operations.entities import Json
from leveret.version import RABBITMQ_VERSION, VERSION

VERSION_NUMBER = "27.0"  # Tools parse this, and refuse what is not a version.


def zeros(names: str) -> Json:
    return {
        key: value
        for name in names.split()
        for key, value in (
            (name, 0.0 if name.endswith("avg_time") else 0),
            (f"{name}_details", {"rate": 0.0}),
        )
    }


PROCESS = {
    "garbage_collection": dict.fromkeys(
        ("fullsweep_after", "max_heap_size", "min_bin_vheap_size", "min_heap_size", "minor_gcs"), 0
    ),
    **zeros("reductions"),
}
VERSIONS = {
    "rabbitmq_version": RABBITMQ_VERSION,
    "erlang_version": VERSION_NUMBER,
    "erlang_full_version": f"No Erlang: this is Leveret {VERSION}",
    "crypto_lib_version": ssl.OPENSSL_VERSION,
    "leveret_version": VERSION,
}
MEMORY_PARTS = """
    connection_readers connection_writers connection_channels connection_other quorum_queue_procs
    quorum_queue_dlx_procs stream_queue_procs stream_queue_replica_reader_procs
    stream_queue_coordinator_procs queue_procs plugins metadata_store other_proc metrics mgmt_db
    quorum_ets mnesia metadata_store_ets other_ets msg_index code atom allocated_unused
    reserved_unallocated
"""
NODE = {
    "partitions": [],
    "cluster_links": [],
    "net_ticktime": 0,
    "proc_total": 1 << 20,  # Dashboards divide by it.
    "run_queue": 0,
    "sockets_total": 0,
    "metrics_gc_queue_length": {},
    "ra_open_file_metrics": {},
    **zeros("""
        sockets_used proc_used gc_num gc_bytes_reclaimed context_switches io_read_avg_time
        io_write_avg_time io_sync_avg_time io_seek_count io_seek_avg_time io_reopen_count
        mnesia_ram_tx_count queue_index_write_count queue_index_read_count
    """),
}
