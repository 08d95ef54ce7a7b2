"""CONFIG, INFO, COMMAND and CLIENT."""

import os
from urllib.parse import urlsplit

import pytest
import redis

from tests.helpers import connect_redis

EVENTS = "notify-keyspace-events"


@pytest.fixture
def client(leveret):
    with connect_redis(leveret, decode_responses=True) as opened:
        yield opened


def refusal(client, *words):
    with pytest.raises(redis.ResponseError) as caught:
        client.execute_command(*words)
    return str(caught.value)


@pytest.mark.parametrize("protocol", [2, 3])
def test_config_get_takes_several_patterns(leveret, protocol):
    client = connect_redis(leveret, protocol=protocol, decode_responses=True)
    assert client.config_get("MAXMEMORY-P*", "data?ases", "*-policy", "port", "nothing") == {
        "maxmemory-policy": "noeviction",
        "databases": "16",
        "port": str(urlsplit(leveret.redis_url).port),
    }


def test_config_and_info_say_whether_writes_are_stored(client, disk):
    stored = connect_redis(disk, decode_responses=True)
    assert stored.config_get("append*") == {"appendfsync": "always", "appendonly": "yes"}
    assert client.config_get("append*") == {"appendfsync": "no", "appendonly": "no"}
    assert (stored.info()["aof_enabled"], client.info()["aof_enabled"]) == (1, 0)
    before = stored.lastsave()
    disk.advance(100)
    assert (stored.lastsave() - before).total_seconds() >= 100


def test_config_follows_the_brokers_own_settings(configured):
    broker = configured(
        "redis.tcp.port = 0\nredis.notify_keyspace_events = Ex\nconnection_max = 77\n"
        "max_message_size = 5000\nvm_memory_high_watermark.absolute = 3GiB"
    )
    client = connect_redis(broker, decode_responses=True)
    assert client.config_get("maxclients", "maxmemory", "proto-*", EVENTS) == {
        "maxclients": "77", "maxmemory": str(3 << 30), "proto-max-bulk-len": "5000", EVENTS: "xE",
    }  # fmt: skip
    assert client.info("memory")["maxmemory_human"] == "3.00G"


def test_config_set_turns_notifications_on(leveret, client):
    listener = client.pubsub()
    listener.psubscribe("__keyevent@0__:*")
    listener.get_message(timeout=10)
    client.set("unheard", "x")
    client.config_set(EVENTS, "EA")
    client.set("lease", "x", ex=60)
    leveret.advance(61)
    heard = [listener.get_message(timeout=10) for _ in range(3)]
    assert [(each["channel"].partition(":")[2], each["data"]) for each in heard] == [
        ("set", "lease"), ("expire", "lease"), ("expired", "lease"),
    ]  # fmt: skip
    assert client.config_get(EVENTS) == {EVENTS: "AE"}


@pytest.mark.parametrize("ending", ["reset", "restart"])
def test_notifications_last_until(leveret, client, ending):
    client.config_set(EVENTS, "KEA")
    getattr(leveret, ending)()
    assert connect_redis(leveret, decode_responses=True).config_get(EVENTS) == {EVENTS: ""}


def test_notifications_take_a_tag_or_full_rights(leveret, api):
    api.add_user("narrow", patterns=["^a"] * 3)
    api.add_user("tagged", "administrator", patterns=["^a"] * 3)
    api.add_user("full")
    narrow, tagged, full = (
        connect_redis(leveret, username=name, password=name)
        for name in ("narrow", "tagged", "full")
    )
    assert "tag administrator" in refusal(narrow, "CONFIG", "SET", EVENTS, "KEA")
    assert tagged.config_set(EVENTS, "Kg")
    assert full.config_set(EVENTS, "")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("SET maxmemory-policy allkeys-lru", "leaves out eviction"),
        ("SET maxmemory-samples 5", "leaves out eviction"),
        (f"SET {EVENTS} KEA maxmemory 1", "vm_memory_high_watermark"),
        (f"SET {EVENTS} KS", "leaves out S, T, I and V"),
        (f"SET {EVENTS} Kq", "must be letters of"),
        ("SET timeout 0 timeout 0", "duplicate parameter"),
        ("SET timeout 0 save", "syntax error"),
        ("SET hz 10", "no such setting"),
        ("REWRITE", "never writes"),
        ("RESETSTAT", "only rise"),
    ],
)
def test_config_refuses_with_a_reason_and_changes_nothing(client, words, reason):
    assert reason in refusal(client, "CONFIG", *words.split())
    assert client.config_get(EVENTS) == {EVENTS: ""}


def test_config_set_accepts_what_already_holds(client):
    assert client.config_set("maxmemory-policy", "NoEviction", "save", "", "timeout", 0)


def test_info_describes_the_process(leveret, client):
    leveret.advance(2 * 86_400)
    info = client.info()
    assert (info["redis_version"], info["maxmemory_policy"]) == ("8.8.0", "noeviction")
    assert (info["process_id"], info["tcp_port"]) == (os.getpid(), urlsplit(leveret.redis_url).port)
    assert info["uptime_in_days"] == 2
    assert 10**7 < info["used_memory"] <= info["used_memory_peak"] < info["total_system_memory"]
    assert client.info("cluster", "modules") == {"cluster_enabled": 0}
    assert client.execute_command("ROLE") == ["master", 0, []]


def test_info_counts_the_commands_of_clients_that_have_gone(leveret, client):
    before = client.info("stats")
    other = connect_redis(leveret)
    for _ in range(100):
        other.echo("x" * 100)
    client.client_kill_filter(_id=other.client_id())
    after = client.info("stats")
    assert 100 < after["total_commands_processed"] - before["total_commands_processed"] < 120
    assert after["total_net_input_bytes"] - before["total_net_input_bytes"] > 10_000
    assert after["total_connections_received"] - before["total_connections_received"] == 1


def test_keyspace_lines_follow_every_way_that_a_key_comes_and_goes(leveret, client):
    def keyspace():
        lines = client.info("keyspace").items()
        return {db: (n["keys"], n["expires"], round(n["avg_ttl"], -5) // 1000) for db, n in lines}

    client.set("a", "x", ex=1000)
    client.sadd("b", "x")
    client.expire("b", 3000)
    client.rpush("c", "x")
    assert keyspace() == {"db0": (3, 2, 2000)}
    client.copy("b", "d")
    client.rename("a", "c")
    client.move("b", 1)
    client.swapdb(0, 2)
    assert keyspace() == {"db1": (1, 1, 3000), "db2": (2, 2, 2000)}
    leveret.advance(1000)
    assert keyspace() == {"db1": (1, 1, 2000), "db2": (1, 1, 2000)}
    client.flushall()
    client.set("a", "x", ex=1000)
    client.set("a", "y")
    assert keyspace() == {"db0": (1, 0, 0)}
