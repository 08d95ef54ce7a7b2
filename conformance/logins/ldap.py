"""Logins and permissions from the same OpenLDAP server."""

import contextlib
import json
import ssl

import pika

from conformance.logins import probes
from conformance.logins.directory import (
    BASE,
    GROUPS,
    ODD_PASSWORD,
    PASSWORD,
    PEOPLE,
    SERVICE,
    VHOSTS,
    Directory,
    dead_server,
)
from conformance.logins.recordings import differing
from conformance.process import free_port

ONLY_LDAP = "auth_backends.1 = ldap\n"
BY_PATTERN = f"auth_ldap.user_dn_pattern = cn=${{username}},{PEOPLE}\n"
TAGS = (
    f'auth_ldap.queries.tags = [{{administrator, {{in_group, "cn=admins,{GROUPS}"}}}}, '
    "{management, {constant, true}}]\n"
)
SHOP_USERS = f'auth_ldap.queries.vhost_access = {{in_group, "cn=${{vhost}}-users,{GROUPS}"}}\n'
REFUSED = (
    "403 ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
    "For details see the broker logfile."
)


def _account(key):
    return f"auth_ldap.{key}.user_dn = {SERVICE}\nauth_ldap.{key}.password = {PASSWORD}\n"


def _advanced(entries):
    """Erlang has enough braces of its own, so the places are named without any."""
    for name, dn in {"PEOPLE": PEOPLE, "GROUPS": GROUPS, "VHOSTS": VHOSTS, "BASE": BASE}.items():
        entries = entries.replace(name, dn)
    return f"[{{rabbitmq_auth_backend_ldap, [{entries}]}}]."


@contextlib.contextmanager
def _running(start, directory, settings, entries="", users=()):
    """The internal `users`, each a name and a password, may do anything in the vhost shop."""
    anything = dict.fromkeys(("configure", "write", "read"), ".*")
    definitions = {
        "vhosts": [{"name": name} for name in ("/", "shop", "attic")],
        "users": [{"name": name, "password": word, "tags": ["monitoring"]} for name, word in users],
        "permissions": [{"user": name, "vhost": "shop", **anything} for name, _ in users],
    }
    file = directory.folder / "definitions.json"
    file.write_text(json.dumps(definitions))
    settings = f"load_definitions = {file}\n{directory.settings}{settings}"
    with start(settings, _advanced(entries)) as target:
        yield target


def _tags(target, name, password=PASSWORD):
    status, body = probes.api(target, "whoami", (name.encode(), password.encode()))
    return sorted(set(body["tags"])) if status == 200 else status


def _logins(target, *names, password=PASSWORD, vhost="shop"):
    return {
        f"{name} with '{password}' to {vhost}": probes.log_in(target, name, password, vhost)
        for name in names
    }


def _declares(target, names, queues):
    found = {}
    for name in names:
        with probes.connect(target, name, PASSWORD, "shop") as connection:
            for queue in queues:
                found[f"{name} declares {queue}"] = probes.on_channel(
                    connection, lambda channel, queue=queue: channel.queue_declare(queue)
                )
    return found


def _by_certificate(target, directory, port, name):
    context = ssl.create_default_context(cafile=directory.authority_file)
    context.load_cert_chain(directory.issue(name))
    parameters = pika.ConnectionParameters(
        "127.0.0.1",
        port,
        "shop",
        pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(context, "localhost"),
    )
    return probes.outcome(lambda: pika.BlockingConnection(parameters).close())


def _certificate_settings(directory, port):
    return f"""
listeners.ssl.1 = 127.0.0.1:{port}
ssl_options.cacertfile = {directory.authority_file}
ssl_options.certfile = {directory.folder}/server.pem
ssl_options.keyfile = {directory.folder}/server.pem
ssl_options.verify = verify_peer
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
"""


def _over_mqtt_and_stomp(target):
    found = {"MQTT, banned": probes.mqtt_log_in(target, "shop:bob", PASSWORD, "banned")}
    for name, word in [("bob", PASSWORD), ("bob", "wrong"), ("bob", ""), ("carol", PASSWORD)]:
        found[f"STOMP, {name} with '{word}'"] = probes.stomp_log_in(target, name, word, "shop")
        found[f"MQTT, {name} with '{word}'"] = probes.mqtt_log_in(target, f"shop:{name}", word)
    return found


@differing(
    {
        f"Smith, J+J with '{PASSWORD}' to shop": probes.OK,
        f"Smith\\, J\\+J with '{PASSWORD}' to shop": REFUSED,
        "a name that reaches into another unit": 401,
    }
)
def by_pattern(start):
    port = free_port()
    with Directory() as directory:
        settings = ONLY_LDAP + BY_PATTERN + TAGS + _certificate_settings(directory, port)
        entries = """{vhost_access_query, {'and', [
          {in_group, "cn=${vhost}-users,GROUPS"}, {'not', {equals, "${client_id}", "banned"}}]}}"""
        with _running(start, directory, settings, entries) as at:
            names = ("alice", "ALICE", "bob", "carol", "erin", "nobody", "*", "", "guest")
            found = {
                **_logins(at, *names, "Smith, J+J", "Smith\\, J\\+J"),
                **_logins(at, "alice", "nobody", password="wrong"),
                **_logins(at, "alice", "nobody", password=""),
                **_logins(at, "zoë", password=ODD_PASSWORD),
                **_logins(at, "zoë", password="fi é"),
                **_logins(at, "alice", vhost="attic"),
                **_declares(at, ["bob"], ["anything"]),
                **_over_mqtt_and_stomp(at),
                **{f"tags of {name}": _tags(at, name) for name in ("alice", "bob", "nobody")},
                "API with no password": _tags(at, "alice", ""),
                "a name that reaches into another unit": _tags(at, "erin,ou=former"),
                "a certificate, with no account": _by_certificate(at, directory, port, "alice"),
            }
            directory.stop()
            found["the server is down"] = probes.log_in(at, "alice", PASSWORD, "shop")
            directory.start()
            return found | {"it is back": probes.log_in(at, "alice", PASSWORD, "shop")}


_CASES = """
{exists, {exists, "ou=${vhost},VHOSTS"}}
{absent, {exists, "ou=nothing,VHOSTS"}}
{not_a_dn, {exists, "nonsense"}}
{referred, {exists, "cn=admins,ou=abroad,BASE"}}
{own_entry, {exists, "${user_dn}"}}
{group, {in_group, "cn=admins,GROUPS"}}
{owner, {in_group, "cn=admins,GROUPS", "owner"}}
{private, {in_group, "cn=private,GROUPS"}}
{indirect, {in_group, "cn=division,GROUPS"}}
{nested, {in_group_nested, "cn=division,GROUPS"}}
{nested_case, {in_group_nested, "CN=Company,GROUPS", "member"}}
{nested_absent, {in_group_nested, "cn=nothing,GROUPS"}}
{nested_owner, {in_group_nested, "cn=admins,GROUPS", "owner"}}
{nested_deep, {in_group_nested, "cn=cellar,ou=deep,GROUPS", "member", subtree}}
{nested_flat, {in_group_nested, "cn=cellar,ou=deep,GROUPS", "member", single_level}}
{nested_comma, {in_group_nested, "cn=sales\\\\2C east,GROUPS"}}
{not_group, {'not', {in_group, "cn=admins,GROUPS"}}}
{not_and_absent, {'not', {'and', [{exists, "ou=no,BASE"}, {constant, true}]}}}
{not_equals_absent, {'not', {equals, {attribute, "ou=no,BASE", "l"}, "a"}}}
{and_both, {'and', [{in_group, "cn=shop-users,GROUPS"}, {in_group, "cn=team,GROUPS"}]}}
{and_empty, {'and', []}}
{or_empty, {'or', []}}
{or_absent, {'or', [{in_group, "cn=no,GROUPS"}, {in_group, "cn=admins,GROUPS"}]}}
{or_referred, {'or', [{exists, "ou=abroad,BASE"}, {constant, true}]}}
{equals_bare, {equals, "${username}", "alice"}}
{equals_case, {equals, {string, "${username}"}, "Alice"}}
{equals_one, {equals, {attribute, "${user_dn}", "l"}, "b"}}
{equals_turned, {equals, "a", {attribute, "${user_dn}", "l"}}}
{equals_many, {equals, {attribute, "${user_dn}", "l"}, {attribute, "cn=alice,PEOPLE", "l"}}}
{equals_spelling, {equals, {attribute, "${user_dn}", "MAIL"}, "al@example.com"}}
{equals_below, {equals, {attribute, "ou=former,PEOPLE", "uid"}, "er"}}
{equals_lacking, {equals, {attribute, "${user_dn}", "title"}, {attribute, "BASE", "title"}}}
{unknown_variable, {equals, "${nothing}", ""}}
{variables, {equals, "${resource} ${permission} ${vhost}", "queue configure shop"}}
{match_bare, {match, "${user_dn}", "^cn=(alice|carol),"}}
{match_inside, {match, {string, "${username}"}, {string, "o"}}}
{match_values, {match, {attribute, "${user_dn}", "description"}, "green|blue"}}
{match_patterns, {match, "green tea", {attribute, "${user_dn}", "description"}}}
{match_many, {match, {attribute, "${user_dn}", "l"}, {attribute, "${user_dn}", "l"}}}
{match_empty, {match, {attribute, "${user_dn}", "l"}, {string, ""}}}
{for_user, {for, [{username, <<"bob">>, {constant, true}}]}}
{for_unknown, {for, [{routing_key, <<"k">>, {'or', []}}, {resource, queue, {'and', []}}]}}
""".strip().splitlines()
_QUERIES = dict(line[1:-1].split(", ", 1) for line in _CASES)


@differing(
    {
        "a.c declares own-abc": "403 ACCESS_REFUSED - configure access to queue 'own-abc' "
        "in vhost 'shop' refused for user 'a.c'"
    }
)
def queries(start):
    """A queue's name chooses the query that judges it."""
    clauses = "".join(f'{{name, <<"{name}">>, {query}}},\n' for name, query in _QUERIES.items())
    entries = (
        '{group_lookup_base, "GROUPS"}, {vhost_access_query, {exists, "ou=${vhost},VHOSTS"}},'
        "{resource_access_query, {for, [" + clauses + """
          {resource, exchange, {equals, "${permission}", "${permission}"}},
          {permission, configure, {match, "${name}", "^own-${username}$"}},
          {permission, write, {constant, true}}]}},
        {topic_access_query, {for, [
          {permission, write, {match, "${routing_key}", "^${username}\\\\."}},
          {permission, read, {equals, "${name} ${resource} ${routing_key}", "amq.topic topic a.#"}}
        ]}},
        {tag_queries, [
          {administrator, {in_group, "cn=nothing,GROUPS"}},
          {monitoring, {in_group_nested, "cn=company,GROUPS"}},
          {policymaker, {match, {attribute, "${user_dn}", "mail"}, "^al@"}}]}"""
    )  # fmt: skip
    with (
        Directory() as directory,
        _running(start, directory, ONLY_LDAP + BY_PATTERN, entries) as target,
    ):
        found = _declares(target, ("alice", "bob", "carol"), [*_QUERIES, "own-bob"])
        found |= _declares(target, ["a.c"], ["own-a.c", "own-abc"])
        found |= _logins(target, "bob", vhost="/") | _logins(target, "bob", vhost="attic")
        found |= {f"tags of {name}": _tags(target, name) for name in ("alice", "bob", "dave")}
        actions = {
            "no clause fits": lambda channel: channel.basic_get("own-bob"),
            "own topic": lambda channel: channel.basic_publish("amq.topic", "bob.x", b""),
            "other topic": lambda channel: channel.basic_publish("amq.topic", "bobby", b""),
            "no topic": lambda channel: channel.basic_publish("amq.direct", "bobby", b""),
            "binding": lambda channel: channel.queue_bind("own-bob", "amq.topic", "a.#"),
            "wider binding": lambda channel: channel.queue_bind("own-bob", "amq.topic", "#"),
        }
        with probes.connect(target, "bob", PASSWORD, "shop") as connection:
            return found | {case: probes.on_channel(connection, do) for case, do in actions.items()}


# RabbitMQ's cache tells AMQP logins apart by their sockets, and so never finds one again.
@differing({"down, and remembered": probes.OK})
def lookup_first(start):
    """With an account, over StartTLS, behind the cache, and with internal users after it."""
    with Directory() as directory:
        settings = f"""
auth_backends.1 = cache
auth_backends.2 = internal
auth_cache.cached_backend = ldap
auth_cache.cache_ttl = 600000
auth_ldap.dn_lookup_attribute = uid
auth_ldap.dn_lookup_base = {BASE}
auth_ldap.use_starttls = true
auth_ldap.ssl_options.cacertfile = {directory.authority_file}
auth_ldap.ssl_options.verify = verify_peer
auth_ldap.ssl_options.depth = 2
{_account("dn_lookup_bind")}{TAGS}{SHOP_USERS}"""
        with _running(start, directory, settings, users=[("al", "inside")]) as target:
            names = ("al", "AL", "alice", "smith", "er", "twin", "a*", "al)(uid=*")
            found = {
                **_logins(target, *names, f"cn=bob,{PEOPLE}"),
                **_logins(target, "zoë", password=ODD_PASSWORD),
                **_logins(target, "al", password="inside"),
                **_logins(target, "al", password=""),
                "tags outside": _tags(target, "al"),
                "tags inside": _tags(target, "al", "inside"),
            }
            directory.stop()
            return found | {
                "down, and remembered": probes.log_in(target, "al", PASSWORD, "shop"),
                "down, and remembered by the API": _tags(target, "al"),
                "down, with another password": probes.log_in(target, "al", "wrong", "shop"),
                "down, and new": probes.log_in(target, "bo", PASSWORD, "shop"),
                "down, and internal": probes.log_in(target, "al", "inside", "shop"),
            }


def lookup_afterwards(start):
    """In the manner of Active Directory, over TLS, and with a first server that is down."""
    port = free_port()
    with Directory(wants_certificate=True) as directory, dead_server(directory.tls_port):
        own = directory.issue("broker")
        entries = f"""
{{servers, ["127.0.0.2", {{127, 0, 0, 1}}]}}, {{port, {directory.tls_port}}}, {{timeout, 5000}},
{{use_ssl, true}}, {{pool_size, 2}}, {{idle_timeout, 0}}, {{log, network}},
{{ssl_options, [{{cacertfile, "{directory.authority_file}"}}, {{certfile, "{own}"}},
                {{keyfile, "{own}"}}, {{server_name_indication, "localhost"}}]}},
{{user_bind_pattern, "cn=${{ad_user}},ou=${{ad_domain}},BASE"}},
{{user_dn_pattern, "${{ad_user}}"}}, {{dn_lookup_attribute, "sn"}}, {{dn_lookup_base, "PEOPLE"}},
{{other_bind, {{"{SERVICE}", <<"{PASSWORD}">>}}}},
{{resource_access_query, {{equals, "${{name}}", "${{ad_domain}}.${{ad_user}}"}}}}"""
        settings = ONLY_LDAP + TAGS + SHOP_USERS + _certificate_settings(directory, port)
        with _running(start, directory, settings, entries) as target:
            names = ("people\\alice", "people\\carol", "groups\\alice", "alice", "\\alice")
            return {
                **_logins(target, *names),
                **_logins(target, "people\\alice", password="wrong"),
                **_declares(target, ["people\\bob"], ["people.bob", "people.alice"]),
                "tags": _tags(target, "people\\alice"),
                **{
                    f"certificate of {name}": _by_certificate(target, directory, port, name)
                    for name in ("people\\bob", "people\\carol")
                },
            }


def only_authorization(start):
    port = free_port()
    with Directory() as directory:
        settings = f"""
auth_backends.1.authn = internal
auth_backends.1.authz = ldap
auth_ldap.other_bind = anon
auth_ldap.queries.resource_access = '''
  {{'or', [{{equals, "${{name}}", "open"}},  % An anonymous search cannot see the group.
          {{in_group, "cn=private,{GROUPS}"}}]}}.
'''
{BY_PATTERN}{TAGS}{SHOP_USERS}{_certificate_settings(directory, port)}"""
        users = [("alice", PASSWORD), ("bob", "inside"), ("carol", PASSWORD), ("ghost", "inside")]
        with _running(start, directory, settings, users=users) as target:
            return {
                **_logins(target, "alice", "bob", "carol", "dave"),
                **_logins(target, "bob", "ghost", password="inside"),
                **_declares(target, ["alice"], ["open", "private"]),
                "tags": _tags(target, "alice"),
                **{
                    f"certificate of {name}": _by_certificate(target, directory, port, name)
                    for name in ("alice", "bob", "carol", "dave", "ghost")
                },
            }


def only_authentication(start):
    """With an anonymous lookup, after the internal users."""
    with Directory() as directory:
        settings = f"""
auth_backends.1 = internal
auth_backends.2.authn = ldap
auth_backends.2.authz = internal
auth_ldap.user_dn_pattern = ${{username}}@example.com
auth_ldap.dn_lookup_attribute = mail
auth_ldap.dn_lookup_base = {PEOPLE}
auth_ldap.dn_lookup_bind = anon
{TAGS}"""
        with _running(start, directory, settings, users=[("al", "inside")]) as target:
            return {
                **_logins(target, "al", "bo", "alice"),
                **_logins(target, "al", password="inside"),
                **_logins(target, "al", password="wrong"),
                **_logins(target, "al", vhost="attic"),
                "tags": _tags(target, "al"),
            }


def wrong_name_in_certificate(start):
    with Directory(names=["elsewhere.example.com"]) as directory:
        settings = f"""
auth_ldap.use_starttls = true
auth_ldap.ssl_options.cacertfile = {directory.authority_file}
"""
        with _running(start, directory, ONLY_LDAP + BY_PATTERN + settings) as target:
            return _logins(target, "alice")


SCENARIOS = [
    by_pattern,
    queries,
    lookup_first,
    lookup_afterwards,
    only_authorization,
    only_authentication,
    wrong_name_in_certificate,
]
