import contextlib
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.mqtt import client as raw
from conformance.mqtt.client import PUBREC, SUBSCRIBE, Mqtt, packet, publish, varint
from leveret.core.mqtt.fields import FieldReader, MalformedPacket
from leveret.protocols.mqtt import packets
from leveret.protocols.mqtt.codes import Violation

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
forwarded = st.fixed_dictionaries(
    {},
    optional={
        "payload_format": st.integers(0, 1),
        "content_type": texts.map(str.encode),
        "correlation": st.binary(max_size=300),
        "user": st.lists(st.tuples(texts, texts), min_size=1, max_size=5),
    },
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(forwarded, st.sampled_from([0, 100, 127, 128, 16_380]), st.integers(0, 2), st.integers(1, 9))
def test_a_message_comes_back_as_it_was_however_it_is_cut(leveret, properties, size, qos, cut):
    with Mqtt(leveret.mqtt_port) as client:
        client.subscribe("é/+", 2)
        data = publish(5, "é/a", bytes(size), qos, **properties)
        client.send(data[:cut])
        leveret.advance(0)
        client.send(data[cut:])
        found = client.receive() if qos == 0 else (client.expect(3 + qos), client.receive())[1]
        assert (found.topic, found.body, found.qos) == ("é/a", bytes(size), qos)
        assert found.properties == properties


@given(forwarded, st.integers(0, 200), st.binary(max_size=3))
def test_a_damaged_connect_is_read_or_refused(properties, at, damage):
    will = raw.Will("a", b"b", 1, properties=properties)
    whole = raw.Cursor(raw.connect("c", will=will, login=("u", "p"), session_expiry=5)[1:])
    data = whole.take(whole.varint())

    def read(data):
        reader = FieldReader(data, 0, len(data))
        return packets.ConnectPacket(reader, packets.read_version(reader))

    listed = read(data).will_properties.forwarded
    assert varint(len(listed)) + listed == raw.encode_properties(5, properties)
    with contextlib.suppress(MalformedPacket, Violation):
        read(data[:at] + damage + data[at + 1 :])


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"\x30\xff\xff\xff\xff\1", 0x81, "more than four bytes"),
        (b"\x30\xff\xff\xff\x7f", 0x95, "exceeds the limit of 16777216"),
        (b"\x82\xff\xff\x7f", 0x95, "exceeds the limit of 1048576"),
        (b"\x30\2\0\5", 0x81, "ends before its payload"),
        (publish(5, "a", qos=3), 0x81, "flags"),
        (publish(5, "a", qos=1, packet_id=0), 0x81, "packet id"),
        (publish(5, b"\xff"), 0x81, "UTF-8"),
        (publish(5, "a\0"), 0x81, "null"),
        (publish(5, "#"), 0x90, "+ or #"),
        (publish(5, ""), 0x90, "empty"),
        (publish(5, "a", response_topic="+"), 0x90, "+ or #"),
        (publish(5, "a", identifier=1), 0x81, "does not belong"),
        (publish(5, "a", expiry=[1, 2]), 0x81, "twice"),
        (publish(5, "a", user=[("a", "b" * 60_000)] * 2), 0x81, "properties exceed"),
        (publish(5, "a", user=[("", "")] * 1001), 0x81, "over 1000 user properties"),
        (publish(5, "a", alias=17), 0x94, "from 1 to 16"),
        (publish(5, "", alias=1), 0x82, "has not been set"),
        (packet(SUBSCRIBE, b"\0\1\0", 2), 0x81, "middle of a field"),
        (packet(SUBSCRIBE, b"\0\1\0\0\1a\0"), 0x82, "not expected"),
        (raw.subscribe(5, [("a", 3)]), 0x81, "options"),
        (raw.subscribe(5, [("a", 0)] * 1025), 0x97, "more than 1024 filters"),
        (raw.subscribe(5, [("$share/g/a", raw.NO_LOCAL)]), 0x82, "no-local"),
        (raw.connect(), 0x82, "not expected"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(mqtt, data, code, cause):
    client = mqtt()
    client.send(data)
    found = client.last_words()
    assert found.code == code
    assert cause in found.properties["reason"].decode()


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        (b"GET / HTTP/1.1\r\n", b""),
        (b"\x10\xff\xff\x7f", b""),
        (raw.connect("c", 2), b"\x20\2\0\1"),
    ],
)
def test_a_stranger_is_hung_up_on(leveret, data, answer):
    with socket.create_connection(("127.0.0.1", leveret.mqtt_port), 20) as stranger:
        stranger.sendall(data)
        assert stranger.recv(100) == answer


def test_extended_authentication_is_refused(mqtt):
    assert mqtt(method="SCRAM-SHA-1").connack.code == 0x8C


def test_aliases_work_both_ways(mqtt):
    client = mqtt(max_aliases=1)
    client.subscribe("#")
    for topic in ("a", "", "b", ""):
        client.publish(topic, alias=3)
    found = [(each.topic, each.properties.get("alias")) for each in client.ping()]
    assert found == [("a", 1), ("", 1), ("b", None), ("b", None)]


def test_receive_maximum_holds_both_ways(mqtt):
    client = mqtt(receive_maximum=2)
    client.subscribe("a", 1)
    for _ in range(4):
        client.publish("a", qos=1)
    first, _ = client.ping()
    client.acknowledge(first)
    assert len(client.ping()) == 1
    most = client.connack.properties["receive_maximum"]
    client.send(b"".join(publish(5, "b", b"", 2, number + 1) for number in range(most)))
    assert [client.expect(PUBREC).id for _ in range(most)] == list(range(1, most + 1))
    client.send(publish(5, "b", b"", 2, most + 1))
    assert client.last_words().code == 0x93


def test_a_message_too_large_for_its_subscriber_is_dropped_and_told(mqtt, caplog):
    client = mqtt("small", max_packet=100)
    client.subscribe("a", 1)
    for size in (93, 92):
        client.publish("a", bytes(size), 1)
    assert [len(each.body) for each in client.ping()] == [92]
    assert "client 'small' takes no packet over 100 bytes" in caplog.text
