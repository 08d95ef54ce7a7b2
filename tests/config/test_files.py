"""The files that people bring. Each result is RabbitMQ 4.2.5's, unless the test's name says not."""

import codecs
import shutil

import pika
import pytest

from conformance.process import BrokerProcess
from leveret.config.load import load_config
from leveret.core.base.errors import StartupError
from tests.helpers import ROOT, Api, connect, refused

FILES = ROOT / "conformance/files"


def boot(*flags, **env):
    return BrokerProcess("--in-memory", *flags, env=env)


def names(api, path):
    return [each["name"] for each in api.get(path)]


def is_refused(broker, *login, code):
    with pytest.raises(pika.exceptions.AMQPConnectionError) as caught:
        connect(broker, *login)
    return str(code) in str(caught.value)


def read(tmp_path, text, name="rabbitmq.conf", **env):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(tmp_path / name, env)


def test_export_of_3_8():
    with boot("--definitions", FILES / "export-3.8.json", RABBITMQ_DEFAULT_USER="unused") as broker:
        api = Api(broker, "admin", "admin-38")
        assert {u["name"]: u["tags"] for u in api.get("users")} == {
            "admin": ["administrator"],
            "ops": ["monitoring", "policymaker"],
            "app": [],
        }
        assert [queue["policy"] for queue in api.get("queues")] == ["lazy", "lazy"]
        assert api.get("cluster-name") == {"name": "rabbit@old-host"}
        assert is_refused(broker, "ops", "ops-38", code=530)


def test_mirroring_policies_boot_with_a_warning_unlike_on_rabbitmq():
    with boot("--definitions", FILES / "export-3.12-mirrored.json") as broker:
        assert Api(broker, "admin", "admin-312").get("policies")
        assert "ignoring 'ha-mode'" in broker.log


def test_export_of_4_2():
    with boot("--definitions", FILES / "export-4.2.json") as broker:
        queues = Api(broker, "admin", "admin-42").get("queues/billing")
        assert [
            (q["name"], q["type"], q["policy"], q["effective_policy_definition"]["max-length"])
            for q in queues
        ] == [
            ("invoices", "quorum", "retries", 10000),
            ("invoices.dead", "quorum", None, 10000),
            ("urgent", "classic", None, 10000),
        ]
        channel = connect(broker, "biller", "biller-42", "billing").channel()
        channel.confirm_delivery()
        channel.basic_publish("events", "invoice.new", b"")
        with refused(403):
            channel.basic_publish("events", "other", b"")
        assert is_refused(broker, "biller", "biller-42", code=530)


def test_sparse_definitions_are_durable():
    with boot("--definitions", FILES / "handwritten-sparse.json") as broker:
        found = Api(broker, "dev", "dev-pass").get("definitions")
        assert [
            (e["name"], e["durable"], e["auto_delete"])
            for e in found["exchanges"] + found["queues"]
        ] == [
            ("news", True, False),
            ("inbox", True, False),
        ]
        assert len(found["bindings"]) == 1


def test_topology_alone_keeps_the_default_user_unlike_on_rabbitmq():
    with boot("--definitions", FILES / "topology-only.json") as broker:
        assert names(Api(broker), "queues") == ["audit"]


@pytest.mark.parametrize(
    ("conf", "definitions", "login"),
    [
        ("minimal.conf", "handwritten.json", ("dev", "dev-pass")),
        ("legacy-3.x.conf", "export-3.8.json", ("admin", "admin-38")),
    ],
)
def test_conf_loads_the_definitions_that_it_names(tmp_path, conf, definitions, login):
    text = (
        (FILES / conf)
        .read_text()
        .replace("/etc/rabbitmq/definitions.json", str(FILES / definitions))
    )
    (tmp_path / conf).write_text(text)
    with boot("--config", tmp_path / conf) as broker:
        assert len(Api(broker, *login).get("queues")) == 2
        assert is_refused(broker, code=403)


def test_tuned_conf_and_a_plugin_that_is_missing(tmp_path):
    for name in ("tuned.conf", "enabled_plugins"):
        shutil.copy(FILES / name, tmp_path)
    with boot("--config", tmp_path / "tuned.conf") as broker:
        api = Api(broker, "svc", "tuned-pass")
        negotiated = connect(broker, "svc", "tuned-pass", "main")._impl.params
        assert (negotiated.heartbeat, negotiated.channel_max, negotiated.frame_max) == (
            30,
            128,
            65536,
        )
        assert (names(api, "users"), names(api, "vhosts")) == (["svc"], ["main"])
        assert api.get("vhosts/main")["default_queue_type"] == "quorum"
        [node] = api.get("nodes")
        assert (node["mem_limit"], node["disk_free_limit"]) == (536870912, 1000000000)
        assert "ignoring collect_statistics_interval" in broker.log
        assert "rabbitmq_top is missing" in broker.log
        assert "rabbitmq_top" not in node["enabled_plugins"]
        assert "rabbitmq_shovel" in node["enabled_plugins"]


def test_variables_are_filled_in_or_named():
    config = load_config(
        FILES / "interpolated.conf", {"APP_USER": "alice", "APP_PASS": "wonder", "APP_ENV": "qa"}
    )
    assert (
        config.default_user,
        config.default_password,
        config.default_vhost,
        config.cluster_name,
    ) == (
        "alice",
        "wonder",
        "shop-qa",
        "broker-qa",
    )
    with pytest.raises(StartupError, match=r"APP_USER.*APP_PASS.*APP_ENV"):
        load_config(FILES / "interpolated.conf", {})


def test_typo_names_the_file_line_and_nearest_key():
    with pytest.raises(
        RuntimeError,
        match=r"leveret: .*typo.conf:\d: unknown key 'hearbeat'; did you mean 'heartbeat'\?\n$",
    ):
        boot("--config", FILES / "typo.conf")


@pytest.mark.parametrize(
    "text",
    [
        b"heartbeat = 7\r\n",
        codecs.BOM_UTF8 + b"heartbeat=7",
        b"\t Heartbeat\t=  7  # note",
        b"heartbeat = '7'",
    ],
)
def test_conf_is_read_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text).tuning.heartbeat_seconds == 7


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("heartbeat = soon", ":1: heartbeat must be a whole number"),
        ("\nheartbeat", ":2: expected 'key = value'"),
        ("auth_backends.1 = amqp", "auth_backends.1 must be one of internal, "),
        ("auth_backends.first = http", "must be a whole number"),
        ("auth_backends.1 = http\nauth_backends.1.authz = http", "is given whole, and also"),
        ("auth_cache.cached_backend = cache", "cannot be the cache itself"),
        ("auth_http.user_path = localhost/user", "must be an address that begins with http"),
        ("heartbeat = 7".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_conf_names_its_cause(tmp_path, text, complaint):
    with pytest.raises(StartupError, match=complaint):
        read(tmp_path, text)


def test_flags_beat_variables_which_beat_conf_d_which_beats_the_file(tmp_path):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/10.conf").write_text("heartbeat = 2\ndefault_user = from-conf-d")
    config = read(
        tmp_path,
        "heartbeat = 1\nlisteners.tcp.default = 1",
        RABBITMQ_DEFAULT_USER="ann",
        RABBITMQ_NODE_PORT="2",
    )
    assert (
        config.tuning.heartbeat_seconds,
        config.default_user,
        config.listeners["amqp"][0].port,
    ) == (2, "ann", 2)
    config.override_listeners(None, {"amqp": 3})
    assert config.listeners["amqp"][0].port == 3


def test_other_ways_to_name_definitions(tmp_path):
    erlang = '-rabbitmq_management load_definitions "/d.json"'
    configs = [
        read(
            tmp_path,
            "definitions.import_backend = local_filesystem\ndefinitions.local.path = /d.json",
        ),
        read(
            tmp_path, '[{rabbitmq_management, [{load_definitions, "/d.json"}]}].', "rabbitmq.config"
        ),
        load_config(None, {"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang}),
    ]
    assert [path.as_posix() for each in configs for path in each.definitions] == ["/d.json"] * 3


def test_variable_that_the_official_image_refuses_is_refused():
    with pytest.raises(StartupError, match="RABBITMQ_DEFAULT_PASS_FILE"):
        load_config(None, {"RABBITMQ_DEFAULT_PASS_FILE": "/run/secret"})
