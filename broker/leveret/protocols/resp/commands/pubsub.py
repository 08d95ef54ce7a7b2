from functools import partial

from leveret.core.base.text import SHORT_STRING_MAX, to_text
from leveret.core.keys.glob import compile_glob
from leveret.core.keys.pubsub import Post, Subscriptions
from leveret.core.routing.exchange import BRIDGE
from leveret.protocols.resp import bridge
from leveret.protocols.resp.client import RespClient, check_name
from leveret.protocols.resp.replies import Notice, encode_push, error, misused_subcommand
from leveret.protocols.resp.table import (
    CROSSES_BRIDGE,
    EVERY_WORD,
    NO_SCRIPT,
    ONE_KEY,
    PUBLISHES,
    WHILE_SUBSCRIBED,
    Command,
)

MAX_SUBSCRIPTIONS = 100_000
CHANNELS, PATTERNS, SHARDS = range(3)


def _kind(client: RespClient, kind: int) -> Subscriptions:
    return client.kinds_of_subscription()[kind]


def _acknowledge(client: RespClient, kind: int, name: bytes | None) -> bytes:
    counts = [each.count_of(client) for each in client.kinds_of_subscription()]
    client.subscriptions = sum(counts)
    count = counts[SHARDS] if kind == SHARDS else counts[CHANNELS] + counts[PATTERNS]
    return encode_push([client.command.name, name, count], client.resp3)


def subscribe(client: RespClient, words: list[bytes], *, kind: int) -> object:
    if client.subscriptions + len(words) - 1 > MAX_SUBSCRIPTIONS:
        raise error(f"a client may have at most {MAX_SUBSCRIPTIONS} subscriptions")
    session = client.logged_in()
    # What a pattern may receive is decided message by message, unless that would have to wait.
    is_open = kind == PATTERNS and not session.is_judged_outside
    names = words[1:] if kind == PATTERNS else [check_name(name) for name in words[1:]]
    session.require_all(
        [partial(client.require_channel, "read", None if is_open else name) for name in names]
    )
    for name in names if kind == PATTERNS else []:
        compile_glob(name)
    replies = []
    for name in words[1:]:
        _kind(client, kind).add(client, name)
        replies.append(_acknowledge(client, kind, name))
    return Notice(b"".join(replies))


def unsubscribe(client: RespClient, words: list[bytes], *, kind: int) -> object:
    replies = []
    for name in words[1:] or _kind(client, kind).names_of(client):
        _kind(client, kind).remove(client, name)
        replies.append(_acknowledge(client, kind, name))
    return Notice(b"".join(replies) or _acknowledge(client, kind, None))


def publish(client: RespClient, words: list[bytes]) -> object:
    """Returns how many subscribers got it. Queues bound to the bridge do not count."""
    channel, vhost = check_name(words[1]), client.logged_in().vhost
    client.require_channel("write", channel)
    before, bound = vhost.pubsub.deliveries, bool(vhost.exchanges[BRIDGE].bindings)
    if (bound or client.node.observer) and len(channel) <= SHORT_STRING_MAX:
        bridge.broadcast(client, to_text(channel), words[2], is_kept=bound)
    else:
        vhost.pubsub.publish(Post(channel, words[2]))
    return vhost.pubsub.deliveries - before


def shard_publish(client: RespClient, words: list[bytes]) -> object:
    client.require_channel("write", check_name(words[1]))
    return _kind(client, SHARDS).send(words[1], None, Post(words[1], words[2]))


def channels(client: RespClient, words: list[bytes], *, kind: int) -> object:
    if len(words) > 3:
        raise misused_subcommand(words)
    client.require_channel("read", None)
    fits = compile_glob(words[2] if len(words) == 3 else b"*").fullmatch
    return [name for name in _kind(client, kind).by_name if fits(name)]


def count_subscribers(client: RespClient, words: list[bytes], *, kind: int) -> object:
    client.require_channel("read", None)
    listeners = _kind(client, kind).by_name
    return [each for name in words[2:] for each in (name, len(listeners.get(name, ())))]


def count_patterns(client: RespClient, words: list[bytes]) -> object:
    return len(_kind(client, PATTERNS).by_name)


COMMANDS = [
    Command("publish", publish, 3, PUBLISHES | CROSSES_BRIDGE),
    Command("spublish", shard_publish, 3, PUBLISHES, ONE_KEY),
    Command("pubsub|channels", partial(channels, kind=CHANNELS), -2),
    Command("pubsub|numpat", count_patterns, 2),
    Command("pubsub|numsub", partial(count_subscribers, kind=CHANNELS), -2),
    Command("pubsub|shardchannels", partial(channels, kind=SHARDS), -2),
    Command("pubsub|shardnumsub", partial(count_subscribers, kind=SHARDS), -2),
    *(
        Command(
            prefix + handler.__name__,
            partial(handler, kind=kind),
            arity,
            WHILE_SUBSCRIBED | NO_SCRIPT,
            EVERY_WORD if kind == SHARDS else None,
        )
        for prefix, kind in (("", CHANNELS), ("p", PATTERNS), ("s", SHARDS))
        for handler, arity in ((subscribe, -2), (unsubscribe, -1))
    ),
]
