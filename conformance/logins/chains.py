"""Several back ends, one for each half of a login, and the cache."""

from conformance.logins import probes
from conformance.logins.judge import Judge, usual_rule
from conformance.logins.recordings import differing

GUEST = ("guest", "guest")


def _add_user(broker, admin, name, password, tags="", pattern="^own"):
    probes.api(broker, f"users/{name}", admin, "PUT", json={"password": password, "tags": tags})
    rights = dict.fromkeys(("configure", "write", "read"), pattern)
    probes.api(broker, f"permissions/%2F/{name}", admin, "PUT", json=rights)


def _declares(connection, name):
    return (
        probes.on_channel(connection, lambda channel: channel.exchange_declare(name)) == probes.OK
    )


def _standing(broker, name, password):
    """Which exchanges it may declare shows whose rights it has."""
    if (outcome := probes.log_in(broker, name, password)) != probes.OK:
        return outcome
    with probes.connect(broker, name, password) as connection:
        declared = [each for each in ("own secret", "other") if _declares(connection, each)]
    status, body = probes.api(broker, "whoami", (name, password))
    return declared, status, sorted(set(body.get("tags", []))), body.get("is_internal_user")


def one_after_another(start):
    seen = {}
    chain = "auth_backends.10 = http\nauth_backends.9 = rabbit_auth_backend_internal\n"
    with Judge() as judge, start(chain + judge.settings) as broker:
        _add_user(broker, GUEST, "ann+monitoring", "own", "management")
        seen["the second is not asked"] = judge.take_asked()
        for name in ("ann+monitoring", "bob"):
            for password in ("own", "right", "wrong"):
                seen[f"{name}, {password}"] = _standing(broker, name, password)
        probes.api(broker, "vhost-limits/%2F/max-connections", GUEST, "PUT", json={"value": 0})
        seen["a vhost's limit"] = probes.log_in(broker, "bob", "right")
        probes.api(broker, "vhost-limits/%2F/max-connections", GUEST, "DELETE")
        path = "user-limits/ann+monitoring/max-connections"
        probes.api(broker, path.replace("+", "%2B"), GUEST, "PUT", json={"value": 0})
        seen["a namesake's limit"] = probes.log_in(broker, "ann+monitoring", "right")
    return seen


# RabbitMQ does not count a user of internal_loopback as internal.
@differing({"ann+monitoring, own": [["own secret"], 200, ["management"], True]})
def proved_outside(start):
    seen = {}
    chain = """
        auth_backends.1.authn = http
        auth_backends.1.authz = internal
        auth_backends.2 = internal_loopback
    """
    with Judge() as judge, start(chain + judge.settings) as broker:
        _add_user(broker, GUEST, "ann%2Bmonitoring", "own", "management")
        for name in ("ann+monitoring", "bob"):
            for password in ("own", "right", "wrong"):
                seen[f"{name}, {password}"] = _standing(broker, name, password)
        seen["asked about"] = sorted({subject for _, subject, _ in judge.take_asked()})
    return seen


def judged_outside(start):
    """The API has a chain of its own."""
    seen = {}
    chain = """
        auth_backends.1.authn = internal
        auth_backends.1.authz = http
        http_dispatch.auth_backends.1 = internal
    """
    with Judge() as judge, start(chain + judge.settings) as broker:
        _add_user(broker, GUEST, "ann+monitoring", "right", "management")
        _add_user(broker, GUEST, "bob", "own", "management")
        for name in ("ann+monitoring", "bob", "eve"):
            for password in ("own", "right"):
                seen[f"{name}, {password}"] = _standing(broker, name, password)
        seen["tags"] = sorted({asked.get("tags", "") for _, _, asked in judge.take_asked()})
    return seen


def _cached(start, settings):
    def round_of_requests():
        outcomes = [_declares(connection, each) for each in ("open", "secret")]
        outcomes += [probes.api(broker, "whoami", (name, each))[0] for each in ("right", "wrong")]
        return outcomes, sorted({(s, a.get("name", "")) for _, s, a in judge.take_asked()})

    name = "bob+management"
    settings += "auth_backends.1 = cache\nauth_cache.cached_backend = http\n"
    settings += "auth_cache.cache_ttl = 60000\n"
    with (
        Judge() as judge,
        start(settings + judge.settings) as broker,
        probes.connect(broker, name, "right") as connection,
    ):
        seen = {"first": round_of_requests(), "again": round_of_requests()}
        seen["a new connection"] = probes.log_in(broker, name, "right"), len(judge.take_asked())
        judge.rule = lambda subject, asked: "allow management" if subject == "user" else "allow"
        seen["all is allowed"] = round_of_requests()
        judge.rule = lambda subject, asked: (500, "")
        seen["a failure"] = probes.log_in(broker, "eve", "right")
        judge.rule = usual_rule
        seen["is not kept"] = probes.log_in(broker, "eve", "right")
    return seen


# Against its manual, RabbitMQ 4.2.5 counts a connection's socket as part of what it was asked.
across_connections = differing({"a new connection": [probes.OK, 0]})


@across_connections
def cached(start):
    return _cached(start, "")


@across_connections
def cached_with_refusals(start):
    return _cached(start, "auth_cache.cache_refusals = true\n")


SCENARIOS = [one_after_another, proved_outside, judged_outside, cached, cached_with_refusals]
