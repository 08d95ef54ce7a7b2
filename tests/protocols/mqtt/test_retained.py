from conformance.mqtt.client import NO_RETAINED, RETAINED_IF_NEW, Will, publish
from leveret import Broker
from tests.helpers import Api, bodies, run_python


def test_retained_messages_outlive_a_restart_and_match_wildcards(either, dial):
    client = dial(either)
    for topic, body, qos in (
        ("a/1", b"old", 1), ("a/1", b"new", 2), ("a/2", b"zero", 0), ("a/3", b"gone", 1),
        ("b/1", b"other", 1), ("a/3", b"", 1),
    ):  # fmt: skip
        client.publish(topic, body, qos, retain=True, user=("k", "v"))
    either.restart()
    client = dial(either)
    client.subscribe("a/+", 1, identifier=4)
    found = client.ping()
    assert [(m.body, m.qos, m.retain) for m in found] == [(b"new", 1, True), (b"zero", 0, True)]
    assert found[0].properties == {"user": [("k", "v")], "identifier": [4]}


def test_retain_handling(mqtt):
    client = mqtt()
    client.publish("a", b"x", retain=True)
    counts = []
    for topic_filter, options in (
        ("a", RETAINED_IF_NEW), ("a", RETAINED_IF_NEW), ("a", 0), ("+", NO_RETAINED),
        ("$share/g/a", 0),
    ):  # fmt: skip
        client.subscribe(topic_filter, options)
        counts.append(len(client.ping()))
    assert counts == [1, 0, 1, 0, 0]


def test_a_retained_message_expires(leveret, mqtt):
    client = mqtt()
    client.publish("short", b"x", 1, retain=True, expiry=10)
    client.publish("long", b"x", 1, retain=True, expiry=100)
    leveret.advance(30)
    client.subscribe("#")
    (found,) = client.ping()
    assert found.topic == "long"
    assert 60 < found.properties["expiry"] <= 70


def test_many_are_copied_only_as_fast_as_they_are_taken(leveret, mqtt):
    client = mqtt("c")
    client.send(b"".join(publish(5, f"a/{n}", b"%d" % n, 1, retain=True) for n in range(1500)))
    for _ in range(1500):
        client.read()
    client.subscribe("#", 1)
    assert len(leveret.peek("mqtt-subscription-cqos1")) <= 100
    assert bodies(client.take(1500)) == [b"%d" % n for n in range(1500)]


def test_past_their_limit_they_are_refused_but_can_be_removed(leveret, mqtt):
    client = mqtt()
    client.publish("a", bytes(1000), 1, retain=True)
    leveret._vhost("/").annexes["mqtt"].retained.limit = 2000
    assert client.publish("b", bytes(1000), 1, retain=True) == 0x83
    client.publish("a", b"", 1, retain=True)
    assert client.publish("b", bytes(1000), 1, retain=True) == 0x10


def test_they_go_with_their_vhost_as_do_sessions(disk, dial):
    api, login = Api(disk), ("v:guest", "guest")

    def create():
        api.put("vhosts/v")
        api.put("permissions/v/guest", configure=".*", write=".*", read=".*")

    create()
    client = dial(disk, "c", 4, clean=False, login=login)
    client.subscribe("a", 2), client.subscribe("$share/g/a")
    client.publish("a", b"x", 2, retain=True)
    api.call("DELETE", "vhosts/v")
    create()
    disk.restart()
    client = dial(disk, "c", 4, clean=False, login=login)
    client.subscribe("#")
    assert (client.connack.is_present, client.ping()) == (False, [])


def test_they_are_in_a_backup(disk, dial, tmp_path):
    dial(disk, "c", 4, clean=False).publish("a", b"x", 1, retain=True)
    disk.stop()
    run_python("-m", "leveret", "backup", tmp_path / "copy", "--data-dir", tmp_path / "data")
    run_python("-m", "leveret", "restore", tmp_path / "copy", "--data-dir", tmp_path / "restored")
    with Broker(data_dir=tmp_path / "restored") as restored:
        client = dial(restored, "c", 4, clean=False)
        client.subscribe("#")
        assert (client.connack.is_present, client.receive().body) == (True, b"x")


def test_a_full_queue_does_not_keep_back_what_nobody_will_send_again(mqtt, channel, caplog):
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    channel.queue_bind("full", "amq.topic", "#")
    mqtt(will=Will("state", b"offline", 1, retain=True)).drop()
    assert "refused by queue 'full'" in caplog.text
    client = mqtt()
    client.publish("heat", b"20", retain=True)
    assert client.publish("heat", b"21", 1, retain=True) == 0x83
    client.subscribe("#")
    assert sorted(bodies(client.ping())) == [b"20", b"offline"]


def test_they_and_delayed_wills_share_a_part_of_the_memory_in_all_vhosts(leveret, mqtt, api):
    api.put("vhosts/v")
    api.put("permissions/v/guest", configure=".*", write=".*", read=".*")
    node, body = leveret._vhost("/").commons, bytes(10_000)
    assert node.max_pinned_bytes == api.get("nodes")[0]["mem_limit"] // 4
    node.max_pinned_bytes = 25_000
    reader, elsewhere = mqtt(), mqtt(login=("v:guest", "guest"))
    reader.subscribe("will/#")
    assert elsewhere.publish("a", body, 1, retain=True) == 0x10
    for name in ("waits", "early"):
        will = Will(f"will/{name}", body, properties={"delay": 50})
        mqtt(name, session_expiry=99, will=will).drop()
    assert [each.topic for each in reader.ping()] == ["will/early"]
    assert elsewhere.publish("b", body, 1, retain=True) == 0x83
    mqtt("waits", clean=False)
    assert elsewhere.publish("b", body, 1, retain=True) == 0x10
