"""Where a token's scopes are found, and what they allow."""

from conformance.logins.issuer import Issuer, new_key, scopes
from conformance.logins.probes import OK, api, connect, on_channel, outcome
from conformance.logins.recordings import differing

CHAIN = "auth_backends.1 = oauth2\nauth_backends.2 = internal\n"
GUEST = "guest", "guest"


def who(target, login):
    status, body = api(target, "whoami", login)
    return [body["name"], sorted(body["tags"])] if status == 200 else status


def _attempt(target, token, action, vhost="/"):
    def act():
        with connect(target, "", token, vhost) as connection:
            return on_channel(connection, action)

    return outcome(act)


def _declare(name):
    return lambda channel: channel.queue_declare(name, durable=True)


def _publish(key, exchange="amq.topic"):
    return lambda channel: channel.basic_publish(exchange, key, b"")


def _bind(key):
    return lambda channel: channel.exchange_bind("amq.fanout", "amq.topic", key)


# The scopes, and what is tried with them in the vhost "prod".
_NAMES = {
    "*/*": ["q"],
    "prod/q": ["q", "qq", "Q"],
    "p*d/a*b*c": ["abc", "a-b-c", "acb", "abcd"],
    "*/*.log": ["a.log", "a.log.log", "a-log"],
    "*/a**": ["a", "ab"],
    "*/a%2Ab": ["a*b", "axb"],
    "*/a%2fb": ["a/b"],
    "*/a+b": ["a b", "a+b"],
    "*/100%": ["100%"],
    "*/%C3%A9-ü": ["é-ü"],
    "*/a:b": ["a:b"],
    "*/q/ignored": ["q"],
    "*/q/a/b": ["q"],
    "*": ["q"],
    "other/*": ["q"],
    "{vhost}/{vhost}-{sub}-*": ["prod-ann-1", "prod-bob-1"],
    "*/{team}": ["blue"],
    "*/{missing}-{number}": ["missing-number"],
    "*/{a.b}": ["a.b", "{a.b}"],
    "*/{sub": ["ann"],
    "*/a}": ["a}"],
    "*/own-{star}": ["own-*", "own-bob"],
    "*/own-{slash}": ["own-a/b", "own-a"],
}
_TOPICS = {
    "write:*/*": [_publish("a"), _publish("a", "amq.direct"), _publish("a", "")],
    "write:*/amq.default": [_publish("a", ""), _publish("a", "amq.direct")],
    "write:*/amq.topic/a.*": [_publish("a.b.c"), _publish("b.a"), _publish("a.")],
    "write:*/*/": [_publish(""), _publish("a")],
    "write:*/*/{sub}.{vhost}.*": [_publish("ann.prod.1"), _publish("bob.prod.1")],
    "read:*/*/*": [_publish("a")],
    "write:*/* read:*/*": [_bind("a")],
    "write:*/* read:*/amq.topic/a.*": [_bind("a.#"), _bind("#")],
    "write:*/*/a read:*/*/b": [_publish("b"), _bind("a"), _bind("b")],
}
_VARIABLES = {"team": "blue", "number": 7, "star": "*", "slash": "a/b"}


def _refusal(name):
    return (
        f"403 ACCESS_REFUSED - configure access to queue '{name}' in vhost 'prod' "
        "refused for user 'ann'"
    )


@differing(
    {
        "*/own-{star} for own-bob": _refusal("own-bob"),
        "*/own-{slash} for own-a": _refusal("own-a"),
        "*/own-{slash} for own-a/b": OK,
        "{vhost}/* in /": OK,
    }
)
def patterns(start):
    with Issuer() as issuer, start(CHAIN + issuer.settings) as target:

        def attempt(granted, action, vhost="prod"):
            token = issuer.mint(scope=scopes(*granted.split()), **_VARIABLES)
            return _attempt(target, token, action, vhost)

        api(target, "vhosts/prod", GUEST, "PUT")
        found = {
            f"{pattern} for {name}": attempt(f"configure:{pattern}", _declare(name))
            for pattern, names in _NAMES.items()
            for name in names
        }
        found |= {
            granted: [attempt(granted, action) for action in actions]
            for granted, actions in _TOPICS.items()
        }
        return found | {
            f"{pattern} in /": attempt(f"configure:{pattern}", _declare("q"), "/")
            for pattern in ("%2F/*", "%2f/*", "//*", "{vhost}/*")
        }


def _details(locations, actions="configure", kind="broker"):
    return {"authorization_details": [{"type": kind, "locations": locations, "actions": actions}]}


_ALL = "configure:*/*"
_OWN = f"rabbitmq.{_ALL}"
_SOURCES = {
    "an alias": {"scope": "admin"},
    "an alias with a dot": {"scope": ["api://admin.All"]},
    "an alias that differs in case": {"scope": "Admin"},
    "an alias of an alias": {"scope": "indirect"},
    "a further claim, as a list": {"roles": [_OWN]},
    "a further claim, as text": {"roles": f"other {_OWN}"},
    "a further claim, with an alias": {"roles": ["admin"]},
    "a further claim, by server": {"roles": {"rabbitmq": [_ALL]}},
    "a further claim, by server, as text": {"roles": {"rabbitmq": f"other {_ALL}"}},
    "a further claim, for another server": {"roles": {"other": [_ALL, _OWN]}},
    "a further claim that is a number": {"roles": 7, "scope": _OWN},
    "a claim that is not named": {"groups": [_OWN]},
    "a path": {"realm": {"access": {"roles": [_OWN]}}},
    "a path through lists": {"realm": [{"access": [7, {"roles": [f"other {_OWN}"]}]}]},
    "a path through a list, to a map": {"realm": {"access": [{"roles": {"rabbitmq": [_ALL]}}]}},
    "a path that ends early": {"realm": {"access": _OWN}},
    "a claim with dots in its name": {"https://example.com/roles": [_OWN]},
    "Keycloak's permissions": {"authorization": {"permissions": [{}, {"scopes": [_OWN]}]}},
    "Keycloak's, with an alias": {"authorization": {"permissions": [{"scopes": "admin"}]}},
    "a request": _details("cluster:rabbitmq"),
    "a request, in lists": _details(["cluster:x", "cluster:rab*/vhost:%2F"], ["x", "configure"]),
    "a request for this queue": _details("vrn/cluster:rabbitmq/queue:q/routing-key:a"),
    "a request for another queue": _details("cluster:rabbitmq/queue:r"),
    "a request for an exchange": _details("cluster:rabbitmq/exchange:q"),
    "a request for both": _details("cluster:rabbitmq/queue:q/exchange:x"),
    "a request for another vhost": _details("cluster:rabbitmq/vhost:prod"),
    "a request for another cluster": _details("cluster:other"),
    "a request for no cluster": _details("vhost:*"),
    "a request of another type": _details("cluster:rabbitmq", kind="other"),
    "a request to read": _details("cluster:rabbitmq", "read"),
}


@differing({"a claim with dots in its name": OK})
def sources(start):
    with Issuer() as issuer, Issuer(new_key("partner")) as partner:
        settings = f"""{CHAIN}
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.resource_server_type = broker
auth_oauth2.additional_scopes_key = roles realm.access.roles https://example.com/roles
auth_oauth2.preferred_username_claims.2 = email
auth_oauth2.preferred_username_claims.10 = nick
auth_oauth2.preferred_username_claims.1 = user_name
auth_oauth2.scope_aliases.admin = rabbitmq.tag:management {_OWN}
auth_oauth2.scope_aliases.Admin = rabbitmq.read:*/*
auth_oauth2.scope_aliases.indirect = admin
auth_oauth2.scope_aliases.1.alias = api://admin.All
auth_oauth2.scope_aliases.1.scope = {_OWN}
auth_oauth2.oauth_providers.own.issuer = {issuer.url}
auth_oauth2.oauth_providers.own.https.cacertfile = {issuer.cacertfile}
auth_oauth2.oauth_providers.partner.jwks_uri = {partner.url}/keys
auth_oauth2.oauth_providers.partner.https.verify = verify_none
auth_oauth2.oauth_providers.partner.default_key = partner
auth_oauth2.oauth_providers.untrusted.jwks_uri = {partner.url}/keys
auth_oauth2.oauth_providers.untrusted.https.cacertfile = {issuer.cacertfile}
auth_oauth2.oauth_providers.misnamed.jwks_uri = {partner.url.replace("localhost", "127.0.0.1")}/keys
auth_oauth2.oauth_providers.misnamed.https.cacertfile = {partner.cacertfile}
auth_oauth2.oauth_providers.misnamed.https.hostname_verification = none
auth_oauth2.resource_servers.1.id = heir
auth_oauth2.resource_servers.bare.scope_prefix = ''
auth_oauth2.resource_servers.sales.oauth_provider_id = partner
auth_oauth2.resource_servers.sales.scope_prefix = api://
auth_oauth2.resource_servers.sales.additional_scopes_key = groups
auth_oauth2.resource_servers.sales.preferred_username_claims.1 = upn
auth_oauth2.resource_servers.sales.scope_aliases.seller = api://{_ALL} api://tag:management
auth_oauth2.resource_servers.untrusted.oauth_provider_id = untrusted
auth_oauth2.resource_servers.misnamed.oauth_provider_id = misnamed
"""
        tokens = {
            case: issuer.mint(**{"scope": None, "email": "ann"} | claims)
            for case, claims in _SOURCES.items()
        }
        seller = {"aud": "sales", "scope": None, "groups": "seller"}
        tokens |= {
            "a second server": issuer.mint(aud="heir", scope=f"heir.{_ALL}"),
            "the first one's scope, there": issuer.mint(aud="heir", scope=_OWN),
            "an inherited claim": issuer.mint(aud="heir", roles=f"heir.{_ALL}"),
            "two servers at once": issuer.mint(aud=["heir", "rabbitmq"]),
            "no prefix": issuer.mint(aud="bare", scope=_ALL),
            # These come first, since RabbitMQ would reuse a connection that it had not verified.
            **{
                f"a provider that is {flaw}": partner.mint(aud=flaw, scope=f"{flaw}.{_ALL}")
                for flaw in ("untrusted", "misnamed")
            },
            "a second provider": partner.mint(**seller),
            "its default key": partner.keys[0]._replace(id=None).mint(**seller),
            "its token, at the first server": partner.mint(),
            "the first one's token, at its server": issuer.mint(**seller),
            "a claim that is not inherited": partner.mint(aud="sales", roles="seller"),
        }
        named = {
            "the first name": issuer.mint(scope="admin", user_name="first", email="second"),
            "the second name": issuer.mint(scope="admin", email="second"),
            "the second and the tenth": issuer.mint(scope="admin", email="second", nick="tenth"),
            "the first and the tenth": issuer.mint(scope="admin", user_name="first", nick="tenth"),
            "neither name": issuer.mint(scope="admin"),
            "a server's own name": partner.mint(upn="own", email="second", **seller),
            "tags by request": issuer.mint(**_details("cluster:*", ["monitoring", "impersonator"])),
            "tags for another cluster": issuer.mint(**_details("cluster:other", "monitoring")),
        }
        # RabbitMQ 4.2.5 refuses every token if this is in rabbitmq.conf.
        advanced = '[{rabbitmq_auth_backend_oauth2, [{default_oauth_provider, <<"own">>}]}].'
        with start(settings, advanced) as target:
            found = {case: _attempt(target, it, _declare("q")) for case, it in tokens.items()}
            return found | {case: who(target, token) for case, token in named.items()}
