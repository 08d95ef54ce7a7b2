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


class Line:
    """One connection, whose replies are read when the test says so, and as they are."""

    def __init__(self, broker):
        self._client = connect_redis(broker, protocol=3, decode_responses=True, socket_timeout=30)
        self.connection = self._client.connection_pool.get_connection()
        self.read = self.connection.read_response

    def send(self, line):
        self.connection.send_command(*line.split())

    def __call__(self, line):
        self.send(line)
        return self.read()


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


@pytest.mark.parametrize("protocol", [2, 3])
def test_command_describes_every_command(leveret, protocol):
    client = connect_redis(leveret, protocol=protocol, decode_responses=True)
    commands = client.command()
    assert len(commands) == client.command_count() > 150
    numbers = "arity", "first_key_pos", "last_key_pos", "step_count"
    assert {
        name: [commands[name][each] for each in numbers]
        for name in ("get", "mset", "blpop", "zunion", "config")
    } == {
        "get": [2, 1, 1, 1], "mset": [-3, 1, -1, 2], "blpop": [-3, 1, -2, 1],
        "zunion": [-3, 0, 0, 0], "config": [-2, 0, 0, 0],
    }  # fmt: skip
    assert set(commands["xread"]["flags"]) == {"readonly", "blocking", "movablekeys"}
    assert set(commands["set"]["flags"]) == {"write", "denyoom"}


def test_command_lists_and_documents_subcommands(leveret):
    ask = Line(leveret)
    assert ask("COMMAND LIST FILTERBY PATTERN CL*|ID") == ["client|id"]
    assert "blpop" in ask("COMMAND LIST FILTERBY ACLCAT blocking")
    [described, unknown] = ask("COMMAND INFO CONFIG|GET nothing")
    assert (described[:2], unknown) == (["config|get", -3], None)
    docs = ask("COMMAND DOCS xinfo nothing")["xinfo"]["subcommands"]["xinfo|consumers"]
    assert (docs["summary"], docs["group"]) == ("Arguments: 2.", "stream")
    assert [each["type"] for each in docs["arguments"]] == ["key", "string"]
    assert ask("CONFIG HELP") == ["GET", "HELP", "RESETSTAT", "REWRITE", "SET"]


@pytest.mark.parametrize(
    ("request_", "keys"),
    [
        ("MSET a 1 b 2", "a b"),
        ("BLPOP a b 0", "a b"),
        ("ZUNIONSTORE a 2 b c WEIGHTS 1 2", "a b c"),
        ("MSETEX 2 a 1 b 2 EX 5", "a b"),
        ("XREADGROUP GROUP streams c STREAMS a b > >", "a b"),
        ("XINFO STREAM a", "a"),
        ("EVAL script 1 a b", "a"),
        ("EVAL script 0", ""),
    ],
)
def test_command_finds_the_keys_of_a_request(leveret, request_, keys):
    ask = Line(leveret)
    assert ask(f"COMMAND GETKEYS {request_}") == keys.split()
    assert [name for name, _ in ask(f"COMMAND GETKEYSANDFLAGS {request_}")] == keys.split()


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ("NOTHING a", "Invalid command"),
        ("SPUBLISH a b", "no key arguments"),
        ("GET a b", "Invalid number of arguments"),
        ("ZUNION 3 a", "Invalid arguments"),
    ],
)
def test_command_says_why_it_finds_no_keys(client, request_, reason):
    assert reason in refusal(client, "COMMAND", "GETKEYS", *request_.split())


def test_client_list_tells_of_each_client(leveret, client):
    worker = Line(leveret)
    for line in ("CLIENT SETNAME worker", "CLIENT NO-EVICT ON", "CLIENT NO-TOUCH ON", "WATCH a b"):
        worker(line)
    leveret.advance(100)
    worker("MULTI")
    client.set("a", "x")
    leveret.advance(20)
    [row] = [each for each in client.client_list() if each["name"] == "worker"]
    assert (row["flags"], row["watch"], row["multi"]) == ("xdeT", "2", "0")
    assert (int(row["age"]) // 10, int(row["idle"]) // 10) == (12, 2)
    worker("RESET")
    assert " flags=N " in worker("CLIENT INFO")


def test_clients_are_killed_by_age(leveret, client):
    old = Line(leveret)
    leveret.advance(100)
    assert client.client_kill_filter(_id=old("CLIENT ID"), maxage=200) == 0
    assert client.client_kill_filter(_id=old("CLIENT ID"), maxage=50, user="default") == 1
    assert "No such user" in refusal(client, "CLIENT", "KILL", "USER", "nobody")


def test_blocked_client_is_unblocked_by_its_own_user(leveret, client, api):
    api.add_user("ann")
    worker = Line(leveret)
    number = worker("CLIENT ID")
    worker.send("BLPOP jobs 0")
    leveret.advance(0)
    assert not connect_redis(leveret, username="ann", password="ann").client_unblock(number)
    assert client.client_unblock(number)
    assert worker.read() is None
    assert not client.client_unblock(number)
    worker.send("XREAD BLOCK 0 STREAMS events $")
    leveret.advance(0)
    assert client.client_unblock(number, error=True)
    with pytest.raises(redis.ResponseError, match="UNBLOCKED"):
        worker.read()


def test_client_can_do_without_replies(leveret):
    ask = Line(leveret)
    for line in ("CLIENT REPLY OFF", "INCR n", "NOTHING", "CLIENT REPLY SKIP"):
        ask.send(line)
    assert ask("CLIENT REPLY ON") == "OK"
    ask.send("CLIENT REPLY SKIP")
    ask.send("INCR n")
    assert ask("INCR n") == 3


@pytest.mark.parametrize("write", ["INCR n", "PUBLISH news x", "EXEC", "EVAL return(1) 0"])
def test_pause_for_writes_lets_reads_through(leveret, client, write):
    writer = Line(leveret)
    for line in ("MULTI", "INCR n") if write == "EXEC" else ():
        writer(line)
    client.client_pause(3_600_000, all=False)
    writer.send(write)
    leveret.advance(0)
    assert (client.get("n"), client.info()["blocked_clients"]) == (None, 1)
    client.client_unpause()
    assert writer.read() in (0, 1, [1])


def test_pause_holds_all_commands_until_its_time(leveret, client):
    reader, leaver = Line(leveret), Line(leveret)
    client.client_pause(600_000)
    reader.send("TIME")
    leaver.send("INCR n")
    leveret.advance(300)
    leaver.connection.disconnect()
    assert not reader.connection.can_read()
    leveret.advance(301)
    assert len(reader.read()) == 2
    assert client.get("n") is None


def test_pause_is_for_administrators_and_ends_with_a_reset(leveret, client, api):
    api.add_user("ann")
    ann = connect_redis(leveret, username="ann", password="ann")
    assert "tag administrator" in refusal(ann, "CLIENT", "PAUSE", 10)
    assert "tag administrator" in refusal(ann, "CLIENT", "UNPAUSE")
    assert "at most 3600000" in refusal(client, "CLIENT", "PAUSE", 3_600_001)
    writer = Line(leveret)
    client.client_pause(3_600_000)
    writer.send("INCR n")
    leveret.reset()
    assert (writer.read(), ann.get("n")) == (1, None)


def test_tracking_stays_off(leveret, client):
    for words in (["TRACKING", "ON"], ["CACHING", "YES"]):
        assert "leaves out client-side caching" in refusal(client, "CLIENT", *words)
    ask = Line(leveret)
    assert (ask("CLIENT TRACKING OFF"), ask("CLIENT GETREDIR")) == ("OK", -1)
    assert list(ask("CLIENT TRACKINGINFO")["flags"]) == ["off"]


def test_probe_that_clients_send_on_connecting_is_not_logged(client, caplog):
    for probe in ("MAINT_NOTIFICATIONS", "maint_notifications", "NOTHING"):
        assert "unknown subcommand" in refusal(client, "CLIENT", probe, "ON")
    assert "NOTHING" in caplog.text
    assert "maint_" not in caplog.text.lower()
