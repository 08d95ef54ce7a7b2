"""Redis's keys in the API and the metrics."""

import random

import pytest
import redis

from tests.helpers import Api, connect_redis

SIZES = {
    "string": ("strings", "string_bytes"),
    "hash": ("hashes", "hash_fields"),
    "list": ("lists", "list_items"),
    "set": ("sets", "set_members"),
    "zset": ("sorted_sets", "sorted_set_members"),
    "stream": ("streams", "stream_entries"),
}
# K stands for a key, and N for a small number.
CHANGES = """
    SET K N, SET K N EX N0, APPEND K N, SETRANGE K N N, INCRBY K N, GETDEL K, MSET K N K N
    HSET K N N N N, HDEL K N, HEXPIRE K N0 FIELDS 1 N, HINCRBY K N N
    RPUSH K N N N, LPOP K, LTRIM K 1 N, LREM K 0 N, LMOVE K K LEFT RIGHT
    SADD K N N N, SPOP K, SMOVE K K N, SUNIONSTORE K K K
    ZADD K N N N N, ZPOPMIN K, ZREMRANGEBYSCORE K 0 N, ZUNIONSTORE K 2 K K, ZRANGESTORE K K 0 N
    XADD K * f N, XADD K MAXLEN 1 * f N, XTRIM K MAXLEN 1, XGROUP CREATE K N 0 MKSTREAM
    XGROUP CREATE s g 0, XADD s * f N, XREADGROUP GROUP g c STREAMS s >, RENAME s K
    XGROUP DESTROY K g
    DEL K, EXPIRE K N0, PERSIST K, RENAME K K, COPY K K REPLACE, MOVE K 1, SWAPDB 0 1
""".strip().replace("\n", ",")


def totals_of(keys):
    totals = {
        "keys": len(keys),
        "expiring_keys": sum(key["expires_at"] is not None for key in keys),
    }
    for kind, (count, length) in SIZES.items():
        lengths = [key["length"] for key in keys if key["type"] == kind]
        totals |= {count: len(lengths), length: sum(lengths)}
    groups = [group for key in keys for group in key["groups"]]
    pending = sum(group["pending"] for group in groups)
    return totals | {"groups": len(groups), "pending_entries": pending, "subscriptions": 0}


def test_totals_agree_with_the_keys_after_any_changes(leveret, api):
    chance, seen = random.Random(1), set()
    fillers = {"K": lambda: chance.choice("abcdefghijklmnop"), "N": lambda: chance.randint(1, 4)}
    fillers["N0"] = lambda: chance.randint(1, 4) * 1000
    for turn in range(40):
        batch = connect_redis(leveret).pipeline(transaction=False)
        for change in chance.choices(CHANGES.split(","), k=100):
            batch.execute_command(*[fillers[w]() if w in fillers else w for w in change.split()])
        refusals = [each for each in batch.execute(False) if isinstance(each, redis.ResponseError)]
        assert not [each for each in refusals if "unknown" in str(each)]
        leveret.advance(700)
        if turn % 10 == 5:
            leveret.restart()
        totals = api.get("redis/%2F")
        assert totals == totals_of(api.get("redis/%2F/keys"))
        seen |= {name for name, total in totals.items() if total}
        if turn % 10 == 9:
            leveret.reset()
    assert seen == totals.keys() - {"subscriptions"}


def test_metrics_count_each_type(leveret):
    client = connect_redis(leveret)
    client.set("result", "done", ex=60)
    client.hset("job", mapping={"a": 1, "b": 2})
    client.zadd("delayed", {"x": 1, "y": 2, "z": 3})
    metrics = Api(leveret).request("GET", "../metrics").text
    for line in "string_bytes 4", "hash_fields 2", "sorted_set_members 3", "lists 0", "keys 3":
        assert f"\nleveret_redis_{line}.0\n" in metrics


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("page=2&page_size=2", ["k0002", "k0003"]),
        ("page=2501&page_size=2", ["k5000", "members"]),
        ("page=1&page_size=2&sort_reverse=true", ["elsewhere", "members"]),
        ("page=1&page_size=2&sort=name", ["elsewhere", "k0000"]),
        ("page=1&page_size=2&sort=length&sort_reverse=true", ["members", "elsewhere"]),
        ("page=1&page_size=3&sort=type", ["members", "elsewhere", "k0000"]),
        ("name=K499[89]&use_regex=true", ["k4998", "k4999"]),
        ("type=set", ["members", "elsewhere"]),
        ("type=set&name=where", ["elsewhere"]),
    ],
)
def test_keys_are_filtered_sorted_and_paged(leveret, api, query, names):
    numbers = random.Random(1).sample(range(5001), 5001)
    connect_redis(leveret).mset({f"k{number:04}": "x" for number in numbers})
    connect_redis(leveret).sadd("members", 1, 2, 3)
    connect_redis(leveret, db=1).sadd("elsewhere", 1, 2)
    answer = api.get(f"redis/%2F/keys?{query}")
    assert [key["name"] for key in (answer["items"] if "page" in query else answer)] == names


def test_unknown_type_is_refused(api):
    assert "'type' must be one of list, stream" in api.refusal("GET", "redis/%2F/keys?type=json")
