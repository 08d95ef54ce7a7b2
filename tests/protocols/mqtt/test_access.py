import socket
import ssl

import pytest
import trustme

from conformance.mqtt.client import PUBREC, Will, publish
from tests.helpers import Api, bodies

ALL = {"configure": ".*", "write": ".*", "read": ".*"}


def vhosts_by_client(api):
    return {each["client_id"]: each["vhost"] for each in api.get("connections")}


def test_logins_that_are_refused(mqtt, api):
    api.add_user("homeless", patterns=None)
    logins = [("guest", "wrong"), ("guest",), ("none:guest", "guest"), ("homeless", "homeless")]
    assert [mqtt(login=each).connack.code for each in logins] == [0x86, 0x86, 0x86, 0x87]
    assert [mqtt(version=4, login=each).connack.code for each in logins] == [4, 4, 4, 5]
    api.put("vhost-limits/%2F/max-connections", value=0)
    assert mqtt().connack.code == 0x97


def test_the_ways_to_name_a_vhost(leveret, mqtt, api):
    for vhost in ("a:b", "mapped"):
        api.put(f"vhosts/{vhost}")
        api.put(f"permissions/{vhost}/guest", **ALL)
    mqtt("default")
    api.put("global-parameters/mqtt_port_to_vhost_mapping", value={leveret.mqtt_port: "mapped"})
    mqtt("by port"), mqtt("by name", login=("a:b:guest", "guest"))
    assert vhosts_by_client(api) == {"default": "/", "by port": "mapped", "by name": "a:b"}


@pytest.mark.parametrize(
    "patterns",
    [("^$", ".*", ".*"), (".*", "^amq", ".*"), (".*", ".*", "^amq"), (".*", ".*", "^mqtt")],
)
def test_subscribing_needs_its_queue_and_the_exchange(mqtt, api, patterns):
    api.add_user("u", patterns=patterns)
    client = mqtt("c", login=("u", "u"), session_expiry=9)
    assert (client.subscribe("a", 1), client.last_words().code) == (0x87, 0x87)
    assert api.get("queues") == []


def test_topic_permissions_cover_topics_filters_wills_and_retained_messages(leveret, mqtt, api):
    api.add_user("u")
    own = r"^{client_id}\.(#|open|\*)$"
    api.put("topic-permissions/%2F/u", exchange="amq.topic", write=own, read=own)
    admin = mqtt()
    for topic in ("a.b/open", "a.b/secret", "a/b/open"):
        admin.publish(topic, topic.encode(), 1, retain=True)
    client = mqtt("a.b", login=("u", "u"))
    assert (client.subscribe("a.b/#"), bodies(client.ping())) == (0, [b"a.b/open"])
    assert client.publish("a.b/open", qos=1) == 0
    for client_id, topic in (
        ("a.b", "a/b/open"),
        ("a", "a.open"),
        ("a", "a/*"),
        ("a/b", "a/b/open"),
        ("a/b", "a.b/open"),
        ("+", "*/open"),
    ):
        client = mqtt(client_id, login=("u", "u"), will=Will(topic, b"will", retain=True))
        client.send(publish(5, topic, b"forged", retain=True))
        assert client.last_words().code == 0x87
    for client_id, topic_filter in (("*", "+/open"), ("#", "#"), ("a", "$share/a/b/#")):
        assert mqtt(client_id, login=("u", "u")).subscribe(topic_filter) == 0x87
    admin.subscribe("#")
    assert not {b"will", b"forged"} & set(bodies(admin.ping()))


def test_a_session_is_not_resumed_by_a_user_who_may_not_read_it(mqtt, api):
    api.add_user("u")
    api.put("topic-permissions/%2F/u", exchange="amq.topic", write=".*", read="^public")
    owner = mqtt("c", session_expiry=9)
    owner.subscribe("secret", 1)
    assert mqtt("c", clean=False, login=("u", "u")).connack.code == 0x87
    assert owner.ping() == []


def test_a_user_without_rights_gets_nothing_through_a_shared_subscriber_s_id(mqtt, api):
    api.add_user("u", patterns=("^$", "^$", "^$"))
    owner = mqtt("c", session_expiry=9)
    owner.subscribe("$share/g/a", 2)
    assert mqtt("c", login=("u", "u")).connack.code == 0x87
    mqtt().publish("a", b"secret", 2)
    assert (owner.receive().body, owner.unsubscribe("$share/g/a")) == (b"secret", [0])
    assert mqtt("c", clean=False, login=("u", "u")).connack.code == 0x87


def test_a_topic_that_was_allowed_is_refused_once_that_changes(mqtt, api):
    api.add_user("u")
    client = mqtt("c", login=("u", "u"))
    for pattern in ("^a", "^b"):
        api.put("topic-permissions/%2F/u", exchange="amq.topic", write=pattern, read="")
        client.send(publish(5, "a", qos=1))
        assert client.read().code == (0x10 if pattern == "^a" else 0x87)


def test_a_client_that_loses_its_queue_is_told(mqtt, api):
    client = mqtt("c", session_expiry=9)
    client.subscribe("a", 1)
    api.call("DELETE", "queues/%2F/mqtt-subscription-cqos1")
    assert b"was deleted" in client.last_words().properties["reason"]
    assert [mqtt("c", clean=False, session_expiry=9).connack.is_present for _ in "12"] == [
        False,
        True,
    ]


def test_settings_and_certificates(configured, tmp_path, dial):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    broker = configured(
        f"""
        mqtt.listeners.tcp.1 = 127.0.0.1:0
        mqtt.listeners.ssl.1 = 127.0.0.1:0
        ssl_options.cacertfile = {tmp_path / "ca.pem"}
        ssl_options.certfile = {tmp_path / "pem"}
        ssl_options.keyfile = {tmp_path / "pem"}
        ssl_options.verify = verify_peer
        ssl_cert_login_from = common_name
        mqtt.ssl_cert_login = true
        mqtt.ssl_cert_client_id_from = subject_alternative_name
        mqtt.allow_anonymous = false
        mqtt.disconnect_on_unauthorized = false
        mqtt.durable_queue_type = quorum
        mqtt.exchange = things
        mqtt.mailbox_soft_limit = 5
        mqtt.message_interceptors.incoming.set_client_id_annotation.enabled = true
        mqtt.sparkplug = true
        mqtt.vhost = plant
        """,
        *("--in-memory", "--config", tmp_path / "rabbitmq.conf"),
        RABBITMQ_ENABLED_PLUGINS="rabbitmq_mqtt,rabbitmq_management",
    )
    api = Api(broker)
    for vhost in ("plant", "mapped"):
        api.put(f"vhosts/{vhost}")
        api.add_user("pump", vhost=vhost)
    api.put("permissions/plant/guest", **ALL)
    api.put("exchanges/plant/things", type="topic")
    api.put("topic-permissions/plant/pump", exchange="things", write="^sp", read="^sp")
    api.put("global-parameters/mqtt_default_vhosts", value={"pump": "mapped"})

    def dial_tls(client_id):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        authority.issue_cert("pump.test", common_name="pump").configure_cert(context)
        plain = socket.create_connection(("127.0.0.1", broker.ports["mqtt/ssl"]), 20)
        return dial(broker, client_id, sock=context.wrap_socket(plain, server_hostname="127.0.0.1"))

    assert [each.connack.code for each in (dial(broker), dial_tls("other"))] == [0x86, 0x85]
    dial_tls("pump.test")
    client = dial(broker, "c", login=("pump", "pump"), session_expiry=9)
    assert vhosts_by_client(api) == {"pump.test": "mapped", "c": "plant"}
    assert (client.subscribe("no"), client.publish("no", qos=1)) == (0x87, 0x87)
    client.subscribe("spBv1.0/#", 2), client.subscribe("sp")
    client.publish("spBv1.0/a", b"x", 2)
    assert [(each.topic, each.qos) for each in client.take(1)] == [("spBv1.0/a", 2)]
    client.disconnect()
    dial(broker, "d", login=("pump", "pump")).publish("spBv1.0/a", qos=1)
    fleeting, lasting = api.get("queues/plant")
    assert (fleeting["arguments"]["x-max-length"], lasting["type"]) == (5, "quorum")
    asked = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    (found,) = api.post("queues/plant/mqtt-subscription-cqos1/get", **asked)
    assert found["routing_key"] == "spBv1___0.a"
    assert found["properties"]["headers"]["x-opt-mqtt-client-id"] == "d"


@pytest.mark.parametrize("prefix", ["", "$share/g/"])
def test_a_subscription_ends_when_its_topic_is_forbidden(mqtt, api, prefix):
    api.add_user("u")
    allowed, forbidden = mqtt(login=("u", "u")), mqtt(login=("u", "u"))
    allowed.subscribe("open"), forbidden.subscribe(f"{prefix}secret")
    api.put("topic-permissions/%2F/u", exchange="amq.topic", write="", read="^open")
    admin = mqtt()
    admin.publish("secret", b"secret", 1), admin.publish("open", b"open", 1)
    assert b"may no longer be read" in forbidden.read().properties["reason"]
    assert bodies(allowed.ping()) == [b"open"]


def test_a_user_who_could_not_use_a_session_cannot_end_it(mqtt, api):
    api.add_user("u", patterns=("^$", "^$", "^$"))
    publisher = mqtt("c", session_expiry=9)
    assert [mqtt("c", clean=each, login=("u", "u")).connack.code for each in (0, 1)] == [0x87] * 2
    assert publisher.ping() == []
    assert [mqtt("its own", login=("u", "u")).connack.code for _ in "12"] == [0, 0]


def test_a_session_without_queues_does_not_pass_between_users(leveret, mqtt, api):
    api.add_user("u", patterns=("^$", ".*", "^$"))
    reader, kept = mqtt(), {"clean": False, "session_expiry": 99}
    reader.subscribe("a")
    mqtt("c", will=Will("a", b"will", properties={"delay": 50}), **kept).drop()
    stranger = mqtt("c", login=("u", "u"), **kept)
    stranger.send(publish(5, "elsewhere", qos=2, packet_id=1))
    stranger.expect(PUBREC)
    owner = mqtt("c", **kept)
    owner.publish("a", b"confirmed", 2, packet_id=1)
    assert (owner.connack.is_present, bodies(reader.ping())) == (False, [b"will", b"confirmed"])
