"""What a client or an operator sees of the keys that work."""

import http.server
import json
import socket
import threading
import time
from functools import partial

import pika
import pytest
import requests

from tests.helpers import Api, connect, count, refused

QUORUM = {"x-queue-type": "quorum"}


def test_limits_of_the_whole_node(configured):
    broker = configured("""
        cluster_queue_limit = 1
        cluster_exchange_limit = 16
        vhost_max = 2
        channel_max_per_node = 2
    """)
    api, connection = Api(broker), connect(broker)
    api.put("vhosts/other")
    assert "vhost limit of 2" in api.request("PUT", "vhosts/third").text
    api.put("queues/other/q")
    with refused(406, "queue limit in cluster (1) is reached"):
        connection.channel().queue_declare("q")
    channel = connection.channel()
    channel.exchange_declare("sixteenth")
    with refused(406, "exchange limit of 16 is reached"):
        channel.exchange_declare("seventeenth")
    connection.channel().exchange_declare("sixteenth")
    connection.channel()
    with refused(530, "maximum allowed limit of (2)"):
        connect(broker).channel()


def test_features_can_be_turned_off(configured):
    broker = configured("""
        queue_types.stream.enabled = false
        exchange_types.local_random.enabled = false
        deprecated_features.permit.transient_nonexcl_queues = false
        deprecated_features.permit.global_qos = false
    """)
    with refused(541, "disabled"):
        connect(broker).channel().queue_declare(
            "s", durable=True, arguments={"x-queue-type": "stream"}
        )
    with refused(541, "transient_nonexcl_queues"):
        connect(broker).channel().queue_declare("q")
    channel = connect(broker).channel()
    channel.queue_declare("own", exclusive=True)
    channel.basic_qos(prefetch_count=3, global_qos=True)
    [seen] = Api(broker).get("channels")
    assert (seen["prefetch_count"], seen["global_prefetch_count"]) == (3, 0)
    with refused(406, "disabled by configuration"):
        channel.exchange_declare("x", "x-local-random")
    states = {each["name"]: each["state"] for each in Api(broker).get("deprecated-features")}
    assert (states["global_qos"], states["queue_master_locator"]) == ("denied", "permitted")


def test_relaxed_checks_let_an_old_client_declare_a_quorum_queue(configured):
    broker = configured("quorum_queue.property_equivalence.relaxed_checks_on_redeclaration = true")
    channel = connect(broker).channel()
    channel.queue_declare("q", durable=True, arguments=QUORUM)
    channel.queue_declare("q", auto_delete=True)
    with refused(406, "x-max-length"):
        channel.queue_declare("q", arguments={"x-max-length": 1})


def test_interceptors_stamp_messages(configured):
    broker = configured(
        """
        message_interceptors.incoming.set_header_timestamp.overwrite = false
        message_interceptors.incoming.set_header_routing_node.overwrite = true
        """,
        RABBITMQ_NODENAME="rabbit@here",
    )
    channel = connect(broker).channel()
    channel.queue_declare("q")
    own = {"timestamp_in_ms": 1, "x-routed-by": "me"}
    channel.basic_publish("", "q", b"", pika.BasicProperties(timestamp=2, headers=own))
    channel.basic_publish("", "q", b"")
    kept, stamped = (channel.basic_get("q")[1] for _ in range(2))
    assert (kept.timestamp, kept.headers) == (2, own | {"x-routed-by": "rabbit@here"})
    assert stamped.timestamp == stamped.headers["timestamp_in_ms"] // 1000 > time.time() - 60


def test_advanced_keys_reach_clients(configured, tmp_path):
    (tmp_path / "advanced.config").write_text(
        '[{rabbit, [{default_consumer_prefetch, {false, 2}}, {server_properties, [{rack, "a"}]}]}].'
    )
    connection = connect(configured(""))
    channel = connection.channel()
    channel.queue_declare("q")
    channel.basic_consume("q", print)
    for _ in range(5):
        channel.basic_publish("", "q", b"")
    assert (count(channel, "q"), connection._impl.server_properties["rack"]) == (3, "a")


def test_new_vhost_gets_its_default_users_limits_and_policies(configured):
    broker = configured("""
        default_users.watch.vhost_pattern = ^shop
        default_users.watch.password = watch-pass
        default_users.watch.tags = monitoring
        default_users.watch.write = ^$
        default_limits.vhosts.1.pattern = ^shop
        default_limits.vhosts.1.max_queues = 1
        default_limits.vhosts.2.max_queues = 9
        default_policies.operator.short.vhost_pattern = shop
        default_policies.operator.short.message_ttl = 1m30s
        default_policies.operator.short.max_length_bytes = 1KB
    """)
    api = Api(broker)
    api.put("vhosts/shop")
    assert [each["value"] for each in api.get("vhost-limits")] == [
        {"max-queues": 9},
        {"max-queues": 1},
    ]
    [policy] = api.get("operator-policies")
    assert policy["definition"] == {"message-ttl": 90_000, "max-length-bytes": 1024}
    assert Api(broker, "watch", "watch-pass").get("whoami")["tags"] == ["monitoring"]
    assert [(p["vhost"], p["write"]) for p in api.get("users/watch/permissions")] == [
        ("shop", "^$")
    ]


@pytest.mark.parametrize(
    "rule",
    [
        "min_password_length\ncredential_validator.min_length = 9",
        "password_regexp\ncredential_validator.regexp = \\d",
    ],
)
def test_weak_password_is_refused(configured, rule):
    api = Api(
        configured(f"credential_validator.validation_backend = rabbit_credential_validator_{rule}")
    )
    refusal = api.request("PUT", "users/ann", {"password": "feeble", "tags": ""})
    assert (refusal.status_code, "feeble" in refusal.text) == (400, False)
    api.put("users/ann", password="long enough 1", tags="")


def test_management_keys(configured, tmp_path):
    broker = configured(f"""
        product.name = Burrow
        node_tags.rack = a
        cluster_tags.stage = test
        management.cors.allow_origins.1 = https://console.example
        management.hsts.policy = max-age=60
        management.http.max_body_size = 100
        management.http_log_dir = {tmp_path}
        management.login_session_timeout = 7
        management.disable_stats = true
        management.tcp.compress = true
        management.restrictions.operator_policy_changes.disabled = true
        cluster_formation.target_cluster_size_hint = 2
    """)
    api = Api(broker)
    api.get("auth/hash_password/secret")
    response = api.request("GET", "overview")
    shown = response.json()
    assert [shown[key] for key in ("product_name", "node_tags", "cluster_tags")] == [
        "Burrow",
        {"rack": "a"},
        {"stage": "test"},
    ]
    assert ("message_stats" in shown, shown["disable_stats"]) == (False, True)
    assert "message_stats" in api.get("overview?disable_stats=false")
    assert response.headers["Strict-Transport-Security"] == "max-age=60"
    assert response.headers["Content-Encoding"] in ("gzip", "deflate", "zstd")
    assert api.get("whoami")["login_session_timeout"] == 7
    assert api.request("PUT", "vhosts/v", {"description": "x" * 100}).status_code == 413
    policy = {"pattern": "", "definition": {"expires": 1}}
    assert api.request("PUT", "operator-policies/%2F/p", policy).status_code == 405
    assert api.request("GET", "health/checks/reached-target-cluster-size").status_code == 503

    friend, stranger = ({"Origin": f"https://{host}.example"} for host in ("console", "other"))
    allowed = requests.options(api.url + "vhosts/v", headers=friend).headers
    assert allowed["Access-Control-Allow-Origin"] == friend["Origin"]
    assert "PUT" in allowed["Access-Control-Allow-Methods"]
    assert api.request("PUT", "vhosts/v", headers=friend).status_code == 201
    refusal = api.request("PUT", "vhosts/v", headers=stranger)
    assert (refusal.status_code, "Access-Control-Allow-Origin" in refusal.headers) == (403, False)
    lines = (tmp_path / "access.log").read_text()
    assert ('"GET /api/whoami HTTP/1.1" 200' in lines, "secret" in lines) == (True, False)


def test_metrics_can_need_a_login_on_every_port(configured):
    broker = configured("""
        prometheus.tcp.port = 0
        prometheus.path = /figures
        prometheus.authentication.enabled = true
    """)
    Api(broker).add_user("plain", "management")
    own = f"http://127.0.0.1:{broker.ports['http/prometheus']}/figures"
    for url in (own, f"{own}/per-object", f"{broker.http_url}/metrics"):
        logins = (None, ("plain", "plain"), ("guest", "guest"))
        assert [requests.get(url, auth=each).status_code for each in logins] == [401, 401, 200]


def test_log_goes_to_a_file_an_exchange_and_syslog(configured, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as syslog:
        syslog.bind(("127.0.0.1", 0))
        syslog.settimeout(30)
        broker = configured(f"""
            log.console.level = error
            log.dir = {tmp_path}/logs
            log.file = broker.log
            log.file.formatter = json
            log.exchange = true
            log.syslog = true
            log.syslog.level = warning
            log.syslog.port = {syslog.getsockname()[1]}
        """)
        assert b"everything is kept in memory" in syslog.recv(1000)
    channel = connect(broker).channel()
    channel.queue_declare("warnings")
    channel.queue_bind("warnings", "amq.rabbitmq.log", "warning")
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        connect(broker, "stranger")
    assert b"login refused" in next(channel.consume("warnings"))[2]
    broker.stop()
    records = [json.loads(line) for line in (tmp_path / "logs/broker.log").read_text().splitlines()]
    assert [each["level"] for each in records if "login refused" in each["msg"]] == ["warning"]
    assert "login refused" not in broker.log


def test_definitions_are_downloaded_and_skipped_while_unchanged(configured, tmp_path):
    def queues_after_a_start(*names):
        file.write_text(json.dumps({"queues": [{"name": name} for name in names]}))
        with configured(text, "--data-dir", tmp_path / "data") as broker:
            found = [queue["name"] for queue in Api(broker).get("queues")]
            Api(broker).request("DELETE", "queues/%2F/a")
        return found

    file = tmp_path / "definitions.json"
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        text = f"""
            definitions.import_backend = https
            definitions.https.url = http://127.0.0.1:{server.server_port}/{file.name}
            definitions.skip_if_unchanged = true
        """
        found = [queues_after_a_start(*names) for names in ("a", "a", "ab")]
        server.shutdown()
    assert found == [["a"], [], ["a", "b"]]


def test_node_whose_data_is_gone_can_refuse_to_start(configured, tmp_path):
    start = partial(configured, "prevent_startup_if_node_was_reset = true", "--data-dir", tmp_path)
    for _ in range(2):
        start().stop()
    (tmp_path / "leveret.db").unlink()
    with pytest.raises(RuntimeError, match="its data is gone"):
        start()


def test_folder_of_definitions_is_read_whatever_its_files_are_called(configured, tmp_path):
    folder = tmp_path / "secret"
    folder.mkdir()
    user = {"name": "ann", "password": "ann", "tags": "administrator"}
    (folder / "definitions").write_text(json.dumps({"users": [user]}))
    (folder / "README").write_text("A note.")
    broker = configured(f"load_definitions = {folder}")
    assert [each["name"] for each in Api(broker, "ann", "ann").get("users")] == ["ann"]
    assert "README is not valid JSON" in broker.log
