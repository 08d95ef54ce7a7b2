import pytest

from conformance.mqtt.client import (
    PUBACK,
    PUBCOMP,
    PUBREC,
    PUBREL,
    Will,
    ack,
    publish,
)
from conformance.process import BrokerProcess
from tests.helpers import Api, Gate, bodies

KEPT = {"clean": False, "session_expiry": 100}


def queues(broker):
    return [each["name"] for each in Api(broker).get("queues")]


@pytest.mark.parametrize("version", [4, 5])
def test_a_session_is_present_after_a_restart_until_a_clean_start(disk, dial, version):
    client = dial(disk, "c", version, **KEPT)
    assert not client.connack.is_present
    client.subscribe("a", 1)
    disk.restart()
    dial(disk).publish("a", b"waited", 1)
    client = dial(disk, "c", version, **KEPT)
    assert (client.connack.is_present, client.receive().body) == (True, b"waited")
    client = dial(disk, "c", version)
    assert (client.connack.is_present, client.ping(), queues(disk)) == (False, [], [])


def test_a_session_expires_though_nobody_connects_after_a_restart(disk, dial):
    client = dial(disk, "c", **KEPT)
    client.subscribe("a", 1), client.subscribe("$share/g/a")
    disk.advance(500)
    client.disconnect()
    disk.restart()
    disk.advance(90)
    assert len(queues(disk)) == 2
    disk.advance(11)
    assert queues(disk) == []
    disk.restart()
    assert not dial(disk, "c", **KEPT).connack.is_present


def test_the_expiry_is_capped_and_can_be_changed_on_leaving(mqtt):
    client = mqtt("c", session_expiry=2**32 - 1)
    assert client.connack.properties["session_expiry"] == 86400
    client.disconnect(session_expiry=0)
    client = mqtt("c", clean=False)
    assert not client.connack.is_present
    assert client.disconnect(session_expiry=5).code == 0x82


def test_queues_that_came_from_rabbitmq_are_a_session(channel, mqtt):
    channel.queue_declare("mqtt-subscription-oldqos1", durable=True)
    options = {"x-mqtt-subscription-opts": {"id": 9, "qos": 1}, "x-binding-key": "a.*"}
    channel.queue_bind("mqtt-subscription-oldqos1", "amq.topic", "a.*", options)
    client = mqtt("old", **KEPT)
    client.publish("a/b", qos=1)
    assert (client.connack.is_present, client.receive().properties) == (True, {"identifier": [9]})
    assert client.unsubscribe("a/+") == [0]


def test_a_takeover_resends_under_the_same_packet_ids(mqtt):
    first, sender = mqtt("c", **KEPT), mqtt()
    first.subscribe("a", 2)
    for qos in (1, 1, 2, 2, 1):
        sender.publish("a", b"x", qos)
    sent = first.ping()
    first.acknowledge(sent[0])
    first.send(ack(PUBREC, sent[2].id))
    first.expect(PUBREL)
    second = mqtt("c", **KEPT)
    assert first.last_words().code == 0x8E
    assert second.expect(PUBREL).id == sent[2].id
    again = {(each.id, each.qos, each.dup) for each in second.ping()}
    assert again == {(sent[index].id, sent[index].qos, True) for index in (1, 3, 4)}


def test_resends_keep_to_a_smaller_receive_maximum(mqtt):
    first = mqtt("c", **KEPT)
    first.subscribe("a", 2)
    for number in range(3):
        first.publish("a", b"%d" % number, 2)
    second = mqtt("c", receive_maximum=1, **KEPT)
    second.publish("a", b"3", 1)
    for number in range(4):
        (found,) = second.ping()
        assert second.acknowledge(found).body == b"%d" % number


def test_qos_2_is_exactly_once_across_a_kill_in_both_directions(tmp_path, dial):
    flags = "--data-dir", tmp_path, "--mqtt-port", 0
    with BrokerProcess(*flags) as broker:
        reader, writer = dial(broker, "reader", **KEPT), dial(broker, "writer", **KEPT)
        reader.subscribe("a", 2)
        dial(broker, "mortal", will=Will("gone", b"will", 1, True), **KEPT)
        dial(broker).subscribe("$share/g/b", 1)
        for packet_id in (1, 2):
            writer.send(publish(5, "a", b"%d" % packet_id, 2, packet_id))
            writer.expect(PUBREC)
        received, unanswered = reader.receive(), reader.receive()
        reader.send(ack(PUBREC, received.id))
        reader.expect(PUBREL)
        broker.kill()
    with BrokerProcess(*flags) as broker:
        reader, writer = dial(broker, "reader", **KEPT), dial(broker, "writer", **KEPT)
        for packet_id in (1, 2):
            writer.publish("a", b"repeated", 2, packet_id, dup=True)
        writer.publish("a", b"3", 2, 1)
        assert reader.expect(PUBREL).id == received.id
        again, new = reader.receive(), reader.receive()
        assert (again.id, again.body, again.dup, new.body) == (unanswered.id, b"2", True, b"3")
        writer.subscribe("gone")
        assert (writer.receive().body, reader.ping()) == (b"will", [])
        assert not [name for name in queues(broker) if name.endswith("-shared")]


@pytest.mark.parametrize(
    ("qos", "retain", "answer"), [(1, False, PUBACK), (2, False, PUBREC), (1, True, PUBACK)]
)
def test_an_acknowledgement_follows_the_commit(monkeypatch, request, dial, qos, retain, answer):
    gate, disk = Gate(monkeypatch), request.getfixturevalue("disk")
    client = dial(disk, "c", **KEPT)
    if qos == 1 and not retain:
        client.subscribe("a", 1)
    gate.open.clear()
    client.send(publish(5, "a", b"x", qos, retain=retain))
    client.ping()
    gate.open.set()
    client.expect(answer)


def test_unknown_packet_ids_are_answered(mqtt):
    client = mqtt()
    client.send(ack(PUBACK, 9) + ack(PUBCOMP, 9) + ack(PUBREL, 9) + ack(PUBREC, 9))
    assert (client.expect(PUBCOMP).code, client.expect(PUBREL).code) == (0x92, 0x92)


def test_a_will_is_sent_unless_the_client_leaves_normally(mqtt):
    watcher = mqtt()
    watcher.subscribe("gone/#")
    for name, leave in {
        "dropped": lambda client: client.drop(),
        "polite": lambda client: client.disconnect(),
        "asked": lambda client: client.disconnect(4),
        "replaced": lambda client: mqtt("replaced"),
    }.items():
        leave(mqtt(name, will=Will(f"gone/{name}", b"", properties={"user": ("a", "b")})))
    found = watcher.ping()
    assert [each.topic for each in found] == ["gone/dropped", "gone/asked", "gone/replaced"]
    assert found[0].properties == {"user": [("a", "b")]}


def test_a_will_waits_for_its_delay_or_the_end_of_its_session(disk, dial):
    for name, delay in (("back", 50), ("delayed", 50), ("expired", 500), ("cleaned", 500)):
        will = Will("gone", name.encode(), 1, properties={"delay": delay})
        dial(disk, name, will=will, **KEPT).drop()
    disk.restart()
    watcher = dial(disk)
    watcher.subscribe("gone")
    dial(disk, "back", **KEPT), dial(disk, "cleaned")
    heard = []
    for seconds in (40, 20, 50):
        disk.advance(seconds)
        heard.append(bodies(watcher.ping()))
    assert heard == [[b"cleaned"], [b"delayed"], [b"expired"]]


def test_a_silent_client_is_dropped_after_its_keep_alive(mqtt):
    watcher = mqtt()
    watcher.subscribe("gone")
    assert mqtt(keep_alive=1, will=Will("gone", b"")).last_words().code == 0x8D
    assert watcher.receive().topic == "gone"


def test_client_ids(mqtt):
    assert mqtt().connack.properties["assigned_id"] != mqtt().connack.properties["assigned_id"]
    assert mqtt("", 4, clean=False).connack.code == 2
    assert [mqtt(name).connack.code for name in ("c" * 233, "c" * 234, "a\nb")] == [0, 0x85, 0x85]
