import pytest

from tests.helpers import refused, run_python


@pytest.mark.parametrize(
    ("wanted", "headers", "reason"),
    [
        ({"a": "pdf"}, {"a": "zip\n"}, r"header 'a' is 'zip\n', wanted 'pdf'"),
        ({"a": 1}, {}, "header 'a' is missing, wanted 1"),
        ({"a": None}, {}, "header 'a' is missing, wanted any value"),
        ({"a": 1}, {"a": "1"}, "header 'a' is the string '1', wanted the integer 1"),
        ({"a": 1}, {"a": True}, "header 'a' is the boolean True, wanted the integer 1"),
        ({"a": 1}, {"a": None}, "header 'a' is void, wanted the integer 1"),
        ({"a": 1, "b": 2}, {"a": 1, "b": 3}, "header 'b' is 3, wanted 2"),
        ({"a": "x"}, {"a": "y" * 500}, f"header 'a' is '{'y' * 99}..., wanted 'x'"),
        (
            {"x-match": "any", "a": 1, "b": 2},
            {"a": 2},
            "header 'a' is 2, wanted 1; header 'b' is missing, wanted 2; any one would do",
        ),
        (
            {"x-match": "any", "x-a": 1},
            {"x-a": 1},
            "the binding wants any one of its headers, and names none that counts",
        ),
    ],
)
def test_wanted_and_actual_header_are_named(leveret, channel, api, wanted, headers, reason):
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.headers", arguments=wanted)
    assert [each.reason for each in leveret.explain("amq.headers", "", headers).bindings] == [
        reason
    ]
    answer = api.post("exchanges/%2F/amq.headers/explain", headers=headers)
    assert [each["reason"] for each in answer["bindings"]] == [reason]
    assert not leveret.publish("amq.headers", "", b"", headers=headers)


def test_internal_exchange_refuses_a_publish_and_lets_messages_pass(leveret, channel, api):
    channel.exchange_declare("inner", "headers", internal=True)
    channel.exchange_bind("inner", "amq.fanout")
    for name, size in (("small", "1"), ("large", 1)):
        channel.queue_declare(name)
        channel.queue_bind(name, "inner", arguments={"size": size})
    passing = leveret.explain("amq.fanout", headers={"size": "1"})
    assert passing.queues == ["small"]
    assert passing.notes == ["exchange 'inner' is internal, which lets it pass"]
    answer = api.post("exchanges/%2F/inner/explain", headers={"size": "1"})
    assert answer["queues"] == leveret.explain("inner", headers={"size": "1"}).queues == []
    assert answer["notes"] == [
        "exchange 'inner' is internal, so a publish to it is refused",
        "coming from another exchange or as a dead letter, the message would go to small",
    ]
    command = "-m", "leveret", "explain", "inner", "-H", "size=1", "--url", leveret.http_url
    printed = run_python(*command).stdout
    assert "is the string '1', wanted the integer 1" in printed
    assert answer["notes"][0] in printed
    channel.confirm_delivery()
    with refused(403, "internal"):
        channel.basic_publish("inner", "", b"")


def test_byte_array_fits_the_string_that_has_its_bytes(leveret, channel):
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.headers", arguments={"a": "x"})
    assert leveret.publish("amq.headers", "", b"", headers={"a": b"x"})
    assert not leveret.publish("amq.headers", "", b"", headers={"a": b"y"})
