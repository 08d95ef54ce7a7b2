"""What federation does. Every case holds between two RabbitMQs too.

A case gets as many sites as it has parameters.
"""

import time

from conformance.federation.sites import PASSWORD, until

CASES = []
# How long something that must not happen is given to happen.
QUIET_SECONDS = 0.1


def case(function):
    CASES.append(function)
    return function


def hops(properties):
    return properties.headers["x-received-from"]


# Exchanges.


@case
def a_message_says_where_it_came_from(up, down):
    down.listen("q", "a.*")
    down.follow(up, exchange="origin")
    until(up.bound_keys, ["a.*"])
    up.send("b.1", b"unwanted", exchange="origin")
    up.send("a.1", b"wanted", exchange="origin", headers={"n": 1}, user_id="guest", type="t")
    ((delivery, properties, body),) = down.take("q", 1)
    assert (delivery.exchange, delivery.routing_key, body) == ("fed", "a.1", b"wanted")
    assert (properties.user_id, properties.type, properties.delivery_mode) == (None, "t", 2)
    hop = {"uri": up.address, "exchange": "fed", "redelivered": False}
    hop |= {"cluster-name": up.cluster(), "vhost": up.name}
    assert properties.headers == {"n": 1, "x-received-from": [hop]}


@case
def the_upstream_holds_a_queue_and_an_exchange_for_the_link(up, down):
    down.listen("q", "k")
    down.follow(up, max_hops=3, expires=60_000, message_ttl=50_000, queue_type="quorum")
    until(up.bound_keys, ["k"])
    name = f"federation: fed -> {down.cluster()}:{down.name}:fed"
    (queue,), (exchange,) = up.link_resources("queues"), up.link_resources("exchanges")
    purpose = {"x-internal-purpose": "federation"}
    limits = {"x-expires": 60_000, "x-message-ttl": 50_000, "x-queue-type": "quorum"}
    assert (queue["name"], queue["arguments"]) == (name, purpose | limits)
    assert (exchange["name"], exchange["type"]) == (f"{name} B", "x-federation-upstream")
    target = {"x-downstream-name": down.cluster(), "x-downstream-vhost": down.name}
    assert exchange["arguments"] == purpose | target | {"x-max-hops": 3}
    origin = {"cluster-name": down.cluster(), "vhost": down.name, "exchange": f"{down.name}:fed B"}
    assert up.link_bindings()[0]["arguments"] == {"x-bound-from": [origin | {"hops": 3}]}
    assert up.get(f"exchanges/{up.name}/fed")["type"] == "topic"


@case
def a_trusted_upstream_keeps_user_ids(up, down):
    down.listen("q", "k")
    down.follow(up, trust_user_id=True, ack_mode="on-publish")
    until(up.bound_keys, ["k"])
    up.send("k", b"", user_id="guest")
    assert down.take("q", 1)[0][1].user_id == "guest"


@case
def bindings_follow_until_the_last_of_a_kind_goes(up, down):
    down.follow(up, ack_mode="no-ack", bind_nowait=True, channel_use_mode="single")
    down.listen("first", "shared", "own")
    down.listen("second", "shared")
    until(up.bound_keys, ["own", "shared"])
    down.channel.queue_delete("first")
    until(up.bound_keys, ["shared"])
    up.send("shared", b"1", b"2")
    assert down.bodies("second", 2) == [b"1", b"2"]
    down.channel.queue_unbind("second", "fed", "shared")
    until(up.bound_keys, [])


@case
def bindings_keep_their_arguments(up, down):
    down.channel.exchange_declare("fed", "headers")
    down.channel.queue_declare("q", durable=True)
    down.channel.queue_bind("q", "fed", "", {"x-match": "any", "colour": "red"})
    down.follow(up)
    until(up.bound_keys, [""])
    up.send("", b"blue", headers={"colour": "blue"})
    up.send("", b"red", headers={"colour": "red"})
    assert down.bodies("q", 1) == [b"red"]


@case
def a_link_catches_up_with_messages_and_bindings(up, down):
    down.listen("q", "kept", "old")
    down.follow(up)
    until(up.bound_keys, ["kept", "old"])
    up.shut_out_links()
    until(lambda: down.states() != ["running"])
    down.channel.queue_unbind("q", "fed", "old")
    down.channel.queue_bind("q", "fed", "new")
    up.send("kept", b"1", b"2")
    up.admit(up.name)
    until(up.bound_keys, ["kept", "new"])
    assert down.bodies("q", 2) == [b"1", b"2"]


@case
def a_link_makes_its_queue_again(up, down):
    down.listen("q", "k")
    down.follow(up)
    until(up.bound_keys, ["k"])
    up.delete_link_queue()
    until(up.bound_keys, ["k"])
    up.send("k", b"again")
    assert down.bodies("q", 1) == [b"again"]


@case
def bindings_and_messages_go_as_far_as_max_hops(first, second, third, fourth):
    for site in (second, third, fourth):
        site.listen("q", "all")
    for up, down in ((first, second), (second, third), (third, fourth)):
        down.follow(up, max_hops=2)
        until(down.states, ["running"])
    fourth.listen("q", "far")
    third.listen("q", "near")
    until(second.bound_keys, ["all", "all", "far", "near"])
    until(first.bound_keys, ["all", "all", "near"])
    first.send("all", b"two hops")
    ((_, properties, _),) = third.take("q", 1)
    assert [hop["vhost"] for hop in hops(properties)] == [second.name, first.name]
    second.send("all", b"the next")
    assert fourth.bodies("q", 1) == [b"the next"]
    fourth.channel.queue_delete("q")
    until(second.bound_keys, ["all", "near"])
    third.channel.queue_delete("q")
    until(first.bound_keys, ["all"])


def _each_gets_one_copy(ring):
    for site in ring:
        site.listen("q", "k")
    for up, down in zip(ring, ring[1:] + ring[:1], strict=True):
        down.follow(up, max_hops=10)
    for site in ring:
        until(site.bound_keys, ["k"] * (len(ring) - 1))
    for site in ring:
        site.send("k", site.name.encode())
    time.sleep(QUIET_SECONDS)
    for site in ring:
        assert sorted(site.bodies("q", len(ring))) == sorted(each.name.encode() for each in ring)


@case
def a_pair_does_not_echo(first, second):
    _each_gets_one_copy([first, second])


@case
def a_ring_does_not_go_round(first, second, third):
    _each_gets_one_copy([first, second, third])


@case
def a_link_that_ends_clears_its_upstream(up, down):
    for end in (
        lambda: down.delete(f"policies/{down.name}/fed"),
        lambda: down.delete(f"parameters/federation-upstream/{down.name}/up"),
        lambda: down.channel.exchange_delete("fed"),
    ):
        down.listen("q", "k")
        down.follow(up)
        until(down.states, ["running"])
        end()
        until(lambda: up.link_resources("queues") + up.link_resources("exchanges"), [])
        until(down.links, [])


@case
def a_queue_that_is_never_cleared_waits_for_the_next_link(up, down):
    down.listen("q", "k")
    down.follow(up, resource_cleanup_mode="never")
    until(down.states, ["running"])
    down.delete(f"policies/{down.name}/fed")
    until(down.links, [])
    until(lambda: up.consumers(up.link_resources("queues")[0]["name"]), 0)
    up.send("k", b"kept")
    down.set_policy()
    assert down.bodies("q", 1) == [b"kept"]


# Which links there are.


@case
def a_policy_names_an_upstream_a_set_or_a_pattern(up, down):
    def linked():
        return sorted((link["upstream"], link["upstream_exchange"]) for link in down.links())

    down.listen("q")
    down.channel.exchange_declare("fed.internal", internal=True)
    for name in ("east", "west"):
        down.set_upstream(name, [up.uri], exchange=name)
    members = [{"upstream": "east", "exchange": "other"}, {"upstream": "east"}, {"upstream": "no"}]
    down.put(f"parameters/federation-upstream-set/{down.name}/some", {"value": members})
    down.set_policy("federation-upstream", "west")
    until(linked, [("west", "west")])
    down.set_policy("federation-upstream-set", "some")
    until(linked, [("east", "east"), ("east", "other")])
    down.set_policy("federation-upstream-pattern", "^w")
    until(linked, [("west", "west")])
    down.set_policy("federation-upstream-set", "all")
    until(linked, [("east", "east"), ("west", "west")])


@case
def a_link_shows_its_state_and_no_password(up, down):
    down.listen("q", "k")
    down.set_upstream("up", up.uri.replace(PASSWORD, f"{PASSWORD}-wrong"))
    down.set_policy()
    until(down.states, ["error"])
    until(lambda: len(down.get(f"federation-links/{down.name}/state/down")), 1)
    assert PASSWORD not in str(down.links())
    down.set_upstream("up", up.uri)
    until(down.states, ["running"])
    (link,) = down.links()
    shown = {"type": "exchange", "exchange": "fed", "upstream": "up", "upstream_exchange": "fed"}
    assert link.items() >= (shown | {"vhost": down.name, "uri": up.address}).items()
    assert down.get(f"federation-links/{down.name}/state/down") == []
    down.restart_link()
    until(lambda: [row["name"][-1] for row in up.link_resources("exchanges")], ["A"])


# Queues.


def _federate_queue(up, down, **settings):
    down.channel.queue_declare("fed", durable=True)
    down.follow(up, **settings)
    until(down.states, ["running"])


@case
def a_queue_fetches_only_for_a_consumer_that_waits(up, down):
    _federate_queue(up, down, queue="origin")
    up.send("origin", b"1", exchange="", headers={"CC": ["nobody"]})
    time.sleep(QUIET_SECONDS)
    assert (up.depth("origin"), up.consumers("origin")) == (1, 0)
    channel, received = down.subscribe("fed")
    until(lambda: len(received()), 1)
    ((delivery, properties, _),) = received()
    assert (delivery.exchange, delivery.routing_key) == ("", "fed")
    hop = {"uri": up.address, "queue": "fed", "redelivered": False, "visit-count": 1}
    assert properties.headers == {
        "x-received-from": [hop], "x-original-cc": ["nobody"],
        "x-original-exchange": "", "x-original-routing-key": "origin",
    }  # fmt: skip
    channel.close()
    until(lambda: up.consumers("origin"), 0)


@case
def a_busy_consumer_leaves_the_backlog_upstream(up, down):
    down.channel.queue_declare("fed", durable=True, arguments={"x-queue-type": "quorum"})
    down.follow(up, prefetch_count=2)
    until(down.states, ["running"])
    sent = [b"%d" % number for number in range(40)]
    up.send("fed", *sent, exchange="")
    channel, received = down.subscribe("fed", prefetch=1)
    until(lambda: len(received()), 1)
    time.sleep(QUIET_SECONDS)
    assert up.depth("fed") >= 20
    for count in range(1, len(sent) + 1):
        until(lambda: len(received()), count)
        channel.basic_ack(count)
    assert [body for _, _, body in received()] == sent


@case
def the_upstreams_own_consumers_come_first(up, down):
    _federate_queue(up, down)
    _, far = down.subscribe("fed")
    _, near = up.subscribe("fed", prefetch=3)
    until(lambda: up.consumers("fed"), 2)
    up.send("fed", b"1", b"2", b"3", b"4", exchange="")
    until(lambda: [body for _, _, body in far()], [b"4"])
    until(lambda: len(near()), 3)


@case
def a_pair_of_queues_moves_messages_only_towards_a_consumer(first, second):
    _federate_queue(first, second)
    _federate_queue(second, first)
    first.send("fed", b"1", exchange="")
    for visit, (here, there) in enumerate([(second, first), (first, second), (second, first)]):
        channel, received = here.subscribe("fed", prefetch=1)
        until(lambda received=received: len(received()), 1)
        assert hops(received()[0][1])[0]["visit-count"] == 1 + visit // 2
        channel.close()
        time.sleep(QUIET_SECONDS)
        assert (here.depth("fed"), there.depth("fed")) == (1, 0)
