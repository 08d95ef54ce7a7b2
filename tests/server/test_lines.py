import re
import socket

import pika
import pytest
import redis

from conformance.process import BrokerProcess
from leveret import Broker
from tests.helpers import Api, connect, connect_redis, posix_only, refused

WORKER = r"user 'guest' on 'worker' \(127\.0\.0\.1:\d+ -> 127\.0\.0\.1:\d+\)"
OPERATOR = "user 'guest' on the HTTP API "


def worker(broker, user="guest"):
    return connect(broker, user, user, client_properties={"connection_name": "worker"})


def fill(channel, queue, count, **options):
    channel.queue_declare(queue, **options)
    for _ in range(count):
        channel.basic_publish("", queue, b"")


def miss(connection, queue):
    with refused(404):
        connection.channel().queue_declare(queue, passive=True)


@pytest.mark.parametrize("what", ["channel 1", "the connection"])
def test_ending_with_unacked_messages_names_the_client_and_the_queue(leveret, lines, what):
    connection = worker(leveret)
    channel = connection.channel()
    fill(channel, "jobs", 3)
    channel.basic_get("jobs")
    channel.basic_get("jobs")
    if what == "channel 1":
        connection.close()
    else:
        leveret.drop_connections()
    [line] = lines("unacked")
    ending = f"{what} ended holding unacked messages: 2 of queue 'jobs'"
    assert re.fullmatch(f"{WORKER} in vhost '/': {ending}", line)


def test_redis_client_that_leaves_entries_pending_is_logged(leveret, lines):
    client = connect_redis(leveret, client_name="worker")
    client.xgroup_create("s", "g", mkstream=True)
    first, _ = client.xadd("s", {"a": 1}), client.xadd("s", {"a": 2})
    client.xreadgroup("g", "c", {"s": ">"})
    client.xack("s", "g", first)
    leveret.drop_connections()
    [line] = lines("unacked")
    assert re.fullmatch(f"{WORKER} in vhost '/': .*: 1 of stream 's' for consumer 'c'", line)


def test_channel_errors_are_summed_over_connections_and_distinct_ones_are_kept(leveret, lines):
    for _ in range(5):
        with worker(leveret) as connection:
            miss(connection, "a")
    with worker(leveret) as connection:
        for number in range(50):
            miss(connection, f"q{number}")
    [line] = lines("no queue 'a'")
    assert re.match(f"{WORKER} in vhost '/': closing channel 1 after queue.declare: ", line)
    assert len(lines("no queue 'q")) == 50
    leveret.advance(60)
    assert lines("no queue 'a'")[1:] == [f"{line} (4 more within 60 s)"]


def test_flood_of_errors_is_cut_and_hides_no_other_user(leveret, api, lines):
    api.add_user("noisy")
    noisy = worker(leveret, "noisy")
    for number in range(130):
        miss(noisy, f"q{number}")
    miss(worker(leveret), "wanted")
    leveret.advance(60)
    assert (len(lines("no queue 'q")), len(lines("no queue 'wanted'"))) == (100, 1)
    assert lines("other") == ["30 other channel errors within 60 s"]


def test_names_cannot_forge_a_line(leveret, lines):
    connection = connect(leveret, client_properties={"connection_name": "a\nb"})
    with refused(404):
        connection.channel().basic_get("c\nd")
    assert (len(lines(r"'a\nb'")), lines("\n")) == (1, [])


def test_failed_http_logins_are_summed_and_the_sum_comes_at_a_stop(lines):
    with Broker() as broker:
        for _ in range(3):
            Api(broker, "guest", "secret").request("GET", "overview")
    line = "127.0.0.1 -> the HTTP API: login refused for user 'guest': invalid credentials"
    assert lines("login") == [line, f"{line} (2 more within 60 s)"]


def test_malformed_http_is_summed_and_not_quoted(leveret, lines, caplog):
    for _ in range(3):
        with socket.create_connection(
            ("127.0.0.1", int(leveret.http_url.rpartition(":")[2]))
        ) as client:
            client.sendall(b"GET / HTTP/1.1\r\nAuthorization secret\r\n\r\n")
            assert b" 400 " in client.recv(100)
    assert (len(lines("refused a malformed request")), "secret" in caplog.text) == (1, False)


def test_refused_redis_commands_are_summed_without_their_arguments(leveret, lines):
    client = connect_redis(leveret, client_name="worker")
    for words in [("nosuch", f"secret{n}") for n in range(3)] + [("hello", 3, "secret")]:
        with pytest.raises(redis.ResponseError):
            client.execute_command(*words)
    leveret.advance(60)
    first, summed = lines("NOSUCH")
    assert re.match(f"{WORKER} in vhost '/': refused 'NOSUCH': .*unknown command", first)
    assert summed.endswith("(2 more within 60 s)")
    assert (len(lines("refused 'HELLO'")), lines("secret")) == (1, [])


def test_purges_and_deletions_name_who_did_them(leveret, api, lines):
    channel = worker(leveret).channel()
    fill(channel, "jobs", 2)
    channel.queue_purge("jobs")
    fill(channel, "jobs", 1)
    channel.exchange_declare("x")
    channel.exchange_delete("x")
    api.call("DELETE", "queues/%2F/jobs")
    client = connect_redis(leveret, client_name="worker")
    client.rpush("a", 1, 2)
    client.rpush("b", 1)
    client.delete("a")
    client.flushall()
    assert [
        re.sub(WORKER, "W", line) for line in lines(" in vhost '/'") if "refused" not in line
    ] == [
        "W purged queue 'jobs' in vhost '/' of 2 messages",
        "W deleted exchange 'x' in vhost '/'",
        OPERATOR + "deleted queue 'jobs' in vhost '/', with 1 message",
        "W deleted the Redis list 'a' in vhost '/', with 2 items",
        "W flushed 1 Redis key in vhost '/'",
    ]


def test_many_deletions_of_keys_are_summed_without_a_warning(leveret, caplog, lines):
    client = connect_redis(leveret)
    for number in range(25):
        client.pipeline().rpush(f"job{number}", "x").delete(f"job{number}").execute()
    leveret.advance(60)
    assert lines("other") == ["5 other deletions of Redis keys within 60 s"]
    assert {record.levelname for record in caplog.records} == {"INFO"}


def test_queues_that_were_made_to_end_go_without_a_word(leveret, lines):
    with worker(leveret) as connection:
        channel = connection.channel()
        channel.queue_declare("mine", exclusive=True)
        channel.queue_delete(channel.queue_declare("").method.queue)
        channel.queue_declare("brief", auto_delete=True)
        channel.basic_cancel(channel.basic_consume("brief", print))
        fill(channel, "empty", 0, arguments={"x-expires": 1000})
        fill(channel, "full", 2, arguments={"x-expires": 1000})
    leveret.advance(2)
    assert lines("deleted") == [
        "the broker deleted the expired queue 'full' in vhost '/', with 2 messages"
    ]


def test_changes_by_an_operator_are_logged_in_order_without_secrets(api, lines):
    for password in ("secret", "secret", "other secret"):
        api.put("users/u", password=password, tags="")
    api.put("vhosts/v")
    api.put("queues/v/q")
    for _ in range(2):
        api.put("policies/v/p", pattern="q", definition={"max-length": 1})
        api.call("DELETE", "policies/v/p")
    api.put("global-parameters/token", value="secret")
    api.post("definitions", users=[{"name": "w", "password": "secret"}], queues=[{"name": "z"}])
    api.call("DELETE", "users/u")
    api.call("DELETE", "vhosts/v")
    assert [line.removeprefix(OPERATOR).partition(": {")[0] for line in lines(OPERATOR)] == [
        "created user 'u'",
        "changed the password of user 'u'",
        "created vhost 'v'",
        "set the permissions of user 'guest' in vhost 'v': configure '.*', write '.*', read '.*'",
        *["set policy 'p' in vhost 'v'", "cleared policy 'p' in vhost 'v'"] * 2,
        "set global parameter 'token'",
        "created user 'w'",
        "imported definitions: users 1, queues 1",
        "deleted user 'u'",
        "deleted vhost 'v', with 1 queue and 0 messages",
    ]
    assert (lines("secret"), lines("deleted the expired")) == ([], [])


def test_refused_connection_names_its_user(leveret, lines):
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        connect(leveret, vhost="gone", client_properties={"connection_name": "worker"})
    [line] = lines("vhost gone not found")
    assert re.match(WORKER, line)


@posix_only
def test_unclean_stop_is_told_at_the_next_start_only(tmp_path):
    def is_told(end):
        broker = BrokerProcess("--data-dir", tmp_path)
        end(broker)
        return "did not stop cleanly" in broker.log

    stop, kill = BrokerProcess.stop, BrokerProcess.kill
    assert [is_told(end) for end in (stop, kill, stop, stop)] == [False, False, True, False]


def test_second_broker_on_a_folder_leaves_the_mark_of_the_first(disk, tmp_path):
    with pytest.raises(RuntimeError, match="another broker") as caught:
        BrokerProcess("--data-dir", tmp_path / "data")
    assert "cleanly" not in str(caught.value)
    assert (tmp_path / "data/running").exists()
