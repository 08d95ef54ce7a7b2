import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import pika
import pytest

from conformance.amqp1.client import Client, Ended
from conformance.cluster.postgres import Cable, Postgres
from conformance.process import BrokerProcess
from leveret import Broker
from leveret.cluster.relay import attach
from leveret.cluster.tables import LeasedTables
from leveret.core.auth.users import Permission, User, hash_password
from leveret.core.base.tuning import Tuning
from leveret.core.log.batch import Batch, definition_key
from leveret.core.node import NODE_SCOPE
from leveret.core.vhost import VHOST_KEY
from leveret.store.errors import Fenced, Unavailable
from tests.helpers import (
    PERSISTENT,
    ROOT,
    Api,
    connect,
    connect_redis,
    count,
    drain_bodies,
    eventually,
    refused,
    run_python,
)


def owners(node):
    return {vhost["name"]: next(iter(vhost["cluster_state"])) for vhost in Api(node).get("vhosts")}


@pytest.mark.parametrize("protocol", ["amqp", "resp"])
def test_scenarios_pass_through_a_relay(start, protocol):
    _, relay = start("owner"), start("relay")
    flags = ["--port", relay.ports[protocol], "--timeout", 20]
    done = run_python("-m", f"conformance.{protocol}.replay", *flags, cwd=ROOT)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's table of sockets")
def test_relayed_redis_client_has_keepalive(start):
    _, relay = start("owner"), start("relay")
    client = connect_redis(relay)
    client.ping()

    def timers():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        ours = [row for row in rows if row[1].endswith(f":{relay.ports['resp']:04X}")]
        return [row[5][:2] for row in ours if row[3] == "01"]

    eventually(lambda: timers() == ["02"], 5)


def test_amqp_1_is_served_by_the_owner_and_through_a_relay(start):
    owner, relay = start("owner"), start("relay")
    with Client(relay.port) as far, Client(owner.port) as near:
        sender = far.sender("/queue/q", target={"durable": 1})
        assert sender.publish(bytes(300_000), durable=True).name == "accepted"
        assert near.receiver("/queues/q", 1).receive().body == bytes(300_000)
        assert [each["node"] for each in Api(relay).get("connections")] == ["n@owner"] * 2
    with pytest.raises(Ended, match="vhost missing not found"):
        Client(relay.port, hostname="vhost:missing", properties={"product": "test"})


def test_any_node_answers_for_the_whole_cluster(start):
    first, second = start("a"), start("b")
    Api(second).put("vhosts/shop")
    Api(first).add_user("ann", vhost="shop")
    assert owners(first) == {"/": "n@a", "shop": "n@b"}
    connection = connect(first, "ann", "ann", "shop")
    connection.channel().queue_declare("orders", durable=True)
    Api(second).post(
        "definitions",
        queues=[{"vhost": "/", "name": "jobs"}],
        policies=[{"vhost": "shop", "name": "p", "pattern": "", "definition": {"max-length": 1}}],
    )
    for api in (Api(first), Api(second)):
        assert [(each["name"], each["policy"]) for each in api.get("queues")] == [
            ("jobs", None),
            ("orders", "p"),
        ]
        assert [each["name"] for each in api.get("nodes")] == ["n@a", "n@b"]
        assert (
            api.get("overview")["object_totals"]["queues"]
            == len(api.get("definitions")["queues"])
            == 2
        )
    [seen] = Api(first).get("connections")
    assert seen["port"] == first.port
    Api(first).call("DELETE", "users/ann")
    with refused(320, "deleted"):
        connection.channel()


def test_trace_joins_the_histories_of_all_nodes(start):
    first, second = start("a"), start("b")
    Api(second).put("vhosts/shop")
    for vhost in ("shop", "/"):
        channel = connect(first, vhost=vhost).channel()
        channel.queue_declare("q", durable=True)
        channel.confirm_delivery()
        channel.basic_publish("", "q", b"", pika.BasicProperties(correlation_id="c"))
    for api in (Api(first), Api(second)):
        events = api.get("trace?id=c")["events"]
        assert [each["vhost"] for each in events] == ["shop", "shop", "/", "/"]
        assert api.get("trace/shop?id=c")["events"] == events[:2]


def test_idle_vhosts_spread_over_the_nodes(start):
    first = start("a")
    for name in "xyz":
        Api(first).put(f"vhosts/{name}")
    start("b")
    eventually(lambda: sorted(owners(first).values()) == ["n@a", "n@a", "n@b", "n@b"])


def test_sigterm_hands_a_vhost_over_with_its_messages(start, postgres, store_url):
    first, second = start("a"), start("b")
    channel = connect(second).channel()
    channel.queue_declare("q", durable=True)
    channel.confirm_delivery()
    channel.basic_publish("", "q", b"kept", PERSISTENT)
    connect_redis(second).rpush("list", "kept")
    assert first.stop() == 0
    with refused(320):
        count(channel, "q")
    held_by_first = "SELECT 1 FROM leveret.leases WHERE expires > now()"
    held_by_first += " AND owner NOT IN (SELECT id FROM leveret.nodes)"
    assert postgres.execute(held_by_first, store_url.rpartition("/")[2]) == []
    assert (
        drain_bodies(connect(second).channel(), "q")
        == connect_redis(second).lrange("list", 0, -1)
        == [b"kept"]
    )


def test_without_the_database_nothing_is_confirmed_and_service_resumes(start, postgres, store_url):
    with contextlib.closing(Cable(postgres.port)) as cable:
        node = start(
            "a",
            url=store_url.replace(str(postgres.port), str(cable.port)).replace("@", ":hunter2@"),
        )
        channel = connect(node).channel()
        channel.queue_declare("q", durable=True)
        channel.confirm_delivery()
        cable.whole.clear()
        with refused(320, "lost its lease"):
            channel.basic_publish("", "q", b"", PERSISTENT)
        assert Api(node).request("GET", "health/checks/is-in-service").status_code == 503
        cable.whole.set()
        eventually(lambda: Api(node).request("GET", "health/checks/is-in-service").ok)
        assert connect(node).channel().queue_declare("q", passive=True)
        assert "hunter2" not in node.log


def test_takeover_keeps_the_permissions_of_a_user_that_is_new_to_the_node(start, store_url):
    node = start("a")
    permissions = {
        definition_key("permission", name): asdict(Permission(name, ".*", ".*", ".*"))
        for name in ("ann", "deleted")
    }
    algorithm = Tuning().password_algorithm
    ann = User("ann", hash_password("ann", algorithm), algorithm, [])
    with contextlib.closing(LeasedTables(store_url)) as other:
        for name in ("read-at-start", "read-for-its-version"):
            other.commit(NODE_SCOPE, Batch({definition_key("parameter", name): {"value": 1}}))
            eventually(lambda name=name: Api(node).request("GET", f"global-parameters/{name}").ok)
        vhost = other.load("/")["/"].definitions[VHOST_KEY]
        # The users' version stays, as it does for a node that has not looked since.
        with other.transaction():
            other.write(NODE_SCOPE, Batch({definition_key("user", "ann"): asdict(ann)}))
            other.write("shop", Batch({VHOST_KEY: vhost} | permissions))
            other.create_lease("shop", "")
    eventually(lambda: "serving vhost 'shop'" in node.log)
    eventually(lambda: len(Api(node).get("vhosts/shop/permissions")) < 2)
    assert [each["user"] for each in Api(node).get("vhosts/shop/permissions")] == ["ann"]
    assert connect(node, "ann", "ann", "shop").channel().queue_declare("q")


def test_commit_of_a_replaced_owner_is_fenced(postgres, store_url):
    old, new = LeasedTables(store_url), LeasedTables(store_url)
    with contextlib.closing(old), contextlib.closing(new):
        old.open()
        old.commit("v", Batch({VHOST_KEY: {}}))
        assert new.acquire("v") is None
        new.execute("UPDATE leases SET expires = '-infinity'")
        assert new.acquire("v").definitions == {VHOST_KEY: {}}
        old.close()
        with pytest.raises(Fenced):
            old.commit("v", Batch({VHOST_KEY: {"stale": True}}))
        assert new.load("v")["v"].definitions == {VHOST_KEY: {}}


def test_commit_whose_wait_for_a_standby_is_cancelled_is_not_a_success(postgres):
    with (
        contextlib.closing(Postgres()) as server,
        contextlib.closing(LeasedTables(server.url())) as tables,
    ):
        tables.open()
        server.require_standby()
        eventually(lambda: tables.execute("SHOW synchronous_standby_names").fetchone() == ("*",))
        cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        with ThreadPoolExecutor(1) as pool:
            pool.submit(eventually, lambda: server.execute(cancel))
            # Again and again, since the setting takes a moment to reach commits.
            with pytest.raises(Unavailable, match="may not have reached a standby"):
                eventually(lambda: tables.commit("v", Batch({VHOST_KEY: {}})))


def test_owner_judges_the_client_and_not_the_relay():
    transport = mock.Mock(get_extra_info={"peername": ("127.0.0.1", 1)}.get)
    protocol = mock.Mock()
    attach(transport, protocol, b"", {"peername": ["203.0.113.9", 2]})
    assert protocol.connection_made.call_args.args[0].get_extra_info("peername") == (
        "203.0.113.9",
        2,
    )


def test_data_folder_moves_into_postgresql(start, store_url, tmp_path):
    sent = [b"%04d" % number * 3000 for number in range(500)]
    with Broker(data_dir=tmp_path) as broker:
        Api(broker).add_user("ann")
        channel = connect(broker).channel()
        channel.queue_declare("q", durable=True)
        connect_redis(broker).rpush("amqp:q", b"acked", *sent)
        channel.basic_get("q", auto_ack=True)
        connect_redis(broker).xadd("s", {"f": "v"}, id="1-1")
    command = ["-m", "leveret", "migrate", "--data-dir", tmp_path, "--store", store_url]
    assert run_python(*command).returncode == 0
    assert "already holds" in run_python(*command).stderr
    node = start("a")
    assert drain_bodies(connect(node, "ann", "ann").channel(), "q") == sent
    assert connect_redis(node).xrange("s") == [(b"1-1", {b"f": b"v"})]


def test_bad_store_gets_one_line_without_the_password():
    for url in ("postgresql://ann:hunter2@127.0.0.1:1/db", "hunter2"):
        with pytest.raises(RuntimeError) as caught:
            BrokerProcess("--store", url)
        assert str(caught.value).count("\n") == 1
        assert "hunter2" not in str(caught.value)
