"""Each of RabbitMQ's keys is in one of three groups, and its other files mean the same here."""

import re

import pytest

from leveret.config.load import load_config
from leveret.config.model import Amount, Endpoint
from leveret.core.base.errors import StartupError
from tests.helpers import ROOT

_, *PARTS = re.split(r"\n## (\w+)\n", (ROOT / "conformance/files/keys.txt").read_text())
GROUPS = {
    name: text.strip().splitlines() for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}
# What a key needs beside it before it has any effect.
COMPANIONS = {
    "credential_validator.min": "credential_validator.validation_backend = "
    "rabbit_credential_validator_min_password_length",
    "credential_validator.reg": "credential_validator.validation_backend = "
    "rabbit_credential_validator_password_regexp",
    "default_policies": "default_policies.operator.a.delivery_limit = 1",
    "definitions.tls": "definitions.https.url = https://localhost/d.json",
    "listeners.ssl": "listeners.ssl.b = 1",
    "management.cors.allow_origins ": "management.cors.allow_origins.b = b",
    "management.oauth_": "auth_backends.1 = oauth2\nauth_oauth2.issuer = https://localhost\n"
    "auth_oauth2.resource_server_id = a\nauth_oauth2.resource_servers.b.id = b\n"
    "management.oauth_enabled = true\nmanagement.oauth_client_id = b",
    "management.oauth_enabled": "management.oauth_enabled = false",
    "prometheus.tcp.listener": "prometheus.tcp.port = 1",
}


@pytest.fixture
def read(tmp_path):
    def load(*lines, advanced=None, **environment):
        (tmp_path / "rabbitmq.conf").write_text("\n".join(lines))
        if advanced:
            (tmp_path / "advanced.config").write_text(advanced)
        return load_config(tmp_path / "rabbitmq.conf", environment)

    return load


def test_list_is_whole():
    assert list(GROUPS) == ["works", "warns", "stops"]
    assert len({line.split()[0] for lines in GROUPS.values() for line in lines}) > 520


def test_key_that_works_changes_the_configuration_without_a_warning(read):
    for line in GROUPS["works"]:
        if line in ("ssl_options = none", "tcp_listen_options = none"):
            assert read(line) == read()
            continue
        others = [text for start, text in COMPANIONS.items() if line.startswith(start)]
        config = read(*others, line)
        assert (config.warnings, config == read(*others)) == ([], False), line


def test_key_that_does_nothing_is_named_in_a_warning(read):
    for line in GROUPS["warns"]:
        [warning] = read(line).warnings
        assert f"ignoring {line.split()[0]}, " in warning
        assert "does not know" not in warning


def test_key_whose_neglect_would_admit_someone_stops_the_start(read):
    for line in GROUPS["stops"]:
        with pytest.raises(
            StartupError, match=re.escape(f":1: Leveret does not support {line.split()[0]},")
        ):
            read(line)


@pytest.mark.parametrize("order", [1, -1])
def test_precedence_does_not_depend_on_the_order_of_lines(read, order):
    lines = [
        "vm_memory_high_watermark.absolute = 1GiB", "vm_memory_high_watermark.relative = 0.1",
        "disk_free_limit.absolute = 1MB", "disk_free_limit.relative = 2.0",
        "listeners.tcp = none", "listeners.tcp.default = 5672",
        "loopback_users = none", "loopback_users.guest = true",
        "auth_mechanisms.2 = AMQPLAIN", "auth_mechanisms.10 = ANONYMOUS",
        "auth_mechanisms.1 = PLAIN",
        "anonymous_login_user = none", "anonymous_login_pass = secret",
        "management.ssl.port = 1", "management.tcp.compress = true",
    ]  # fmt: skip
    config = read(*lines[::order])
    assert (config.memory_watermark, config.disk_free_limit) == (Amount(2**30), Amount(10**6))
    assert config.listeners == {"amqp": [], "http": [Endpoint(15672)], "https": [Endpoint(1)]}
    tuning = config.tuning
    assert (tuning.loopback_users, tuning.anonymous_login) == (frozenset(), None)
    assert tuning.auth_mechanisms == ("PLAIN", "AMQPLAIN", "ANONYMOUS")


def test_naming_another_loopback_user_frees_guest_with_a_warning(read):
    config = read(r"loopback_users.Ann\.B = true")
    assert config.tuning.loopback_users == {"Ann.B"}
    assert "guest, who may therefore log in from anywhere" in config.warnings[0]


def test_files_are_included_once_and_a_value_can_come_from_a_file(read, tmp_path):
    (tmp_path / "more.conf").write_text("heartbeat = 9\ninclude *.conf")
    (tmp_path / "secret").write_text("s3 #cret\n")
    config = read("include more.conf", "default_pass = $(<secret)")
    assert (config.tuning.heartbeat_seconds, config.default_password) == (9, "s3 #cret")


@pytest.mark.parametrize(
    "text",
    [
        "[{kernel, [{inet_dist_use_interface, {127,0,0,1}}]}].",
        "[{rabbitmq_shovel, [{shovels, []}]}].",
        "[{ra, [{wal_max_size_bytes, 1_000}, {x, #{a => 16#ff, b => [1.0e3, -1, $a]}}]}].",
        '[{rabbit, [{any_key, <<"é"/utf8>>}, {f, fun m:f/1}, {s, "a" "b"}, {e, <<>>}]}]. % end',
        "[{rabbit, [{credit_flow_default_credit, {400, 200}}, {cluster_nodes, {['a@b'], disc}}]}].",
        "[{rabbit, [{tcp_listen_options, [binary, {linger, {true, 0}}]}]}].",
        "[{rabbit, [{auth_backends, [rabbit_auth_backend_internal]}, {ssl_options, []}]}].",
    ],
)
def test_advanced_config_that_rabbitmq_boots_with_changes_nothing_here(read, text):
    plain, config = read(), read(advanced=text)
    assert (config.tuning, config.listeners) == (plain.tuning, plain.listeners)


def test_advanced_config_replaces_whole_families_of_keys(read):
    config = read(
        "listeners.tcp.a = 1", "listeners.tcp.b = 2", "vm_memory_high_watermark.absolute = 1GB",
        "ssl_options.keyfile = old", "heartbeat = 5",
        advanced="""[
            {rabbit, [
                {tcp_listeners, [{{127,0,0,1}, 3}, {"::1", 4}]}, {vm_memory_high_watermark, 0.2},
                {ssl_options, [{certfile, "new"}, {versions, ['tlsv1.2']}]},
                {consumer_timeout, undefined}, {default_consumer_prefetch, {false, 250}},
                {default_permissions, [<<"c">>, <<"w">>, <<"r">>]}, {default_user_tags, [a, b]}
            ]},
            {rabbitmq_management, [{listener, [{port, 5}, {ssl, true}]}, {cors_max_age, 6}]},
            {rabbitmq_prometheus, [{authentication, [{enabled, true}]}]}
        ].""",
    )  # fmt: skip
    assert config.warnings == []
    assert config.listeners == {
        "amqp": [Endpoint(3, "127.0.0.1"), Endpoint(4, "::1")], "http": [], "https": [Endpoint(5)],
    }  # fmt: skip
    tls, tuning = config.tls["amqp/ssl"], config.tuning
    assert (tls.certfile, tls.keyfile, tls.versions) == ("new", "", ["tlsv1.2"])
    assert (config.memory_watermark, tuning.heartbeat_seconds) == (Amount(share=0.2), 5)
    assert (tuning.default_prefetch, tuning.consumer_timeout > 10**15) == (250, True)
    assert (config.default_permissions, config.default_tags) == (["c", "w", "r"], ["a", "b"])
    assert (config.http.cors_max_age, config.http.metrics_need_login) == (6, True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[{rabbit, [{auth_backends, [{ldap, [internal, http]}]}]}].", "must be one of"),
        ("[{rabbit, [{ssl_options, [{verify_fun, {m, f, []}}]}]}].", "not support"),
        ("[{rabbit, [{ssl_options, [{crl_check, true}]}]}].", "not support"),
        ('[{rabbit, [{default_pass, {encrypted, <<"x">>}}]}].', "cannot decrypt default_pass"),
        ("[{rabbit, [\n{a, 1}\n{b, 2}]}].", "advanced.config:3 .* a comma is missing"),
    ],
)
def test_advanced_config_that_cannot_be_obeyed_stops_the_start(read, text, complaint):
    with pytest.raises(StartupError, match=complaint):
        read(advanced=text)


def test_env_conf_is_read_and_the_environment_beats_it(read, tmp_path):
    (tmp_path / "rabbitmq-env.conf").write_bytes(
        b'# ours\r\nNODENAME="bunny@${WHERE}" # here\r\nexport RABBITMQ_NODE_PORT=1\r\n'
        b"DEFAULT_USER=ann\r\nNODE_IP_ADDRESS=$(hostname -i)\r\n"
    )
    config = read(WHERE="field", RABBITMQ_DEFAULT_USER="bob")
    assert (config.node_name, config.default_user) == ("bunny@field", "bob")
    assert config.listeners["amqp"] == [Endpoint(1)]
    assert config.warnings == [
        f"{tmp_path / 'rabbitmq-env.conf'}:5: ignoring this line, which needs a shell"
    ]


def test_only_the_variables_that_the_official_image_refuses_are_refused(read):
    assert read(RABBITMQ_SSL_PORT="5671", RABBITMQ_SSL_CERTFILE="").warnings == []
    with pytest.raises(StartupError, match=r"^RABBITMQ_SSL_DEPTH: use rabbitmq\.conf"):
        read(RABBITMQ_SSL_DEPTH="1")


@pytest.mark.parametrize("key", ["ssl_options.verify_peer", "prometheus.authentication"])
def test_slip_in_a_key_that_guards_a_port_stops_the_start(read, key):
    with pytest.raises(StartupError, match=f"unknown key '{key}'; did you mean"):
        read(f"{key} = true")


def test_hash_begins_a_comment_unless_it_is_quoted(read):
    cut, whole = read("default_pass = abc#def"), read("default_pass = 'abc#def'#note")
    assert (cut.default_password, whole.default_password) == ("abc", "abc#def")
    assert ("single quotes" in cut.warnings[0], whole.warnings) == (True, [])


@pytest.mark.parametrize(
    ("term", "password"),
    [
        (r'"open\x20sesame\041\e\^a\x{e9}\\"', "open sesame!\x1b\x01é\\"),
        (r'<<"a", 16#62, 99, "\xc3", 169>>', "abcé"),
        ('<<"é"/utf8, 233/utf8>>', "éé"),
        (r'~"a\sb"', "a b"),
    ],
)
def test_secret_is_read_as_erlang_reads_it(read, term, password):
    assert read(advanced=f"[{{rabbit, [{{default_pass, {term}}}]}}].").default_password == password


@pytest.mark.parametrize("term", ['"""\n  a\n  """', "<<256>>", "<<1:16>>", '<<"a"/utf16>>'])
def test_secret_that_would_be_misread_stops_the_start(read, term):
    with pytest.raises(StartupError, match=r"advanced\.config:1 is not an Erlang list"):
        read(advanced=f"[{{rabbit, [{{default_pass, {term}}}]}}].")


def test_examples_in_the_manuals_of_the_back_ends_are_taken(read):
    config = read(
        "auth_backends.1 = cache", "auth_backends.2 = oauth2", "auth_cache.cached_backend = http",
        "auth_http.ssl_options.depth = 2", "auth_oauth2.resource_server_id = rabbitmq",
        advanced="""[
            {rabbitmq_auth_backend_cache, [{cache_module_args, [10000]}]},
            {rabbitmq_auth_backend_oauth2, [{key_config, [{jwks_uri, <<"https://id/keys">>}]}]}].""",
    )  # fmt: skip
    assert [each.jwks_uri for each in config.logins.oauth2.providers.values()] == [
        "https://id/keys"
    ]
    assert config.warnings == [
        "ignoring auth_http.ssl_options.depth, which Leveret leaves to OpenSSL"
    ]
