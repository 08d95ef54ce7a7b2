"""Federation between two Leverets. `make federation` plays the shared cases with RabbitMQ."""

import contextlib
import logging

import pytest

from conformance.amqp1.client import Client
from conformance.federation.cases import CASES
from conformance.federation.sites import PASSWORD, Site, play, until
from leveret import Broker
from leveret.links.asking import ask
from tests.helpers import Api

QUEUE = "federation: fed -> rabbit@localhost:{}:fed"


@pytest.fixture(scope="module")
def brokers():
    with Broker() as first, Broker() as second:
        yield first, second


@pytest.fixture
def site(brokers):
    with contextlib.ExitStack() as sites:
        yield lambda at: sites.enter_context(contextlib.closing(Site(brokers[at])))


@pytest.fixture
def up(site):
    return site(0)


@pytest.fixture
def down(site):
    return site(1)


@pytest.fixture
def linked(up, down):
    down.listen("q", "k")
    down.follow(up)
    until(down.states, ["running"])


def pile_up(up, down, *bodies):
    """They wait upstream until `up.admit(up.name)`."""
    up.shut_out_links()
    until(down.states, ["error"])
    up.send("k", *bodies)


def names(site, kind):
    return [row["name"] for row in site.link_resources(kind)]


@pytest.mark.parametrize("case", CASES)
def test_as_on_rabbitmq(case, brokers):
    play(case, brokers)


def test_link_and_its_backlog_outlive_a_restart_of_either_side(up, down, linked):
    with down.broker.down():
        up.send("k", b"1")
    until(lambda: len(down.broker.peek("q", vhost=down.name)), 1)
    up.broker.restart()
    for each in (up, down):
        each.connect()
    up.send("k", b"2")
    assert down.bodies("q", 2) == [b"1", b"2"]


def test_message_without_properties_does_not_get_those_of_another(site, down):
    near = site(1)
    down.listen("q", "#")
    down.set_upstream("up", f"amqp:///{near.name}")
    down.set_policy()
    until(near.bound_keys, ["#"])
    near.send("a", b"first", message_id="private")
    with Client(near.broker.port, hostname=f"vhost:{near.name}") as client:
        client.sender("/exchanges/fed/b").publish("a value")
    _, second = down.broker.wait_for("q", 2, vhost=down.name)
    assert (second.message_id, second.type) == (None, "amqp-1.0")


def test_new_queue_arguments_lose_no_message(up, down, linked):
    pile_up(up, down, b"1", b"2")
    down.set_upstream("up", up.uri, queue_type="quorum")
    up.admit(up.name)
    until(down.states, ["running"])
    up.send("k", b"3")
    assert down.bodies("q", 3) == [b"1", b"2", b"3"]
    assert [row["type"] for row in up.link_resources("queues")] == ["quorum"]


def test_queue_that_is_never_cleared_is_not_replaced(up, down, linked):
    down.set_upstream("up", up.uri, message_ttl=5000, resource_cleanup_mode="never")
    until(down.states, ["error"])
    assert "inequivalent arg 'x-message-ttl'" in down.links()[0]["error"]


def test_set_up_that_was_cut_short_is_finished(up, down, linked):
    name = QUEUE.format(down.name)
    pile_up(up, down, b"2")
    up.channel.exchange_declare(f"{name} A", "fanout")
    up.channel.exchange_bind(f"{name} A", "fed", "stale", {"x-bound-from": []})
    up.channel.queue_declare(f"{name} S", durable=True)
    down.channel.queue_bind("q", "fed", f"{name} S")
    up.send(f"{name} S", b"1", exchange="")
    up.admit(up.name)
    until(down.states, ["running"])
    assert down.bodies("q", 2) == [b"1", b"2"]
    assert "stale" not in up.bound_keys()
    assert (names(up, "queues"), len(names(up, "exchanges"))) == ([name], 1)


def test_new_address_brings_in_what_waited_at_the_old(site, up, down, linked):
    other = site(0)
    pile_up(up, down, b"1")
    down.set_upstream("up", up.uri, reconnect_delay=1000)
    until(lambda: "NOT_ALLOWED" in down.links()[0].get("error", ""))
    up.admit(up.name)
    down.set_upstream("up", other.uri)
    assert down.bodies("q", 1) == [b"1"]
    until(lambda: (names(up, "queues"), other.bound_keys()), ([], ["k"]))


def test_other_address_of_the_same_place_keeps_the_queue(up, down, linked):
    (before,) = up.link_resources("queues")
    up.channel.queue_bind(before["name"], "amq.direct", "mark")
    down.set_upstream("up", "%2D".join(up.uri.rsplit("-", 1)))
    until(lambda: [(x["status"], "%2D" in x["uri"]) for x in down.links()], [("running", True)])
    assert len(up.get(f"exchanges/{up.name}/amq.direct/bindings/source")) == 1


def test_upstream_under_another_name_keeps_the_backlog(up, down, linked):
    down.set_policy("federation-upstream", "up")
    down.broker.block()
    try:
        until(lambda: "blocks publishers" in down.links()[0].get("reason", ""))
        up.send("k", b"1")
        down.set_upstream("renamed", up.uri)
        down.set_policy("federation-upstream", "renamed")
        until(
            lambda: [(x["upstream"], x["status"]) for x in down.links()], [("renamed", "running")]
        )
    finally:
        down.broker.unblock()
    assert down.bodies("q", 1) == [b"1"]


@pytest.mark.parametrize("slip", ["mistyped", "respelt"])
def test_slip_in_the_policy_costs_no_backlog(up, down, linked, slip):
    down.set_policy("federation-upstream", "up")
    down.broker.block()
    try:
        until(lambda: "blocks publishers" in down.links()[0].get("reason", ""))
        up.send("k", b"1", b"2")
        down.set_upstream("respelt", up.uri.replace("127.0.0.1", "localhost"))
        down.set_policy("federation-upstream", slip)
        until(
            lambda: [each["upstream"] for each in down.links()], ["respelt"] * (slip == "respelt")
        )
    finally:
        down.broker.unblock()
    assert down.bodies("q", 2) == [b"1", b"2"]
    until(lambda: len(names(up, "queues")), int(slip == "respelt"))


def test_new_cluster_name_renames_the_queue(up, down, linked):
    down.put("cluster-name", {"name": "east"})
    try:
        until(lambda: names(up, "queues"), [f"federation: fed -> east:{down.name}:fed"])
    finally:
        down.delete("global-parameters/cluster_name")


def test_origin_that_is_deleted_is_declared_again(up, down, linked):
    up.channel.exchange_delete("fed")
    down.broker.advance(30)
    until(up.bound_keys, ["k"])


def test_deleted_vhost_clears_its_upstream(up, brokers):
    with contextlib.closing(Site(brokers[1])) as down:
        down.listen("q", "k")
        down.follow(up)
        until(up.bound_keys, ["k"])
    until(lambda: names(up, "queues"), [])


@pytest.mark.parametrize("code", [406, 503], ids=["RabbitMQ 4", "RabbitMQ 3"])
def test_upstream_without_the_exchange_type_still_ends_loops(up, down, monkeypatch, code):
    async def ask_without_the_plugin(end, method, **fields):
        if fields.get("exchange_type") == "x-federation-upstream":
            raise end.error("unknown exchange type", code)
        return await ask(end, method, **fields)

    monkeypatch.setattr("leveret.links.federation.outpost.ask", ask_without_the_plugin)
    down.listen("q", "k")
    down.follow(up)
    until(down.states, ["running"])
    assert [row["type"] for row in up.link_resources("exchanges")] == ["fanout"]
    up.send("k", b"far", headers={"x-received-from": [{}]}, message_id="far")
    up.send("k", b"near")
    assert down.bodies("q", 1) == [b"near"]
    assert "max-hops is 1" in str(down.broker.trace("far"))


def test_explain_says_why_a_message_goes_no_further(up, down, linked):
    hop = {"cluster-name": down.cluster(), "vhost": down.name}
    found = up.broker.explain("fed", "k", {"x-received-from": [hop]}, vhost=up.name)
    assert (found.queues, f"has been in vhost '{down.name}'" in str(found)) == ([], True)


def test_header_that_is_no_list_of_hops_is_set_aside(up, down, linked):
    up.send("k", b"", headers={"x-received-from": "forged"})
    headers = down.take("q", 1)[0][1].headers
    assert headers["x-invalid-headers"] == {"x-received-from": ["forged"]}
    assert len(headers["x-received-from"]) == 1


def test_binding_that_counts_x_headers_is_not_spoilt_by_its_hop(up, down):
    down.channel.exchange_declare("fed", "headers")
    down.channel.queue_declare("q")
    down.channel.queue_bind("q", "fed", "", {"x-match": "all-with-x", "x-kind": "a"})
    down.follow(up)
    until(up.bound_keys, [""])
    for kind in "ba":
        up.send("", kind.encode(), headers={"x-kind": kind})
    assert down.bodies("q", 1) == [b"a"]


def test_full_queue_holds_messages_back_and_loses_none(up, down):
    down.listen("other")
    full = {"x-max-length": 1, "x-overflow": "reject-publish"}
    down.channel.queue_declare("q", arguments=full)
    down.channel.queue_bind("q", "fed", "k")
    down.follow(up)
    until(up.bound_keys, ["k"])
    up.send("k", b"1", b"2")
    until(lambda: "refuses messages" in down.links()[0].get("reason", ""))
    assert down.bodies("q", 1) + down.bodies("q", 1) == [b"1", b"2"]


def test_vhosts_of_one_broker_need_no_socket(site):
    up, down = site(0), site(0)
    down.listen("q", *[str(number) for number in range(250)])
    down.set_upstream("up", f"amqp:///{up.name}")
    down.set_policy()
    until(lambda: len(up.bound_keys()), 250)
    up.send("249", b"1")
    assert down.bodies("q", 1) == [b"1"]


def test_policy_for_everything_skips_what_cannot_be_federated(up, down, caplog):
    down.channel.queue_declare("s", durable=True, arguments={"x-queue-type": "stream"})
    down.set_upstream("up", up.uri)
    everything = {"pattern": "", "definition": {"federation-upstream": "up"}}
    down.put(f"policies/{down.name}/all", everything)
    until(down.states, ["running"] * 5)
    assert "a stream cannot be federated" in caplog.text


def test_links_are_limited(up, down, monkeypatch, caplog):
    monkeypatch.setattr("leveret.links.federation.crew.MAX_LINKS", 1)
    down.listen("fed.q")
    down.follow(up)
    until(down.states, ["running"])
    assert "limit of 1 federation links" in caplog.text


def test_name_that_is_too_long_is_the_links_error(up, down):
    down.listen("q")
    down.follow(up, exchange="x" * 250)
    until(lambda: "too long" in str(down.links()))


def test_password_is_in_no_log_event_or_metric(up, down, caplog):
    caplog.set_level(logging.DEBUG, "leveret")
    down.listen("q")
    down.set_upstream("good", up.uri)
    down.set_upstream("bad", f"{up.uri}-gone?password={PASSWORD}")
    down.set_policy()
    until(down.states, ["error", "running"])
    metrics = Api(down.broker).request("GET", "../metrics").text
    assert 'rabbitmq_federation_links{status="error"} 1' in metrics
    assert "-gone not found" in caplog.text
    assert PASSWORD not in caplog.text + metrics + str(down.links())


def test_definitions_carry_federation(up, down, linked):
    definitions = down.get("definitions")
    down.delete(f"policies/{down.name}/fed")
    until(lambda: names(up, "queues"), [])
    with Broker(definitions=definitions) as copy:
        until(lambda: [each["status"] for each in Api(copy).get("federation-links")], ["running"])
        up.send("k", b"1")
        assert copy.wait_for("q", vhost=down.name)[0].body == b"1"


def test_rights(up, down, linked):
    admin, (link,) = Api(down.broker), down.links()
    for tag in ("policymaker", "monitoring"):
        admin.add_user(tag, tag, vhost=down.name)
    maker, monitor = (Api(down.broker, tag, tag) for tag in ("policymaker", "monitoring"))
    path = f"parameters/federation-upstream/{down.name}/mine"
    assert monitor.refusal("PUT", path, {"value": {"uri": up.uri}}) == "Not policymaker user"
    assert "may not connect" in maker.refusal("PUT", path, {"value": {"uri": "amqp:///%2F"}})
    assert maker.refusal("GET", "federation-links") == "Not monitor user"
    assert [each["id"] for each in monitor.get("federation-links")] == [link["id"]]
    restart = f"federation-links/vhost/{down.name}/{{}}/{link['node']}/restart"
    assert monitor.request("DELETE", restart.format(link["id"])).status_code == 204
    assert monitor.request("DELETE", restart.format("none")).status_code == 404
    maker.put(path, value={"uri": "amqp://"})


@pytest.mark.parametrize(
    ("component", "value", "complaint"),
    [
        ("", [], "an object with 'uri'"),
        ("", {"uri": f"http://a:{PASSWORD}@b"}, "not a valid URI"),
        ("", {"uri": "amqp://", "hops": 1}, "'hops' is not recognised"),
        ("", {"uri": "amqp://", "max-hops": "2"}, "'max-hops' must be an integer"),
        ("", {"uri": "amqp://", "reconnect-delay": -1}, "a number from 0"),
        ("", {"uri": "amqp://", "ack-mode": "never"}, "on-confirm"),
        ("-set", {"upstream": "a"}, "a list"),
        ("-set", [{"upstream": 1}], "the name of one"),
        ("-set", [{"upstream": "a", "uri": "amqp://"}], "'uri' is not recognised"),
    ],
)
def test_bad_parameter_is_refused(api, component, value, complaint):
    reason = api.refusal(
        "PUT", f"parameters/federation-upstream{component}/%2F/x", {"value": value}
    )
    assert complaint in reason
    assert PASSWORD not in reason


@pytest.mark.parametrize(
    ("kind", "definition", "complaint"),
    [
        ("policies", {"federation-upstream": 1}, "must be a string"),
        ("policies", {"federation-upstream": "a", "federation-upstream-set": "b"}, "only one of"),
        ("policies", {"federation-upstream-pattern": "("}, "invalid regular expression"),
        ("operator-policies", {"federation-upstream": "a"}, "not recognised"),
    ],
)
def test_bad_policy_is_refused(api, kind, definition, complaint):
    assert complaint in api.refusal(
        "PUT", f"{kind}/%2F/p", {"pattern": "", "definition": definition}
    )


def test_upstream_exchange_needs_its_max_hops(api):
    def declare(**arguments):
        body = {"type": "x-federation-upstream", "arguments": arguments}
        return api.request("PUT", "exchanges/%2F/x", body).text

    assert "x-max-hops missing" in declare()
    assert "must be of type long" in declare(**{"x-max-hops": "1"})
    assert declare(**{"x-max-hops": 1}) == ""
    assert "inequivalent arg 'x-max-hops'" in declare(**{"x-max-hops": 2})
