"""`leveret import`, with a second Leveret as the source. `make import` has RabbitMQ itself."""

import contextlib
import signal
import subprocess
import sys
from urllib.parse import quote

import pika
import pytest
from click.testing import CliRunner

from conformance.bulk import Amqp, declare, message
from leveret import Broker
from leveret.cli.group import leveret as command
from leveret.cli.importing import mover, tails
from leveret.cli.importing.address import parse_address
from leveret.cli.importing.source import LOCK_QUEUE
from tests.helpers import (
    PERSISTENT,
    TO_DEAD,
    Api,
    bodies,
    connect,
    count,
    drain,
    eventually,
    posix_only,
)

ODD_PASSWORD = "p@ss/w:r#d?é"


@pytest.fixture
def old(monkeypatch):
    monkeypatch.setattr(mover, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(tails, "EMPTY_SECONDS", 0.01)
    with Broker() as broker:
        yield broker


@pytest.fixture
def there(old):
    with connect(old) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def words(old, new, login="guest:guest"):
    url = old.http_url.replace("://", f"://{login}@")
    return ["import", url, "--amqp-port", str(old.port), "--url", new.http_url]


def run(*arguments, status=0, answer=None):
    done = CliRunner().invoke(command, arguments, input=answer, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


@pytest.fixture
def take_over(old, leveret):
    return lambda status=0: run(*words(old, leveret), "--yes", status=status)


@contextlib.contextmanager
def following(old, new):
    arguments = [sys.executable, "-m", "leveret", *words(old, new), "--yes", "--follow"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def numbered(start, end):
    return [b"%d" % number for number in range(start, end)]


def fill(broker, queue, contents, **arguments):
    with Amqp(broker.port) as client:
        messages = [message(queue, body, delivery_mode=2) for body in contents]
        client.do(declare(queue, **arguments), *messages)


def test_users_topology_and_messages_arrive_as_they_were(old, there, leveret, channel):
    Api(old).put("users/boss", password=ODD_PASSWORD, tags="administrator")
    Api(old).put("permissions/%2F/boss", configure=".*", write=".*", read=".*")
    Api(old).put("policies/%2F/cap", pattern="^a$", definition={"message-ttl": 99_000})
    there.exchange_declare("orders", "direct", durable=True)
    for name in "abc":
        there.queue_declare(name, durable=True)
        there.queue_bind(name, "orders", "paid" if name != "c" else "audit")
    sent = pika.BasicProperties(user_id="guest", headers={"CC": ["audit"]}, expiration="500000")
    there.basic_publish("orders", "paid", b"\xff" * 300_000, sent)
    there.queue_purge("b")
    fill(old, "long", numbered(0, 1500), queue_type="quorum")
    output = run(*words(old, leveret, f"boss:{ODD_PASSWORD}"), answer="y\n")
    assert "Move 1502 messages out of 3 queues" in output
    assert "/ long 1500 0 1500" in output
    assert "None is left at the source" in output
    assert ODD_PASSWORD not in output
    assert quote(ODD_PASSWORD) not in output
    assert Api(leveret, "boss", ODD_PASSWORD.encode()).get("queues/%2F/a")["policy"] == "cap"
    [(delivery, properties, body)] = drain(channel, "a")
    assert (delivery.exchange, delivery.routing_key) == ("orders", "paid")
    assert (vars(properties), body) == (vars(sent), b"\xff" * 300_000)
    assert (count(channel, "b"), count(channel, "c"), count(there, "long")) == (0, 1, 0)
    assert bodies(leveret.peek("long")) == numbered(0, 1500)
    assert Api(leveret).get("bindings/%2F/e/orders/q/b")[0]["routing_key"] == "paid"


def test_plan_names_what_is_not_carried_and_changes_nothing(old, there, leveret):
    api = Api(old)
    fill(old, "jobs", [b"job"], queue_type="quorum", delivery_limit=1, expires=60_000)
    there.queue_declare("mine", exclusive=True)
    there.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    there.basic_publish("later", "", b"", pika.BasicProperties(headers={"x-delay": 60_000}))
    shovel = {"src-uri": "amqp://", "src-queue": "in", "dest-uri": "amqp://", "dest-queue": "out"}
    api.put("parameters/shovel/%2F/dig", value=shovel)
    api.put("vhosts/shut")
    api.put("queues/shut/secret")
    api.call("DELETE", "permissions/shut/guest")
    for each in (old, leveret):
        Api(each).add_user("twin")
    before = Api(leveret).get("definitions")
    output = run(*words(old, leveret), answer="", status=1)
    for expected in (
        "'mine' in vhost '/': 0 messages",
        "exchange 'later' in vhost '/': 1 message",
        "shovel 'dig'",
        "no permissions. Grant it some at the source, and run this again: 'shut'",
        "one delivery: 'jobs' in vhost '/': 1",
        "unless Leveret's clients use them: 'jobs'",
        "replaced in Leveret: user 'twin'",
        "with --data-dir: user 'guest'",
        "nothing was changed",
    ):
        assert expected in output
    assert (Api(leveret).get("definitions"), count(there, "jobs")) == (before, 1)
    assert "1 of them in delayed exchanges" in run(*words(old, leveret), "--yes", status=1)
    assert Api(leveret).get("parameters/shovel") == []


def test_what_leveret_refuses_is_named_and_the_rest_is_copied(old, configured):
    Api(old).put("exchanges/%2F/dice", type="x-local-random")
    fill(old, "jobs", [b"small", b"large" * 1000, b"behind"])
    Api(old).post("bindings/%2F/e/dice/q/jobs")
    new = configured("exchange_types.local_random.enabled = false\nmax_message_size = 1000")
    output = run(*words(old, new), "--yes", status=1)
    assert "disabled by configuration: exchange 'dice'" in output
    assert "binding of 'dice' to 'jobs'" in output
    assert "/ jobs 1 2 1 Leveret: message size 5000 is larger" in output
    assert bodies(old.peek("jobs")) == [b"large" * 1000, b"behind"]


def test_nothing_is_pushed_out_of_a_full_queue(old, leveret, channel, take_over):
    fill(leveret, "ring", [b"first"], max_length=3)
    fill(old, "ring", numbered(0, 3), max_length=3)
    assert "/ ring 2 1 3 its queue in Leveret is full" in take_over(status=1)
    assert [body for _, _, body in drain(channel, "ring")] == [b"first", b"0", b"1"]
    take_over()
    assert bodies(leveret.peek("ring")) == [b"2"]


def test_consumers_at_the_source_keep_what_is_theirs(old, there, leveret, take_over):
    fill(old, "held", [b"held"])
    fill(old, "single", numbered(0, 3), single_active_consumer=True)
    there.basic_get("held")
    there.basic_qos(prefetch_count=1)
    there.basic_consume("single", lambda *_: None)
    output = take_over(status=1)
    assert "/ held 0 1 0 1 are not acked" in output
    assert "/ single 0 3 0 another consumer has it to itself" in output
    there.close()
    take_over()
    assert bodies(leveret.peek("single")) == numbered(0, 3)


def test_auto_delete_queue_outlives_its_import(old, there, leveret, take_over):
    there.queue_declare("brief", auto_delete=True)
    with Amqp(old.port) as client:
        client.do(*(message("brief", body) for body in numbered(0, 600)))
    take_over()
    assert (bodies(leveret.peek("brief")), count(there, "brief")) == (numbered(0, 600), 0)
    assert "inequivalent" not in take_over()


def test_deaths_go_on_being_counted(old, there, leveret, channel, take_over):
    there.queue_declare("dead", durable=True, arguments=TO_DEAD)
    there.basic_publish("", "dead", b"again")
    there.basic_reject(there.basic_get("dead")[0].delivery_tag, requeue=False)
    there.basic_publish("", "dead", b"forged", pika.BasicProperties(headers={"x-death": [7]}))
    take_over()
    for _ in range(2):
        channel.basic_reject(channel.basic_get("dead")[0].delivery_tag, requeue=False)
    assert [each[1].headers["x-death"][0]["count"] for each in drain(channel, "dead")] == [2, 1]


def test_stream_is_copied_once_and_goes_on_where_it_stopped(old, disk):
    fill(old, "empty", [], queue_type="stream")
    for start, end in ((0, 700), (700, 700), (700, 710)):
        fill(old, "log", numbered(start, end), queue_type="stream")
        assert f"/ log {end - start} 0 {end} copied" in run(*words(old, disk), "--yes")
        disk.restart()
    assert bodies(disk.peek("log")) == bodies(old.peek("log")) == numbered(0, 710)
    Api(disk).call("DELETE", "queues/%2F/log")
    assert "/ log 710 0 710" in run(*words(old, disk), "--yes")
    Api(old).call("DELETE", "queues/%2F/log")
    fill(old, "log", [b"anew"], queue_type="stream")
    assert "/ log 0 ? 710 it was made anew" in run(*words(old, disk), "--yes", status=1)


@posix_only
def test_follow_takes_new_queues_and_outlasts_restarts(old, disk):
    def has(queue, total):
        found = Api(disk).request("GET", f"queues/%2F/{queue}")
        return found.ok and found.json()["messages"] >= total

    fill(old, "first", numbered(0, 10))
    with following(old, disk) as process:
        eventually(lambda: has("first", 10))
        assert connect(old).channel().queue_declare("first", True).method.consumer_count == 1
        assert LOCK_QUEUE in [each["name"] for each in Api(old).get("queues")]
        Api(old).post("bindings/%2F/e/amq.fanout/q/first")
        eventually(lambda: Api(disk).get("bindings/%2F/e/amq.fanout/q/first"))
        for each in (old, disk):
            each.restart()
        fill(old, "first", numbered(10, 20))
        fill(old, "second", numbered(0, 5))
        eventually(lambda: has("second", 5) and bodies(disk.peek("first"))[-1] == b"19")
        process.send_signal(signal.SIGINT)
        assert "None is left at the source" in process.communicate()[0]
        assert process.returncode == 0
    assert list(dict.fromkeys(bodies(disk.peek("first")))) == numbered(0, 20)


def test_follow_keeps_an_auto_delete_queue_alive_on_both_sides(old, there, leveret):
    there.queue_declare("jobs", auto_delete=True)
    tag = there.basic_consume("jobs", lambda *_: None)
    Api(old).post("bindings/%2F/e/amq.fanout/q/jobs")
    with following(old, leveret) as process:
        assert any("Following" in line for line in process.stdout)
        Api(leveret).call("DELETE", "queues/%2F/jobs")
        there.basic_cancel(tag)
        there.basic_publish("amq.fanout", "", b"job")
        eventually(lambda: Api(leveret).get("overview")["queue_totals"].get("messages"))
    assert Api(leveret).get("bindings/%2F/e/amq.fanout/q/jobs")


def test_kill_loses_nothing_and_keeps_the_order(old, leveret, take_over):
    fill(old, "jobs", numbered(0, 4000))
    with following(old, leveret):
        eventually(lambda: Api(leveret).get("overview")["queue_totals"].get("messages"))
    take_over()
    assert list(dict.fromkeys(bodies(leveret.peek("jobs")))) == numbered(0, 4000)


def test_wrong_broker_or_login_is_refused(old, leveret):
    Api(old).add_user("clerk", "management")
    Api(old).put("cluster-name", name="old")
    assert "is the Leveret that is to be filled" in run(*words(leveret, leveret), status=1)
    with Broker() as third:
        wrong_port = ["--amqp-port", str(third.port)]
        assert "is another broker" in run(*words(old, leveret), *wrong_port, status=1)
    assert f"listens on {old.port}" in run(*words(old, leveret), *wrong_port, status=69)
    for login in ("clerk:clerk", "guest:wrong"):
        assert "an administrator's" in run(*words(old, leveret, login), status=1)
    assert "secret" not in run("import", "amqp://guest:secret@localhost", status=2)


def test_only_an_administrator_may_bring_messages_in(api, leveret, channel):
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"", PERSISTENT)
    api.add_user("clerk", "policymaker")
    body = {"origin": "", "messages": [["AAA=", "AAA=", ""], ["AAA=", "gA==", ""]]}
    assert "administrator" in Api(leveret, "clerk", "clerk").refusal(
        "POST", "import/%2F/jobs", body
    )
    assert api.refusal("POST", "import/%2F/jobs", body) == "a message is malformed"
    assert count(channel, "jobs") == 1


@pytest.mark.parametrize(
    ("url", "port", "expected"),
    [
        ("http://host:15672/#/queues", None, ("guest", "guest", "amqp://host:5672")),
        ("https://me@corp:a%25b@[::1]/api/", None, ("me@corp", "a%b", "amqps://[::1]:5671")),
        ("https://me:@host", 5672, ("me", "", "amqp://host:5672")),
        ("http://me:a b@host", 5671, ("me", "a b", "amqps://host:5671")),
        ("https://me:pw@host", 30_000, ("me", "pw", "amqps://host:30000")),
    ],
)
def test_amqp_address_follows_from_the_url_and_the_listeners(url, port, expected):
    listeners = [{"protocol": "amqp", "port": 5672}, {"protocol": "amqp/ssl", "port": 5671}]
    address = parse_address(url, port).as_listed(listeners)
    assert (address.user, address.password, address.amqp_uri("/").shown) == expected


def test_plan_says_where_messages_would_be_less_safe_than_at_the_source(old, there, leveret):
    for name in ("brief", "frail"):
        there.queue_declare(name, durable=True)
    Api(leveret).put("queues/%2F/brief", durable=True, arguments={"x-message-ttl": 0})
    Api(leveret).put("queues/%2F/frail", durable=False)
    shown = run(*words(old, leveret), answer="n", status=1)
    for text in ("runs with --in-memory", "transient in Leveret", "message-ttl 0"):
        assert text in shown
