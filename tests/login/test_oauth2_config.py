"""What stops the start, and what only gets a warning."""

import pytest

from leveret.config.load import load_config
from leveret.core.base.clock import Clock
from leveret.core.base.errors import StartupError
from leveret.login.oauth2.backend import create


@pytest.fixture
def start(tmp_path):
    def start(line="", entry="", audience="auth_oauth2.resource_server_id = rabbitmq"):
        own = line and f"auth_oauth2.{line}".replace("FILE", str(tmp_path / "rabbitmq.conf"))
        (tmp_path / "rabbitmq.conf").write_text(f"auth_backends.1 = oauth2\n{audience}\n{own}")
        (tmp_path / "advanced.config").write_text(f"[{{rabbitmq_auth_backend_oauth2, [{entry}]}}].")
        config = load_config(tmp_path / "rabbitmq.conf", {})
        create(config, Clock(lambda: 0, 0))
        return config

    return start


def keys(term):
    return f'{{key_config, [{{signing_keys, #{{<<"k">> => {term}}}}}]}}'


@pytest.mark.parametrize(
    ("line", "entry", "reason"),
    [
        ("isuer = https://localhost", "", "auth_oauth2.isuer"),
        ("issuer = user:hidden@localhost", "", "issuer must be an address"),
        ("jwks_uri = https://[hidden", "", "jwks_uri must be an address"),
        ("algorithms.1 = none", "", "algorithms must be among HS256"),
        ("https.crl_check = true", "", "crl_check must be false"),
        (
            "https.cacertfile = FILE",
            '{issuer, "https://localhost"}',
            "cannot use auth_oauth2.https.cacertfile",
        ),
        ("signing_keys.k = hidden", "", "cannot read the file of auth_oauth2.signing_keys.k"),
        ("signing_keys.k = FILE", "", "signing_keys.k is not a key or a certificate"),
        ("default_oauth_provider = x", "", "must be a name under auth_oauth2.oauth_providers"),
        ("resource_servers.a.oauth_provider_id = x", "", "must be a name under"),
        ("resource_servers.a.isuer = x", "", "resource_servers.a.isuer"),
        ("", keys('<<"hidden">>'), "signing_keys.k must be {pem, Text}"),
        ("", keys('{json, <<"hidden">>}'), "signing_keys.k is not a JSON web key"),
        ("", keys('{map, #{<<"kty">> => <<"MAC">>, <<"value">> => <<>>}}'), "not a JSON web key"),
        ("", keys('{pem, {encrypted, <<"hidden">>}}'), "cannot decrypt"),
        ("", "{key_config, [{algorithms, []}]}", "what is given for auth_oauth2.algorithms"),
        ("", '{key_config, [{cacerts, [<<"hidden">>]}]}', "auth_oauth2.https.cacerts"),
        ("", "{key_config, [hidden]}", "key_config must be a map"),
        ("", '{scope_aliases, #{<<"a">> => [{hidden}]}}', "must hold a list of texts"),
    ],
)
def test_what_cannot_work_stops_the_start_and_shows_no_secret(start, line, entry, reason):
    with pytest.raises(StartupError) as refusal:
        start(line, entry)
    assert reason in str(refusal.value)
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "entry", "warning"),
    [
        ("", "", "auth_oauth2 has no issuer, jwks_uri or signing_keys"),
        ("https.depth = 3", "", "ignoring auth_oauth2.https.depth"),
        ("jwks_uri = http://localhost/keys", "", "jwks_uri is not https"),
        ("scope_aliases.1.alias = a", "", "needs .alias and .scope"),
        ("default_key = k", "{key_config, []}", "key_config in advanced.config replaces it"),
    ],
)
def test_warning(start, line, entry, warning):
    assert warning in "\n".join(start(line, entry).warnings)


def test_back_end_without_an_audience_says_that_it_accepts_nothing(start):
    assert "no token is accepted" in start(audience="").warnings[0]


def test_shared_secret_is_not_shown_with_the_settings(start):
    config = start("", keys('{map, #{<<"kty">> => <<"MAC">>, <<"value">> => <<"hidden">>}}'))
    assert "hidden" not in repr(config)
    assert config.warnings == []


def test_default_provider_may_be_named_in_rabbitmq_conf(start):
    line = "default_oauth_provider = own\nauth_oauth2.oauth_providers.own.default_key = k"
    assert start(line).logins.oauth2.resource_servers["rabbitmq"].provider == "own"
