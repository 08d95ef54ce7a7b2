"""Tokens, good and bad, and the keys that verify them."""

import json
import time

import pika
import trustme
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from conformance.logins import oauth2_scopes
from conformance.logins.brokers import on_leveret
from conformance.logins.issuer import DISCOVERY, EVERYTHING, Issuer, Key, new_key, rsa_key, scopes
from conformance.logins.oauth2_scopes import CHAIN, GUEST, who
from conformance.logins.probes import OK, api, connect, log_in, on_channel, outcome
from conformance.logins.recordings import differing

REFUSED = (
    "403 ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
    "For details see the broker logfile."
)
MANAGER = scopes("tag:management")


def _log_ins(target, tokens):
    return {case: log_in(target, "", token) for case, token in tokens.items()}


def _unsigned(key, algorithm="none"):
    return key.mint(header={"alg": algorithm}).rpartition(".")[0] + "."


def _certified():
    leaf = trustme.CA().issue_cert("localhost")
    private = load_pem_private_key(leaf.private_key_pem.bytes(), None)
    return Key("certificate", "ES256", private), leaf


def _signatures(key, others):
    signed, _, signature = key.mint().rpartition(".")
    return {
        "good": key.mint(),
        **{f"signed with {other.id}": other.mint() for other in others},
        "Ed25519 by its newer name": others[2].mint(header={"alg": "Ed25519"}),
        "another RSA algorithm": key._replace(algorithm="PS512").mint(),
        "no key id, so the default key": key._replace(id=None).mint(),
        "no key id, and another key": others[0]._replace(id=None).mint(),
        "unknown key id": key._replace(id="unknown").mint(),
        "key id that is a number": key._replace(id=7).mint(),
        "another key under a known id": new_key(others[0].id).mint(),
        "key of another kind": new_key(key.id).mint(),
        "unsigned": _unsigned(key),
        "unsigned, in capitals": _unsigned(key, "NONE"),
        "signature left out": _unsigned(key, "RS256"),
        "public key as an HMAC secret": Key(key.id, "HS256", key.pem().encode()).mint(),
        "the same without its line break": Key(key.id, "HS256", key.pem()[:-1].encode()).mint(),
        "own key in the header": (own := new_key(others[0].id)).mint(header={"jwk": own.jwk()}),
        "changed claims": f"{key.mint(sub='bob').rpartition('.')[0]}.{signature}",
        "two parts": signed,
        "no token": "secret",
        "empty": "",
    }


def _claims(key):
    now = int(time.time())
    return {
        "wrong audience": key.mint(aud="elsewhere"),
        "no audience": key.mint(aud=None),
        "audience in a list": key.mint(aud=["account", "rabbitmq"]),
        "audience among words": key.mint(aud="account rabbitmq"),
        "audience twice": key.mint(aud=["rabbitmq", "rabbitmq"]),
        "audience in a map": key.mint(aud={"rabbitmq": 1}),
        "any issuer": key.mint(iss="https://example.com"),
        "expired": key.mint(-5),
        "no expiry": key.mint(exp=None),
        "expiry far off": key.mint(exp=10**30),
        "expiry with a fraction": key.mint(exp=now + 3600.5),
        "expired, with a fraction": key.mint(exp=now - 5.5),
        "expiry as text": key.mint(exp=str(now - 5)),
        "valid from now": key.mint(nbf=now, iat=now),
        "from a clock that is ahead": key.mint(nbf=now + 30, iat=now + 30),
        "valid only tomorrow": key.mint(100_000, nbf=now + 86_400),
        "no scope": key.mint(scope=None),
        "scopes as text": key.mint(scope=" ".join(EVERYTHING)),
        "scopes of another server": key.mint(scope=["other.read:*/*", "read:*/*"]),
        "a long token": key.mint(padding="x" * 5000),
    }


def _on_the_api(target, key):
    def status(login, path="overview"):
        return api(target, path, login)[0]

    manager, administrator = key.mint(scope=MANAGER), key.mint(scope=scopes("tag:administrator"))
    return {
        "bearer": who(target, manager),
        "token as the password": who(target, ("anyone", manager)),
        "token as the password, without a name": who(target, ("", manager)),
        "several tags": who(target, key.mint(scope=scopes("tag:monitoring", "tag:own", "tag:"))),
        "bearer without a tag": status(key.mint()),
        "bearer that has expired": status(key.mint(-5, scope=MANAGER)),
        "bearer that is unsigned": status(_unsigned(key)),
        "bearer for another audience": status(key.mint(aud="elsewhere", scope=MANAGER)),
        "users, to a manager": status(manager, "users"),
        "users, to an administrator": status(administrator, "users"),
        "vhosts without a scope": len(api(target, "vhosts", manager)[1]),
        "vhosts with one": len(api(target, "vhosts", key.mint(scope=MANAGER + EVERYTHING))[1]),
        "declare without a scope": api(target, "queues/%2F/a", administrator, "PUT", json={})[0],
        "name from client_id": who(target, key.mint(sub=None, client_id="app", scope=MANAGER)),
        "name that is a number": who(target, key.mint(sub=7, scope=MANAGER)),
        "an internal user beside": who(target, GUEST),
    }


def _user_ids(target, key):
    def publish(user_id, *more):
        properties = pika.BasicProperties(user_id=user_id)
        with connect(target, "bob", key.mint(scope=[*EVERYTHING, *more])) as connection:
            return on_channel(connection, lambda it: it.basic_publish("", "", b"", properties))

    return {
        "user_id of the token": publish("ann"),
        "user_id of the name that was given": publish("bob"),
        "user_id of another, by an impersonator": publish("eve", *scopes("tag:impersonator")),
    }


@differing(
    {
        "signed with Ed25519": OK,
        "Ed25519 by its newer name": OK,
        "expired, with a fraction": REFUSED,
        "expiry as text": REFUSED,
        "valid only tomorrow": REFUSED,
    }
)
def given_keys(start):
    key, (certified, leaf) = rsa_key(), _certified()
    others = [
        new_key("P-256"),
        Key("P-521", "ES512", ec.generate_private_key(ec.SECP521R1())),
        Key("Ed25519", "EdDSA", ed25519.Ed25519PrivateKey.generate()),
    ]
    pems = {each.id: each.pem() for each in (key, *others)}
    pems["certificate"] = leaf.cert_chain_pems[0].bytes().decode()
    pems["private"] = leaf.private_key_pem.bytes().decode()
    others += [certified, certified._replace(id="private")]
    with Issuer() as issuer:
        settings = f"{CHAIN}auth_oauth2.resource_server_id = rabbitmq\n"
        settings += "auth_oauth2.default_key = rsa\n" + "".join(
            f"auth_oauth2.signing_keys.{name} = {issuer.write(name, pem)}\n"
            for name, pem in pems.items()
        )
        with start(settings) as target:
            found = _log_ins(target, _signatures(key, others) | _claims(key))
            return found | _on_the_api(target, key) | _user_ids(target, key)


def published_keys(start):
    with Issuer() as issuer:
        issuer.routes["/tenant/v2/found"] = issuer.routes.pop(DISCOVERY)
        given, first = new_key("given"), issuer.keys[0]
        settings = f"""{CHAIN}{issuer.settings.replace(issuer.url, f"{issuer.url}/tenant/")}
auth_oauth2.discovery_endpoint_path = v2/found
auth_oauth2.discovery_endpoint_params.appid = a b
auth_oauth2.https.hostname_verification = wildcard
auth_oauth2.signing_keys.given = {issuer.write("given", given.pem())}
auth_oauth2.algorithms.1 = RS256
auth_oauth2.algorithms.2 = ES256
"""
        with start(settings) as target:
            found = _log_ins(target, {"a given key": given.mint()})
            found["asked so far"] = len(issuer.asked)
            found |= _log_ins(target, {"first": first.mint(), "again": first.mint()})
            found["asked"] = [(request.path, request.parameters) for request in issuer.asked]
            issuer.rotate()
            tokens = {
                "a new key, at once": issuer.mint(),
                "the old key": first.mint(),
                "an algorithm that is not listed": first._replace(algorithm="RS512").mint(),
                "public key as an HMAC secret": Key("rsa", "HS256", first.pem().encode()).mint(),
                "unsigned": _unsigned(first),
            }
            found |= _log_ins(target, tokens)
            issuer.keys[0] = nameless = new_key(None)
            tokens = {
                "no key id on either side": nameless.mint(),
                "a key that is known to be withdrawn": first.mint(),
                "the given key, still": given.mint(),
            }
            found |= _log_ins(target, tokens)
            issuer.stop()
            tokens = {"down, a known key": issuer.mint(), "down, a new key": new_key("x").mint()}
            return found | _log_ins(target, tokens)


def _binary(text):
    return f"<<{json.dumps(text)}>>"


def _map(fields):
    return "#{" + ", ".join(f"{_binary(k)} => {_binary(v)}" for k, v in fields.items()) + "}"


def advanced_config(start):
    secret, octets = Key("a.b", "HS256", b"tokenKey"), Key("oct", "HS512", b"\xff" * 64)
    pem, file, whole, lost, guests = map(new_key, ("pem", "file", "json", "lost", "guests"))
    with Issuer() as issuer:
        advanced = f"""[
{{rabbit, [{{auth_backends, [rabbit_auth_backend_oauth2, rabbit_auth_backend_internal]}}]}},
{{rabbitmq_auth_backend_oauth2, [
  {{resource_server_id, <<"rabbitmq">>}},
  {{extra_scopes_source, <<"roles">>}},
  {{preferred_username_claims, [<<"email">>, <<"sub">>]}},
  {{scope_aliases, #{{<<"api://x.All">> =>
    [<<"rabbitmq.read:*/*">>, <<"rabbitmq.tag:management">>]}}}},
  {{key_config, [
    {{default_key, <<"a.b">>}},
    {{jwks_url, "{issuer.url}/keys"}},
    {{cacertfile, "{issuer.cacertfile.as_posix()}"}},
    {{peer_verification, verify_peer}},
    {{signing_keys, #{{
      <<"a.b">> => {{map, {_map({"kty": "MAC", "alg": "HS256", "value": "tokenKey"})}}},
      <<"oct">> => {{map, {_map(octets.jwk())}}},
      <<"json">> => {{json, {_binary(json.dumps(whole.jwk()))}}},
      <<"pem">> => {{pem, <<"{pem.pem()}">>}},
      <<"file">> => {{pem_file, "{issuer.write("file", file.pem()).as_posix()}"}}}}}}]}},
  {{oauth_providers, #{{<<"partner.example">> => [
    {{signing_keys, #{{<<"guests">> => {{pem, <<"{guests.pem()}">>}}}}}}]}}}},
  {{resource_servers, #{{<<"open.door">> => [
    {{id, <<"open.door">>}}, {{verify_aud, false}}, {{scope_prefix, <<"rabbitmq.">>}},
    {{scope_aliases, #{{}}}}, {{oauth_provider_id, <<"partner.example">>}}]}}}}
]}}]."""
        settings = f"auth_oauth2.signing_keys.lost = {issuer.write('lost', lost.pem())}\n"
        with start(settings, advanced) as target:
            aliased = {"scope": None, "roles": ["api://x.All"], "email": "ann@example.com"}
            tokens = {
                f"signed with {key.id}": key.mint()
                for key in (secret, octets, whole, pem, file, lost, rsa_key())
            }
            tokens |= {
                "the default key": secret._replace(id=None).mint(),
                "a wrong secret": secret._replace(private=b"other").mint(),
                "any audience, where it is not verified": guests.mint(aud="elsewhere"),
                "no audience, there": guests.mint(aud=None),
                "the first provider's key, there": pem.mint(aud="elsewhere"),
                "the second provider's key, at the first": guests.mint(),
                "aliases that are not inherited": guests.mint(aud=None, **aliased),
            }
            return _log_ins(target, tokens) | {"an alias": who(target, pem.mint(**aliased))}


def _get(connection):
    return on_channel(connection, lambda channel: channel.basic_get("jobs"))


def _renewals(target, issuer):
    def renew(secret, first=None):
        connection = connect(target, "", first or issuer.mint())
        said = outcome(connection.update_secret, secret, "renewal")
        if not connection.is_open:
            return said
        with connection:
            return said, _get(connection), on_channel(connection, impersonate)

    def impersonate(channel):
        channel.basic_publish("", "", b"", pika.BasicProperties(user_id="eve"))

    impersonator = issuer.mint(scope=EVERYTHING + scopes("tag:impersonator"))
    narrow = issuer.mint(scope=scopes("write:*/*"))
    return {
        "renewed": renew(issuer.mint()),
        "with narrower scopes": renew(narrow),
        "with wider scopes": renew(issuer.mint(), narrow),
        "with no scope": renew(issuer.mint(scope=None)),
        "with a further tag": renew(impersonator),
        "without a tag that it had": renew(issuer.mint(), impersonator),
        "for another user": renew(issuer.mint(sub="bob")),
        "with a forged token": renew(new_key("rsa").mint()),
        "with an unknown key": renew(new_key("unknown").mint()),
        "for another audience": renew(issuer.mint(aud="elsewhere")),
        "with no token": renew("secret"),
        "with an expired token": renew(issuer.mint(-5)),
        "where the first never expires": renew("secret", issuer.mint(exp=None)),
    }


def _expiry(target, issuer, publisher):
    def deliveries():
        publisher.basic_publish("", "jobs", b"")
        method, _, _ = next(arrivals)
        return method and outcome(consumer.basic_ack, method.delivery_tag)

    lifetime = 600 if target.leveret else 4
    with connect(target, "", issuer.mint(lifetime)) as connection:
        consumer, writer = connection.channel(), connection.channel()
        arrivals = consumer.consume("jobs", inactivity_timeout=10)
        writer.confirm_delivery()
        found = {"before, a delivery": deliveries()}
        found["before, a publish"] = outcome(writer.basic_publish, "", "", b"")
        if target.leveret:
            api(target, "test/advance", GUEST, "POST", json={"seconds": lifetime})
        else:
            time.sleep(lifetime + 4)  # By then an idle channel has forgotten its permissions.
        found["after, a delivery"] = deliveries()
        consumer.close()
        found["after, what is unacked"] = publisher.basic_get("jobs")[0]
        found["after, a publish"] = outcome(writer.basic_publish, "", "", b"")
        found["after, a get"] = _get(connection)
        actions = {
            "a new consumer": lambda channel: channel.basic_consume("jobs", print),
            "a declaration": lambda channel: channel.queue_declare("new", durable=True),
            "a passive one": lambda channel: channel.queue_declare("jobs", passive=True),
        }
        found |= {f"after, {case}": on_channel(connection, it) for case, it in actions.items()}
        found["after, a renewal"] = outcome(connection.update_secret, issuer.mint(), "late")
        return found | {"after that, a get": _get(connection)}


@differing(
    dict.fromkeys(
        ["for another audience", "with no token", "with an expired token"],
        "530 NOT_ALLOWED - New secret was refused by one of the backends",
    )
)
def renewal_and_expiry(start):
    options = {"flags": ["--in-memory", "--test-controls"]} if start is on_leveret else {}
    with (
        Issuer() as issuer,
        start(CHAIN + issuer.settings, **options) as target,
        connect(target, *GUEST) as connection,
    ):
        publisher = connection.channel()
        publisher.confirm_delivery()
        publisher.queue_declare("jobs", durable=True)
        return _renewals(target, issuer) | _expiry(target, issuer, publisher)


SCENARIOS = [
    given_keys,
    published_keys,
    advanced_config,
    renewal_and_expiry,
    oauth2_scopes.patterns,
    oauth2_scopes.sources,
]
