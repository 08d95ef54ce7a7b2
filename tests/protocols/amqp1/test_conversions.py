from base64 import b64encode
from uuid import UUID

import pytest

from conformance.amqp1.client import Client, message, section
from conformance.amqp1.conversions import DATA, FOOTER, observe, recorded
from tests.helpers import Api, connect, drain
from tests.protocols.amqp1.tools import ended

# With a list that is wider than it need be, which encoding it anew would change.
BARE = b"\x00\x53\x73\xd0\0\0\0\x07\0\0\0\x01\xa1\x01m" + DATA + DATA + FOOTER
DURABLE = section(0x70, [True])
# Where we differ, as docs/amqp1.md says: a piece of what RabbitMQ gave, and what stands there.
DIFFERENCES = {
    "1.0 to 0-9-1, classic: annotations": ("'type'=", "'timestamp'=1400000000 'type'="),
    "0-9-1 to 1.0, dead: every property": ("UByte:7 UInt:600000", "UByte:7 None"),
    "0-9-1 to 1.0, dead: a forged history": ("Symbol:'x-death'=[{Symbol:'count'=Int:5}] ", ""),
}


def test_messages_convert_as_on_rabbitmq(port):
    expected = recorded()
    for case, (theirs, ours) in DIFFERENCES.items():
        assert theirs in expected[case]
        expected[case] = expected[case].replace(theirs, ours)
    assert observe(port) == expected


def send(broker, address, encoded):
    with Client(broker.port) as client:
        sender = client.sender(address)
        assert sender.outcome(sender.send(encoded)).name == "accepted"


def take(broker, queue):
    with Client(broker.port) as client:
        receiver = client.receiver(f"/queues/{queue}", 1, snd_settle_mode=1)
        return receiver.receive()


def test_bare_message_outlasts_a_delay_a_death_a_restart_and_a_move(disk):
    api = Api(disk)
    fanning = {"x-delayed-type": "fanout"}
    api.put("exchanges/%2F/later", type="x-delayed-message", durable=True, arguments=fanning)
    onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-message-ttl": 9}
    for name, arguments in (("work", onward), ("dead", {}), ("mended", {})):
        api.put(f"queues/%2F/{name}", durable=True, arguments=arguments)
    api.post("bindings/%2F/e/later/q/work")
    send(disk, "/exchanges/later", DURABLE + message(annotations={"x-delay": 60_000})[:-5] + BARE)
    assert disk.peek("dead") == []
    disk.restart()
    disk.advance(61)
    disk.wait_for("dead")
    disk.restart()
    Api(disk).post("queues/%2F/dead/move", destination="mended")
    delivery = take(disk, "mended")
    assert delivery.encoded.endswith(BARE)
    assert [death["reason"] for death in delivery.annotations["x-opt-deaths"]] == ["expired"]


def test_exported_message_is_republished_as_it_was_unless_it_is_edited(leveret, api):
    api.put("queues/%2F/jobs", durable=True)
    send(leveret, "/queues/jobs", BARE)
    [row] = api.post("queues/%2F/jobs/export")["messages"]
    edited = row | {"payload": b64encode(b"short").decode(), "payload_encoding": "base64"}
    assert api.post("republish/%2F", messages=[row, edited])["published"] == 2
    _, copy, other = [take(leveret, "jobs") for _ in range(3)]
    assert copy.encoded.endswith(BARE)
    assert (other.body, other.properties.message_id) == (b"short", "m")


def test_message_is_routed_by_its_properties_and_traced_by_its_uuid(leveret, channel):
    channel.queue_declare("eu")
    channel.queue_bind("eu", "amq.headers", arguments={"region": "eu"})
    id = UUID(int=7)
    # A property named CC sends no copy, and is no fault.
    application = {"region": "eu", "CC": "nobody"}
    encoded = message(message_id=id, user_id=b"guest", application=application)
    send(leveret, "/exchanges/amq.headers", encoded)
    for known_as in (id, id.urn):
        assert [event["event"] for event in leveret.trace(known_as)["events"]][-1] == "queued"


@pytest.mark.parametrize("user", [b"admin", b"guest\0admin", b"\xff", "admin", b"a" * 300], ids=len)
def test_user_id_is_checked_even_if_0_9_1_has_no_form_for_it(client, declare, user):
    with ended("detach", "unauthorized-access", "user_id"):
        client.sender(declare()).publish(user_id=user)


def test_stamps_leave_the_bare_message_alone(configured):
    broker = configured("message_interceptors.incoming.set_header_timestamp.overwrite = false")
    with connect(broker) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)
        for _ in range(2):
            send(broker, "/queues/jobs", BARE)
        delivery = take(broker, "jobs")
        [(_, properties, _)] = drain(channel, "jobs")
    assert delivery.encoded.endswith(BARE)
    assert delivery.annotations["x-opt-rabbitmq-received-time"] > 10**12
    assert properties.timestamp == properties.headers["timestamp_in_ms"] // 1000
