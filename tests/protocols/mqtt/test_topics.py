import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.mqtt.client import NO_LOCAL, RETAIN_AS_PUBLISHED, SUBACK, publish, subscribe
from leveret.core.base.message import bare_message
from leveret.core.base.table import Table
from leveret.core.devices.tree import KeyTree
from leveret.core.mqtt.topics import key_of, topic_of
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.topic import TopicMatcher

LEVELS = ["a", "b", "", "a.b", ".", "*", "a*", "$s", "é"]
topics = st.lists(st.sampled_from(LEVELS), min_size=1, max_size=4).map("/".join).filter(bool)
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from([*LEVELS, "+", "+", "+"]), max_size=3),
    st.sampled_from([[], ["#"]]),
).filter(bool)


def key(topic):
    return key_of(topic.encode(), False).decode()


def fits(topic_filter, topic):
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(w in ("+", v) for w, v in zip(wanted, levels))  # noqa: B905


def matches(topic_filter, topic):
    return fits(topic_filter, topic) and not (topic[0] == "$" and topic_filter[0] in "+#")


def tree_of(kept, removed):
    tree = KeyTree()
    for each in sorted(kept | removed):
        tree.put(key(each), each)
        list(tree.under_filter("#"))  # A search leaves lists behind, which must be kept right.
    for each in removed - kept:
        tree.remove(key(each))
    return tree


@given(st.sets(topics, max_size=30), st.sets(topics), filters)
def test_retained_topics_are_found_as_the_standard_says(kept, removed, topic_filter):
    found = [each for each in tree_of(kept, removed).under_filter(key(topic_filter)) if each]
    assert sorted(found) == sorted(each for each in kept if matches(topic_filter, each))


@given(st.sets(filters, max_size=30), st.sets(filters), topics)
def test_filters_and_their_bindings_match_as_the_standard_says(kept, removed, topic):
    found = tree_of(kept, removed).over_topic(key(topic))
    assert sorted(found) == sorted(each for each in kept if matches(each, topic))
    matcher = TopicMatcher()
    for each in kept:
        queue = Destination("queue", each, "/", False)
        matcher.add(Binding(queue, queue, key(each), Table()))
    routed = {queue.name for queue in matcher.match(key(topic), bare_message(b""))}
    assert routed == {each for each in kept if fits(each, topic)}
    assert topic_of(key(topic), False).decode() == topic


def test_a_filter_visits_only_the_topics_that_it_could_match():
    tree = tree_of({f"site/{number}/heat" for number in range(100)} | {"other/a"}, set())
    assert len(list(tree.under_filter("site.7.#"))) + len(list(tree.under_filter("*.a"))) < 12


def test_dots_stars_and_empty_levels_are_delivered_exactly(leveret, mqtt):
    client = mqtt()
    for number, topic_filter in enumerate(("a/b", "a.b", "a/*", "a//b", "+"), 1):
        client.subscribe(topic_filter, identifier=number)
    for topic in ("a/b", "a.b", "a/*", "a//b", "a/c"):
        client.publish(topic)
    found = [(each.topic, sorted(each.properties["identifier"])) for each in client.ping()]
    assert found == [("a/b", [1]), ("a.b", [2, 5]), ("a/*", [3]), ("a//b", [4])]
    keys = [each.routing_key for each in leveret.published]
    assert keys == ["a.b", "a/b", "a.+", "a..b", "a.c"]


def test_a_topic_over_255_bytes_is_refused(mqtt, caplog):
    newer, older = mqtt(), mqtt(version=4)
    assert (newer.subscribe("t" * 256), older.subscribe("t" * 256)) == (0x8F, 0x80)
    assert (newer.publish("t" * 256, qos=1), newer.publish("t" * 255, qos=1)) == (0x90, 0x10)
    newer.publish("t" * 256)
    assert newer.last_words().code == 0x90
    older.send(publish(4, "t" * 256, qos=1))
    assert older.last_words() is None
    assert "a topic of 256 bytes exceeds the limit of 255" in caplog.text


@pytest.mark.parametrize(
    "topic_filter", ["", "a#", "#/a", "a/+b", "$share//a", "$share/g", "$share/+/a"]
)
def test_a_bad_filter_is_refused(mqtt, topic_filter):
    assert mqtt().subscribe(topic_filter) == 0x8F


def test_wildcards_skip_topics_that_begin_with_a_dollar(mqtt):
    wild, exact = mqtt(), mqtt()
    wild.subscribe("#", 1), wild.subscribe("+/a"), exact.subscribe("$SYS/#")
    exact.publish("$SYS/a", qos=1, retain=True), exact.publish("b/$a", qos=1)
    wild.subscribe("+/+")
    assert [each.topic for each in wild.ping()] == ["b/$a"]
    assert [each.topic for each in exact.ping()] == ["$SYS/a"]


def test_options_are_those_of_the_matching_subscriptions(mqtt):
    client, other = mqtt(), mqtt()
    client.subscribe("own/#", 1 | NO_LOCAL)
    client.subscribe("flag", 1 | RETAIN_AS_PUBLISHED)
    client.subscribe("both/+", 1, identifier=7), client.subscribe("both/#", 2, identifier=300)
    client.publish("own/a", qos=1)
    for topic in ("own/b", "flag", "both/a"):
        other.publish(topic, b"x", 2, retain=True)
    found = [
        (m.topic, m.qos, m.retain, sorted(m.properties.get("identifier", [])))
        for m in client.take(3)
    ]
    assert found == [("own/b", 1, False, []), ("flag", 1, True, []), ("both/a", 2, False, [7, 300])]


def test_subscribing_again_replaces_and_unsubscribing_ends(mqtt, api):
    client = mqtt("c", session_expiry=9)
    for options in (0, 2, 1):
        client.subscribe("a/+", options)
        client.publish("a/b", qos=2)
        assert [each.qos for each in client.take(1) + client.ping()] == [options]
    (binding,) = api.get("exchanges/%2F/amq.topic/bindings/source")
    assert (binding["destination"], binding["routing_key"]) == ("mqtt-subscription-cqos1", "a.*")
    api.call("DELETE", "bindings/%2F/e/amq.topic/q/mqtt-subscription-cqos1/a.*")
    assert (client.subscribe("a/+", 1), client.publish("a/b", qos=1)) == (1, 0)
    assert client.unsubscribe("a/+") + client.unsubscribe("a/+") == [0, 0x11]
    assert client.publish("a/b", qos=1) == 0x10


def test_a_shared_subscription_gives_each_message_to_one_member(leveret, mqtt, api):
    first, second, alone = mqtt(), mqtt(version=4), mqtt()
    first.subscribe("$share/g/jobs/+", 1), second.subscribe("$share/g/jobs/+", 0)
    alone.subscribe("$share/h/jobs/+", 0)
    for number in range(4):
        alone.publish("jobs/a", b"%d" % number, 1)
    assert len(alone.ping()) == 4
    assert [(each.body, each.qos) for each in first.ping()] == [(b"0", 1), (b"2", 1)]
    first.drop()
    assert [each.body for each in second.take(4)] == [b"1", b"3", b"0", b"2"]
    second.unsubscribe("$share/g/jobs/+"), alone.disconnect()
    assert api.get("queues") == []


def test_a_shared_subscription_outlives_a_restart_with_its_session(disk, dial):
    dial(disk, "kept", 4, clean=False).subscribe("$share/g/a", 1)
    disk.restart()
    dial(disk).publish("a", b"waited", 1)
    assert dial(disk, "kept", 4, clean=False).receive().body == b"waited"


def test_no_subscriber_is_sent_a_topic_that_it_may_hang_up_on(mqtt, channel):
    subscriber, publisher = mqtt(), mqtt()
    subscriber.subscribe("#")
    publisher.publish("a\nb")
    assert publisher.last_words().code == 0x90
    channel.basic_publish("amq.topic", "é\n\x85\uffff", b"")
    assert subscriber.receive().topic == "é%0A%C2%85%EF%BF%BF"


def test_the_levels_of_a_session_s_filters_have_a_limit(mqtt):
    client, deep = mqtt(), "/" * 249
    client.send(subscribe(5, [(f"{deep}{number}", 0) for number in range(401)]))
    assert list(client.expect(SUBACK).body) == [0] * 400 + [0x97]
    assert (client.subscribe(f"{deep}0", 1), client.unsubscribe(f"{deep}1")) == (1, [0])
    assert client.subscribe(f"{deep}400") == 0


def test_messages_with_many_properties_keep_their_order_across_turns(mqtt):
    client = mqtt()
    client.subscribe("a")
    sent = [[("n", str(number))] * 500 for number in range(20)]
    client.send(b"".join(publish(5, "a", user=pairs) for pairs in sent))
    assert [each.properties["user"] for each in client.take(20)] == sent
