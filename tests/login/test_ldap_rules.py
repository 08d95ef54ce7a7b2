"""The LDAP back end's settings and templates, which need no server."""

import re

import pytest

from leveret.config.ldap import ANONYMOUS, LdapAccount
from leveret.config.load import load_config
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.core.base.errors import StartupError
from leveret.login.backend import Unanswered
from leveret.login.ldap.backend import create
from leveret.login.ldap.templates import comparable_dn, fill_dn, fill_pattern, fill_text

USER = Identity("ann", grants=("cn=ann",))


@pytest.fixture
def read(tmp_path):
    def load(*lines, advanced=""):
        lines = ["auth_backends.1 = ldap", *(f"auth_ldap.{line}" for line in lines)]
        (tmp_path / "rabbitmq.conf").write_text("\n".join(lines))
        entries = f"[{{rabbitmq_auth_backend_ldap, [{advanced}]}}]."
        (tmp_path / "advanced.config").write_text(entries)
        return load_config(tmp_path / "rabbitmq.conf", {})

    return load


@pytest.fixture
def decide(read):
    def ask(query, question):
        subject = question.kind if question.kind in ("vhost", "topic") else "resource"
        config = read(f"queries.{subject}_access = {query}")
        return create(config, Clock(lambda: 0, 0)).decide(USER, question)

    return ask


@pytest.mark.parametrize(
    ("template", "name", "dn"),
    [
        ("cn=${username},dc=a", 'x,ou=b+c;"<>\\', r"cn=x\2Cou\3Db\2Bc\3B\22\3C\3E\5C,dc=a"),
        ("cn=${username},dc=a", " x y ", r"cn=\20x y\20,dc=a"),
        ("cn=${username},dc=a", "#x#\0\udcff", r"cn=\23x#\00\FF,dc=a"),
        (r"cn=Smith\, ${username},dc=a", "x,y", r"cn=Smith\, x\2Cy,dc=a"),
        ("${username}", "cn=x,dc=a", "cn=x,dc=a"),
        ("cn=inbox,${username}", "cn=x,dc=a", "cn=inbox,cn=x,dc=a"),
        ("${username}@example.com", "x+y", "x+y@example.com"),
        ("cn=${other}", "x", "cn=${other}"),
    ],
)
def test_name_is_escaped_where_it_is_a_value_in_a_dn(template, name, dn):
    assert fill_dn(template, {"username": name}) == dn


def test_name_is_neither_a_template_nor_a_pattern():
    variables = {"username": "${vhost}|.*", "vhost": "v"}
    assert fill_text("${username} ${vhost}", variables) == "${vhost}|.* v"
    pattern = fill_pattern("^${username}$", variables)
    assert [bool(re.search(pattern, name)) for name in ("${vhost}|.*", "x")] == [True, False]


def test_dns_compare_whatever_their_escapes():
    assert comparable_dn(r"CN=a\,b\3Dc,dc=x") == comparable_dn(r"cn=a\2cb=c,DC=x")
    assert comparable_dn(r"cn=a\,dc=x") != comparable_dn("cn=a,dc=x")


def test_query_that_reaches_no_search_is_decided_at_once(decide):
    query = '{for, [{permission, read, {constant, true}}, {permission, write, {exists, "o=x"}}]}.'
    assert decide(query, Question("/", "queue", "q", "read")) is True
    assert decide(query, Question("/", "queue", "q", "configure")) is False


def test_topic_knows_mqtts_client_by_another_name(decide):
    query = '{equals, "${routing_key}", "${variable_map.client_id}"}'
    assert decide(query, Question("/", "topic", "x", "write", "lamp", "lamp")) is True
    assert decide(query, Question("/", "topic", "x", "write", "lamp", "door")) is False


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (r"^\\Qa.(\\E.$", "a.(x"),
        (r"^\\Q${vhost}.$", "v.1.$"),
        (r"^\\\\Q.$", r"\Qx"),
    ],
)
def test_pattern_may_quote_as_in_pcre(decide, pattern, name):
    query = f'{{match, "${{name}}", "{pattern}"}}'
    assert decide(query, Question("v.1", "queue", name, "read")) is True
    assert decide(query, Question("v.1", "queue", name.replace(".", "-") + "-", "read")) is False


def test_failed_query_is_not_turned_into_a_yes(decide):
    with pytest.raises(Unanswered, match="'not' was applied to a failed query"):
        decide("{'not', {for, []}}", Question("/", "vhost"))


def test_advanced_config_replaces_an_account_and_a_query(read):
    lines = ["other_bind.user_dn = a", "other_bind.password = b", "dn_lookup_bind = anon"]
    entries = '{other_bind, {"cn=c", "hush"}}, {tag_queries, []}, {timeout, infinity}'
    config = read(*lines, "queries.tags = [{x, {constant, true}}]", advanced=entries)
    settings = config.logins.ldap
    assert settings.other_account == LdapAccount("cn=c", "hush")
    assert (settings.lookup_account, settings.tag_queries) == (ANONYMOUS, [])
    assert "hush" not in repr(config)


def test_value_in_triple_quotes_may_take_several_lines(read):
    query = "queries.vhost_access = '''\n {exists,\n  \"o=#1\"}\n''' # A comment."
    settings = read(query, "user_dn_pattern = '''o=#2'''", "port = 1").logins.ldap
    assert settings.access_queries["vhost"] == ("exists", "o=#1")
    assert (settings.dn_pattern, settings.port) == ("o=#2", 1)
    with pytest.raises(StartupError, match=r"conf:6: a value that begins with ''' must end"):
        read(query, "queries.tags = '''\n[]", "port = 1")


def test_empty_account_is_anonymous_where_that_is_allowed(read):
    config = read(advanced='{anon_auth, true}, {other_bind, {"cn=c", ""}}')
    assert config.logins.ldap.other_account is ANONYMOUS


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ('{vhost_access_query, {in_grup, "x"}}', "vhost_access: {in_grup, x} is not a query"),
        ("{vhost_access_query, {'or', [\"text\"]}}", "text is not a query"),
        ('{vhost_access_query, {in_group_nested, "x"}}', "needs group_lookup_base"),
        ('{topic_access_query, {match, "x", "("}}', "not a regular expression"),
        ('{topic_access_query, {equals, "x", {constant, true}}}', "neither a string nor"),
        ("{resource_access_query, {for, [{name, x}]}}", "is not {variable, value, Query}"),
        ('{resource_access_query, "{constant"}', "expected one Erlang term"),
        ("{tag_queries, {constant, true}}", "a list of {tag, Query}"),
        ('{other_bind, {"cn=c", "hush", x}}', "must be as_user, anon, or"),
        ('{other_bind, {"cn=c", ""}}', "empty DN or password"),
        ('{other_bind, {"cn=c", {encrypted, <<"hush">>}}}', "cannot decrypt"),
        ('{dn_lookup_attribute, "uid"}', "needs auth_ldap.dn_lookup_base"),
        ('{servers, ["ldap://host"]}', "without a scheme or a port"),
        ("{use_ssl, true}, {use_starttls, true}", "exclude each other"),
        ("{ssl_options, [{crl_check, true}]}", "not support"),
    ],
)
def test_setting_that_cannot_work_stops_the_start(read, entries, complaint):
    with pytest.raises(StartupError, match=re.escape(complaint)) as caught:
        read(advanced=entries)
    assert "hush" not in str(caught.value)
