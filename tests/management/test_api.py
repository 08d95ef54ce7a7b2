import socket
from urllib.parse import quote, urlsplit

import pika
import pytest
import requests

from leveret import Broker
from tests.helpers import PERSISTENT, TO_DEAD, Api, bodies, connect, count, moved_and_skipped


def payloads(messages):
    return [message["payload"] for message in messages]


def test_counters_and_rates_are_right_at_once(api, channel):
    channel.queue_declare("q")
    for _ in range(5):
        channel.basic_publish("", "q", b"12")
    channel.basic_get("q")
    queue = api.get("queues/%2F/q")
    assert (
        queue["messages"],
        queue["messages_ready"],
        queue["messages_unacknowledged"],
        queue["message_bytes"],
    ) == (5, 4, 1, 10)
    assert queue["message_stats"]["publish_details"]["rate"] > 0
    channel.close()
    assert api.get("overview")["message_stats"]["publish"] == 5


def test_peeking_many_times_leaves_a_quorum_queue_as_it_was(api, channel):
    channel.queue_declare("q", durable=True, arguments={"x-queue-type": "quorum"})
    for body in (b"held", b"waiting"):
        channel.basic_publish("", "q", body)
    channel.basic_get("q")
    for _ in range(25):
        assert payloads(api.get("queues/%2F/q/peek")) == ["waiting"]
    assert payloads(api.get("queues/%2F/q/peek?state=unacked")) == ["held"]
    assert not channel.basic_get("q")[0].redelivered


def test_delayed_messages_are_counted_and_listed(leveret, api):
    api.put("exchanges/%2F/later", type="x-delayed-message", arguments={"x-delayed-type": "direct"})
    for seconds in (20, 10):
        leveret.publish("later", "", str(seconds), headers={"x-delay": seconds * 1000})
    assert api.get("exchanges/%2F/later")["messages_delayed"] == 2
    assert payloads(api.get("exchanges/%2F/later/delayed")) == ["10", "20"]


def test_explain_gives_a_reason_for_each_binding_and_misses_are_listed(leveret, api, channel):
    for name, wanted in (("pdf", {"format": "pdf"}), ("zip", {"format": "zip"})):
        channel.queue_declare(name)
        channel.queue_bind(name, "amq.headers", arguments=wanted)
    answer = api.post("exchanges/%2F/amq.headers/explain", headers={"format": "pdf"})
    assert answer["queues"] == ["pdf"]
    assert [(b["matched"], b["reason"]) for b in answer["bindings"]] == [
        (True, "the headers match"), (False, "header 'format' is 'pdf', wanted 'zip'"),
    ]  # fmt: skip
    for number in range(150):
        leveret.publish("amq.headers", "", str(number))
    assert payloads(api.get("unroutable/%2F")) == [str(number) for number in range(149, 49, -1)]


def test_replay_returns_each_dead_letter_to_its_own_queue(either):
    channel, api = connect(either).channel(), Api(either)
    channel.queue_declare("dead", durable=True)
    channel.basic_publish("", "dead", b"never died", PERSISTENT)
    for name in ("a", "b"):
        channel.queue_declare(name, durable=True, arguments=TO_DEAD)
        channel.basic_publish("", name, name, PERSISTENT)
        channel.basic_nack(channel.basic_get(name)[0].delivery_tag, requeue=False)
    count(channel, "dead")
    assert moved_and_skipped(api.post("queues/%2F/dead/replay")) == (2, 1)
    either.restart()
    assert [bodies(either.peek(name)) for name in ("a", "b", "dead")] == [
        [b"a"],
        [b"b"],
        [b"never died"],
    ]


def test_move_keeps_order_and_leaves_what_does_not_fit(disk):
    channel, sent = connect(disk).channel(), [b"%04d" % n * 1000 for n in range(1500)]
    channel.queue_declare("from", durable=True)
    channel.queue_declare("to", durable=True, arguments={"x-max-length": 1000})
    for body in sent:
        channel.basic_publish("", "from", body, PERSISTENT)
    count(channel, "from")
    assert moved_and_skipped(Api(disk).post("queues/%2F/from/move", destination="to")) == (
        1000,
        500,
    )
    assert bodies(disk.peek("to")) + bodies(disk.peek("from")) == sent


def test_policies_apply_live_and_an_operator_policy_caps_them(leveret, api):
    api.put("queues/%2F/q")
    for number in range(5):
        leveret.publish("", "q", str(number))
    api.put("policies/%2F/cap", pattern="^q$", definition={"max-length": 3})
    leveret.advance(0)
    assert len(leveret.peek("q")) == 3
    api.put("operator-policies/%2F/cap", pattern="", definition={"max-length": 1})
    leveret.advance(0)
    assert bodies(leveret.peek("q")) == [b"4"]
    for kind in ("policies", "operator-policies"):
        api.call("DELETE", f"{kind}/%2F/cap")
    assert api.get("queues/%2F/q")["effective_policy_definition"] == {}


@pytest.mark.parametrize("pattern", ["^(a|aa)+$", "(a{60000}){60000}"])
def test_pathological_pattern_is_refused_quickly(api, pattern):
    api.put(f"queues/%2F/{'a' * 200}b")
    response = api.request("GET", f"queues?page=1&use_regex=true&name={quote(pattern)}")
    assert response.status_code == 400
    assert "pattern" in response.json()["reason"]


def test_import_with_one_bad_row_changes_nothing(api):
    before = api.get("definitions")
    bad = {
        "users": [{"name": "ann", "password": "x"}],
        "queues": [{"name": "q"}],
        "bindings": [{"source": "absent", "destination": "q"}],
    }
    response = api.request("POST", "definitions", bad)
    assert (response.status_code, response.json()["reason"]) == (
        400,
        "bindings[0]: no exchange 'absent' in vhost '/'",
    )
    assert api.get("definitions") == before


def test_export_imports_into_another_broker_unchanged(api, channel):
    api.add_user("ann", "monitoring")
    channel.queue_declare("q", durable=True, arguments={"x-max-length": 5})
    channel.queue_bind("q", "amq.headers", arguments={"a": 1})
    api.put("policies/%2F/p", pattern="q", definition={"expires": 100_000})
    exported = api.get("definitions")
    with Broker() as other:
        Api(other).post("definitions", **exported)
        assert Api(other).get("definitions") == exported


@pytest.mark.parametrize("name", ["a/b", "a%2Fb", "100%", "é ü", '"\\', "{x}", "a?b#c"])
def test_awkward_names_work_in_paths_bindings_and_metrics(leveret, api, name):
    part = quote(name, safe="")
    api.put(f"queues/%2F/{part}")
    location = api.request(
        "POST", f"bindings/%2F/e/amq.direct/q/{part}", {"routing_key": name}
    ).headers["location"]
    assert api.get(f"bindings/%2F/e/amq.direct/q/{location}")["routing_key"] == name
    assert count(connect(leveret).channel(), name) == 0
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    assert f'queue="{escaped}"' in requests.get(f"{leveret.http_url}/metrics/per-object").text


def test_bytes_that_are_not_text_still_give_valid_answers(leveret, api, channel):
    api.post("definitions", queues=[{"name": "\udcff"}])
    leveret.publish("", "\udcff", b"\xfe", headers={"number": float("nan"), "raw": b"\xfd"})
    api.put("queues/%2F/q")
    assert moved_and_skipped(api.post("queues/%2F/q/move", destination="\udcff")) == (0, 0)
    leveret.publish("", "q", b"\xfe", headers={"number": float("nan"), "raw": b"\xfd"})
    assert api.get("queues/%2F/q/peek")[0]["properties"]["headers"] == {
        "number": "nan",
        "raw": "Not UTF-8, base64 is: /Q==",
    }
    assert len(api.get("queues")) == len(api.get("bindings")) == 2
    assert requests.get(f"{leveret.http_url}/metrics/per-object").ok


def test_limits_refuse_the_connection_and_queue_that_exceed_them(leveret, api, channel):
    api.put("vhost-limits/%2F/max-connections", value=1)
    api.put("vhost-limits/%2F/max-queues", value=0)
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="connection limit"):
        connect(leveret)
    with pytest.raises(pika.exceptions.ChannelClosed, match="queue limit"):
        channel.queue_declare("q")


def test_a_client_that_hangs_up_in_mid_request_is_no_internal_error(leveret, api, caplog):
    address = urlsplit(leveret.http_url)
    head = "PUT /api/vhosts/half HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    head += "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: 99\r\n\r\n{"
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(head.encode())
        assert client.recv(99).startswith(b"HTTP/1.1 100")
        api.get("vhosts")
    assert [vhost["name"] for vhost in api.get("vhosts")] == ["/"]
    assert not [record for record in caplog.records if record.exc_info]
