"""Exports come back whole, and a file that would import nothing is not called imported."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pika
import pytest

from leveret import Broker
from leveret.core.auth.users import hash_password
from tests.helpers import Api, connect, count, run_python


def imported(leveret, tmp_path, text):
    (tmp_path / "file.json").write_text(text)
    words = ["definitions", "import", tmp_path / "file.json", "--url", leveret.http_url]
    return run_python("-m", "leveret", *words)


def test_own_export_comes_back_whatever_it_holds(api, channel):
    exact = {
        "raw": b"\xff",
        "text": b"a",
        "at": datetime(2020, 1, 1, tzinfo=UTC),
        "n": Decimal("1.5"),
    }
    for name in ("a", "b"):
        channel.queue_declare(name, durable=True)
    channel.queue_bind("a", "amq.headers", "", exact)
    channel.queue_bind("b", "amq.headers", "", {"small": 1})
    channel.queue_bind(channel.queue_declare("").method.queue, "amq.fanout")
    api.put("vhost-limits/%2F/max-queues", value=1)
    api.post("vhosts/%2F/deletion/protection")
    export, bindings = api.get("definitions"), api.get("bindings")
    api.post("definitions", **export)
    assert api.get("bindings") == bindings
    with Broker(definitions=export) as copy:
        there = connect(copy).channel()
        there.basic_publish("amq.headers", "", b"", pika.BasicProperties(headers=exact))
        assert (count(there, "a"), count(there, "b")) == (1, 0)
        assert Api(copy).request("PUT", "queues/%2F/c").status_code == 400
        assert Api(copy).request("DELETE", "vhosts/%2F").status_code == 412


def test_edited_arguments_beat_the_exact_ones(api, channel):
    channel.queue_declare("q", durable=True, arguments={"note": b"old"})
    export = api.get("definitions")
    channel.queue_delete("q")
    export["queues"][0]["arguments"]["note"] = "new"
    api.post("definitions", **export)
    assert api.get("queues/%2F/q")["arguments"]["note"] == "new"


def test_export_of_a_vhost_keeps_its_default_queue_type(api):
    api.put("vhosts/a", default_queue_type="quorum", description="first")
    api.put("vhosts/b", description="second")
    api.post("definitions/b", **api.get("definitions/a"))
    shown = api.get("vhosts/b")
    assert (shown["default_queue_type"], shown["description"]) == ("quorum", "second")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "they hold no section"),
        ('{"error": "not_authorized", "reason": "Not_Authorized"}', "an error that the API gave"),
        ('{"users": [], "Queue": [{"name": "q"}]}', "'Queue'; did you mean 'queues'?"),
        ('{"queues": [\n{"name": "q', "it is cut off at line 2"),
        ('{"queues": [{"name": "q"},]}', "line 1 column"),
    ],
)
def test_file_that_is_not_definitions_is_refused_with_its_cause(leveret, tmp_path, text, complaint):
    done = imported(leveret, tmp_path, text)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


def test_caller_hears_of_what_was_kept(leveret, api, tmp_path):
    definitions = {"queues": [{"name": f"q{n}", "durable": True} for n in range(12)]}
    for queue in definitions["queues"]:
        api.put(f"queues/%2F/{queue['name']}", durable=False)
    done = imported(leveret, tmp_path, json.dumps(definitions))
    assert done.returncode == 0
    assert "inequivalent arg 'durable' for queue 'q0'" in done.stderr
    assert "and 2 more" in done.stderr


def test_old_exports_mean_what_they_meant(leveret, api):
    user = {"name": "old", "password_hash": hash_password("old", "md5"), "administrator": True}
    queues = [
        {"name": "a", "arguments": {"x-queue-type": "undefined"}},
        {"name": "b", "type": "rabbit_quorum_queue", "arguments": []},
    ]
    vhosts = [{"name": "/", "tracing": True, "metadata": {"default_queue_type": "undefined"}}]
    api.post("definitions", rabbit_version="3.5.7", users=[user], vhosts=vhosts, queues=queues)
    assert Api(leveret, "old", "old").get("whoami")["tags"] == ["administrator"]
    assert [queue["type"] for queue in api.get("queues")] == ["classic", "quorum"]
