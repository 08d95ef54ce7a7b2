import json

import pytest
import requests
import trustme

from leveret import Broker
from tests.helpers import Api, bodies, connect, drain, eventually, run_python
from tests.links.tools import declare, fill, held, put_shovel, reaches, shovel_value, status, uri

ONE = "parameters/shovel/%2F/s"


def test_exchange_to_exchange_keeps_the_routing_key(leveret, far):
    declare(far, "eu")
    Api(far).post("bindings/%2F/e/amq.topic/q/eu", routing_key="order.eu")
    ends = {"src_queue": None, "dest_queue": None, "dest_uri": uri(far)}
    put_shovel(leveret, src_exchange="amq.topic", src_exchange_key="order.*", **ends)
    for key in ("order.us", "refund.eu", "order.eu"):
        leveret.publish("amq.topic", key, key)
    assert [(each.exchange, each.body) for each in far.wait_for("eu")] == [
        ("amq.topic", b"order.eu")
    ]
    Api(leveret).call("DELETE", ONE)
    eventually(lambda: Api(leveret).get("queues") == [])


def test_missing_exchange_takes_no_message(leveret):
    fill(leveret, "in", 1)
    shown = put_shovel(leveret, dest_queue=None, dest_exchange="nowhere", until="terminated")
    assert "no exchange 'nowhere'" in shown["reason"]
    assert [each.redelivered for each in leveret.peek("in")] == [False]


def test_queues_are_declared_only_if_missing_and_not_predeclared(leveret, api):
    declare(leveret, "in", max_length=9)
    assert (
        "no queue 'out'" in put_shovel(leveret, dest_predeclared=True, until="terminated")["reason"]
    )
    put_shovel(leveret, dest_queue_args={"x-queue-type": "quorum"}, src_queue_args={"x-expires": 9})
    assert [(each["type"], each["durable"]) for each in api.get("queues")] == [
        ("classic", True),
        ("quorum", True),
    ]


def test_stream_is_read_from_the_offset_that_is_asked_for(leveret):
    declare(leveret, "in", queue_type="stream")
    sent = fill(leveret, "in", 30)
    put_shovel(leveret, src_consumer_args={"x-stream-offset": 10}, src_prefetch_count=4)
    assert bodies(leveret.wait_for("out", 20)) == sent[10:]


def test_stream_that_is_made_again_is_read_from_its_start(leveret, api):
    declare(leveret, "in", queue_type="stream")
    old = fill(leveret, "in", 4)
    put_shovel(leveret, src_consumer_args={"x-stream-offset": "first"})
    leveret.wait_for("out", 4)
    api.call("DELETE", "queues/%2F/in")
    reaches(leveret, "terminated")
    declare(leveret, "in", queue_type="stream")
    leveret.publish("", "in", b"meanwhile")
    leveret.advance(5)
    reaches(leveret, "running")
    leveret.publish("", "in", b"later")
    eventually(lambda: leveret.advance(10) or len(leveret.peek("out")) > 4)
    assert bodies(leveret.wait_for("out", 6)) == [*old, b"meanwhile", b"later"]


@pytest.mark.parametrize("start", ["first", "next"])
def test_stream_is_taken_up_where_it_was_left(leveret, far, start):
    declare(far, "in", queue_type="stream")
    put_shovel(leveret, src_uri=uri(far), src_consumer_args={"x-stream-offset": start})
    sent = fill(far, "in", 3)
    leveret.wait_for("out", 3)
    far.drop_connections()
    reaches(leveret, "terminated")
    sent += fill(far, "in", 4)
    leveret.advance(5)
    leveret.wait_for("out", 7)
    with leveret.down():
        sent += fill(far, "in", 5)
    assert bodies(leveret.wait_for("out", 12)) == sent


def test_offset_in_a_plain_queues_message_is_no_place_and_a_count_outlives_a_restart(leveret):
    fill(leveret, "in", 3, headers={"x-stream-offset": 7})
    put_shovel(leveret, src_delete_after=5)
    leveret.wait_for("out", 3)
    leveret.restart()
    fill(leveret, "in", 4)
    reaches(leveret, "gone")
    assert (len(leveret.peek("in")), len(leveret.peek("out"))) == (2, 5)


@pytest.mark.parametrize("side", ["dest_", ""], ids=["today's names", "older names"])
def test_headers_and_properties_are_added(leveret, side):
    settings = {
        f"{side}add_forward_headers": True,
        f"{side}add_timestamp_header": True,
        f"{side}publish_properties": {"delivery_mode": 2, "app_id": "moved"},
    }
    put_shovel(leveret, src_uri="amqp://guest:guest@", **settings)
    leveret.publish("", "in", b"x", headers={"kept": 1, "x-shovelled": [{"shovel-name": "first"}]})
    [message] = leveret.wait_for("out")
    assert (message.delivery_mode, message.app_id, message.headers["kept"]) == (2, "moved", 1)
    assert message.headers["x-shovelled-timestamp"] > 1_700_000_000
    assert message.headers["x-shovelled"] == [
        {
            "shovelled-by": "rabbit@localhost",
            "shovel-type": "dynamic",
            "shovel-name": "s",
            "shovel-vhost": "/",
            "src-uri": "amqp://",
            "dest-uri": "amqp://",
            "src-queue": "in",
            "dest-queue": "out",
        },
        {"shovel-name": "first"},
    ]


@pytest.mark.parametrize(
    ("after", "mode", "moved"),
    [("queue-length", "on-confirm", 9), ("queue-length", "no-ack", 9), (5, "on-publish", 5),
     (5, "on-confirm", 5), (0, "on-confirm", 0)],
)  # fmt: skip
def test_shovel_deletes_itself_when_it_is_done(leveret, api, after, mode, moved):
    sent = fill(leveret, "in", 9)
    settings = {"src_delete_after": after, "ack_mode": mode, "prefetch_count": 2}
    put_shovel(leveret, src_uri=uri(leveret), until="gone", **settings)
    assert api.get("parameters") == []
    assert (bodies(leveret.peek("out")), bodies(leveret.peek("in"))) == (sent[:moved], sent[moved:])


def test_local_protocol_ignores_the_host(leveret):
    shown = put_shovel(leveret, src_protocol="local", src_uri="amqp://127.0.0.1:1/%2F")
    assert (shown["src_protocol"], shown["dest_protocol"]) == ("local", "amqp091")


def test_without_a_delay_it_tries_once_until_it_is_restarted(leveret, api):
    put_shovel(leveret, reconnect_delay=0, src_predeclared=True, until="terminated")
    declare(leveret, "in")
    leveret.advance(3600)
    assert status(leveret)["state"] == "terminated"
    api.call("DELETE", "shovels/vhost/%2F/s/restart")
    reaches(leveret, "running")


def test_shovel_survives_a_restart_and_ends_with_its_vhost(either):
    api = Api(either)
    api.put("vhosts/shop")
    put_shovel(either, vhost="shop")
    either.restart()
    reaches(either, "running")
    sent = fill(either, "in", 2)
    assert bodies(either.wait_for("out", 2)) == sent
    api.call("DELETE", "vhosts/shop")
    eventually(lambda: api.get("connections") == [])
    api.put("vhosts/shop")
    either.restart()
    assert api.get("parameters") == api.get("shovels") == []


def test_changing_a_shovel_under_load_neither_loses_nor_repeats(leveret, far):
    sent = fill(leveret, "in", 1500)
    for prefetch in (20, 21, 22):
        put_shovel(leveret, dest_uri=uri(far), src_prefetch_count=prefetch)
    eventually(lambda: held(leveret, "in") == (0, 0))
    assert bodies(far.peek("out")) == sent


def test_definitions_declare_their_queues_first_and_pass_over_what_cannot_run(caplog):
    def row(name, **settings):
        value = shovel_value(**settings)
        return {"vhost": "/", "component": "shovel", "name": name, "value": value}

    parameters = [row("new", src_prefetch_count=70_000), row("s")]
    queues = [{"name": f"q{number}"} for number in range(600)]
    queues.append({"name": "out", "arguments": {"x-queue-type": "quorum"}})
    with Broker() as broker:
        Api(broker).post("definitions", parameters=parameters, queues=queues)
        reaches(broker, "running")
        assert Api(broker).get("queues/%2F/out")["type"] == "quorum"
        assert Api(broker).get("definitions")["parameters"] == parameters[1:]
    with Broker(definitions={"parameters": parameters}) as broker:
        reaches(broker, "running")
    assert "shovel 'new': 'src-prefetch-count' must be from" in caplog.text


def test_bad_definitions_are_refused_without_repeating_a_password(api):
    for settings, complaint in [
        ({"src_uri": None}, "'src-uri' is missing"),
        ({"src_uri": []}, "'src-uri' must be a URI"),
        ({"src_uri": "http://ann:s3cret@host"}, "begins with amqp://"),
        ({"src_uri": "amqp://ann:s3cret/x@host"}, "write / as %2F"),
        ({"src_uri": "amqp://ann:12/s3cret@host"}, "write / as %2F"),
        ({"src_uri": "amqp://ann:12?s3cret=@host"}, "write ? as %3F"),
        ({"src_uri": "amqp://ann:s3cret@host?heartbeat=70000"}, "'heartbeat' must be from"),
        ({"src_uri": "amqp:///ann:s3cret@host"}, "@ as %40"),
        ({"src_uri": "amqps://host/vhost&password=s3cret"}, "must begin with ?"),
        ({"src_uri": "amqp://:5672"}, "needs a host"),
        ({"src_queue": None}, "give 'src-queue' or 'src-exchange'"),
        ({"dest_exchange": "x"}, "not both"),
        ({"dest_queue": "q" * 256}, "'dest-queue' must be"),
        ({"src_qeueu": "q"}, "'src-qeueu' is not recognised"),
        ({"ack_mode": "never"}, "'ack-mode' must be one of"),
        ({"ack_mode": "no-ack", "src_delete_after": 3}, "needs acks"),
        ({"src_delete_after": -1}, "never, queue-length or a count"),
        ({"src_prefetch_count": 70_000}, "from 0 to 65535"),
        ({"reconnect_delay": "nan"}, "'reconnect-delay' must be"),
        ({"dest_publish_properties": {"colour": "red"}}, "no message property 'colour'"),
        ({"dest_queue_args": {"x-max-length": "many"}}, "x-max-length"),
    ]:
        reason = api.refusal("PUT", ONE, {"value": shovel_value(**settings)})
        assert complaint in reason
        assert "s3cret" not in reason
    assert api.get("parameters") == []


def test_who_may_define_and_watch(leveret, api):
    api.put("vhosts/other")
    for name, tags in (("maker", "policymaker"), ("watcher", "monitoring"), ("user", "management")):
        api.add_user(name, tags)
    maker, watcher, user = (Api(leveret, name, name) for name in ("maker", "watcher", "user"))
    body = {"value": shovel_value(dest_uri=uri(leveret))}
    assert watcher.refusal("PUT", ONE, body) == "Not policymaker user"
    assert "not authorised" in maker.refusal("PUT", "parameters/shovel/other/s", body)
    for protocol, there in (("amqp091", "amqp:///other"), ("local", "amqp://host/other")):
        value = shovel_value(src_uri=there, src_protocol=protocol)
        assert 'may not connect to vhost "other"' in maker.refusal("PUT", ONE, {"value": value})
    maker.call("PUT", ONE, body)
    put_shovel(leveret, "hidden", "other")
    assert maker.get(ONE)["value"] == body["value"]
    assert [each["name"] for each in watcher.get("shovels")] == ["s"]
    assert "guest" not in json.dumps(watcher.get("shovels/vhost/%2F/s"))
    assert watcher.refusal("GET", ONE) == "Not policymaker user"
    assert user.refusal("GET", "shovels") == "Not monitor user"


def test_protected_shovel_is_deleted_only_as_a_parameter(leveret, api):
    put_shovel(leveret, internal=True)
    assert "protected" in api.refusal("DELETE", "shovels/vhost/%2F/s")
    put_shovel(leveret)
    api.call("DELETE", "shovels/vhost/%2F/s")
    assert api.get("shovels/%2F") == []


def test_nothing_of_links_is_imported_while_there_is_none():
    script = """if True:
        import leveret, requests, sys
        with leveret.Broker() as broker:
            for path in ("api/shovels", "api/definitions", "metrics"):
                assert requests.get(f"{broker.http_url}/{path}", auth=("guest", "guest")).ok
        print([name for name in sys.modules if name.startswith("leveret.links")])
    """
    assert run_python("-c", script).stdout == "[]\n"


STATIC = """
[{rabbitmq_shovel, [{shovels, [
  {new, [{source, [{protocol, amqp091}, {uris, ["amqp://"]}, {queue, <<>>},
                   {declarations, ['queue.declare',
                                   {'queue.bind', [{exchange, <<"amq.fanout">>}]}]}]},
         {destination, [{uris, ["amqp://"]}, {add_forward_headers, true},
                        {declarations, [{'queue.declare', [{queue, <<"mid">>}, durable,
                                         {arguments, [{<<"x-max-length">>, long, 7}]}]}]},
                        {publish_fields, [{exchange, <<>>}, {routing_key, <<"mid">>}]}]},
         {ack_mode, on_confirm}]},
  {old, [{sources, [{broker, "amqp://"}]}, {queue, <<"mid">>}, {reconnect_delay, 0.05},
         {destinations, [{brokers, ["amqp://guest:guest@"]}, {declarations, [
             {'exchange.declare', [{exchange, <<"x">>}, {type, <<"fanout">>}]},
             {'queue.declare', [{queue, <<"out">>}]}, {'queue.bind', [{exchange, <<"x">>}]}]}]},
         {publish_fields, [{exchange, <<"x">>}]}, {publish_properties, [{delivery_mode, 2}]}]},
  {other, [{source, [{protocol, amqp10}, {uris, ["amqp://"]}]}, {destination, []}]}
]}]}].
"""


def test_static_shovels_of_both_forms(configured, tmp_path):
    (tmp_path / "advanced.config").write_text(STATIC)
    broker = configured("")
    assert [reaches(broker, "running", name)["type"] for name in ("new", "old")] == ["static"] * 2
    assert Api(broker).get("queues/%2F/mid")["arguments"]["x-max-length"] == 7
    channel = connect(broker).channel()
    channel.basic_publish("amq.fanout", "", b"x")
    _, properties, _ = next(channel.consume("out"))
    assert (properties.delivery_mode, properties.headers["x-shovelled"][0]["shovel-type"]) == (
        2,
        "static",
    )
    assert "shovel 'other' is ignored" in broker.log
    metrics = requests.get(f"{broker.http_url}/metrics", timeout=10).text
    assert 'rabbitmq_shovel_static{status="running"} 2' in metrics
    (tmp_path / "advanced.config").write_text(STATIC.replace("on_confirm", "sometimes"))
    with pytest.raises(RuntimeError, match="shovel 'new': 'ack_mode' must be one of"):
        configured("")


def test_tls_with_a_certificate_for_a_login_and_no_secret_anywhere(configured, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, certificate in (
        ("server", authority.issue_cert("broker.test")),
        ("client", authority.issue_cert("client.test", common_name="guest")),
    ):
        certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    (tmp_path / "enabled_plugins").write_text("[rabbitmq_event_exchange,rabbitmq_shovel].")
    broker = configured(f"""
        listeners.ssl.default = 0
        ssl_options.certfile = {tmp_path}/server.pem
        ssl_options.cacertfile = {tmp_path}/ca.pem
        ssl_options.verify = verify_peer
        auth_mechanisms.1 = PLAIN
        auth_mechanisms.2 = EXTERNAL
        ssl_cert_login_from = common_name
    """)
    channel = connect(broker).channel()
    channel.queue_declare("events")
    channel.queue_bind("events", "amq.rabbitmq.event", "#")
    there = f"amqps://ann:s3cret@127.0.0.1:{broker.ports['amqp/ssl']}?password=s3cret"
    there += f"&auth_mechanism=external&certfile={tmp_path}/client.pem"
    trusting, reasons = f"{there}&cacertfile={tmp_path}/ca.pem", []
    for failing, complaint in (
        (there, "its certificate is not trusted"),
        (trusting, "mismatch"),
        (f"{there}&cacertfile={tmp_path}/none", "cannot use its TLS files: no such file"),
    ):
        reasons.append(put_shovel(broker, dest_uri=failing, until="terminated")["reason"])
        assert complaint in reasons[-1]
    put_shovel(broker, dest_uri=f"{trusting}&server_name_indication=broker.test")
    put_shovel(broker, dest_uri=f"{trusting}&server_name_indication=disable")
    shown = put_shovel(broker, dest_uri=f"{there}&verify=verify_none")
    events = drain(channel, "events")
    assert {"parameter.set", "shovel.worker.status"} <= {each[0].routing_key for each in events}
    assert "s3cret" not in f"{broker.log} {shown} {reasons} {events}"
