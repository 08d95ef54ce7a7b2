"""CONFIG. It tells how the broker behaves, under the names of Redis's settings."""

from leveret.core.base.text import to_text
from leveret.core.keys.database import DATABASES
from leveret.core.keys.glob import compile_glob
from leveret.core.keys.notifications import read_letters, show_letters
from leveret.core.keys.pause import BUSY_SECONDS
from leveret.net.keepalive import IDLE_SECONDS
from leveret.net.outbox import FLOOD_BYTES
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.clients import has_tag
from leveret.protocols.resp.replies import OK, ReplyError, error, shown, syntax_error
from leveret.protocols.resp.table import NO_SCRIPT, Command

EVENTS = "notify-keyspace-events"
MAX_PATTERNS = 1000
_WHY_FIXED = {
    "appendfsync": "a broker with a store syncs every write before it answers",
    "appendonly": "whether there is a store is chosen at the start",
    "maxclients": "set connection_max in rabbitmq.conf",
    "maxmemory": "set vm_memory_high_watermark in rabbitmq.conf",
    "maxmemory-policy": "Leveret leaves out eviction",
    "proto-max-bulk-len": "set max_message_size in rabbitmq.conf",
    "save": "Leveret leaves out snapshots",
}


def settings(client: RespClient) -> dict[str, str]:
    node, notifier = client.node, client.logged_in().vhost.keyspace.notifier
    values = {
        "appendfsync": "always" if node.is_persistent else "no",
        "appendonly": "yes" if node.is_persistent else "no",
        "busy-reply-threshold": BUSY_SECONDS * 1000,
        "client-output-buffer-limit": f"normal 0 0 0 slave 0 0 0 pubsub {FLOOD_BYTES} 0 0",
        "client-query-buffer-limit": node.tuning.max_uncommitted(),
        "cluster-enabled": "no",
        "databases": DATABASES,
        "lua-time-limit": BUSY_SECONDS * 1000,
        "maxclients": node.tuning.connection_max,
        "maxmemory": node.vitals.memory_limit,
        "maxmemory-clients": 0,
        "maxmemory-policy": "noeviction",
        "min-replicas-to-write": 0,
        EVENTS: show_letters(notifier.letters),
        "port": node.vitals.ports.get("resp", 0),
        "proto-max-bulk-len": node.tuning.max_message_size,
        "replicaof": "",
        "save": "",
        "slaveof": "",
        "tcp-keepalive": IDLE_SECONDS,
        "timeout": 0,
        "tls-port": node.vitals.ports.get("resp/ssl", 0),
    }
    return {name: str(value) for name, value in values.items()}


def get(client: RespClient, words: list[bytes]) -> object:
    """CONFIG GET pattern ..."""
    if len(words) - 2 > MAX_PATTERNS:
        raise error(f"CONFIG GET takes at most {MAX_PATTERNS} patterns")
    left, found = settings(client), {}
    for pattern in words[2:]:
        if (name := to_text(pattern.lower())) in left:
            found[to_text(pattern)] = left.pop(name)
        glob = compile_glob(pattern.lower())
        found |= {name: left.pop(name) for name in list(left) if glob.fullmatch(name.encode())}
    return found


def set_(client: RespClient, words: list[bytes]) -> object:
    """CONFIG SET name value ..."""
    if len(words) % 2:
        raise syntax_error()
    current, asked = settings(client), {}
    for word, value in zip(words[2::2], words[3::2], strict=True):
        name = shown(word.lower())
        if name in asked:
            raise _failure(name, "duplicate parameter")
        if name not in current:
            raise _unknown(word)
        if name != EVENTS and to_text(value.lower()) != current[name]:
            why = _WHY_FIXED.get(name, "it cannot be changed")
            raise _failure(name, f"it is '{current[name]}' here, and {why}")
        asked[name] = value
    if EVENTS in asked:
        _choose_events(client, to_text(asked[EVENTS]))
    return OK


def _choose_events(client: RespClient, text: str) -> None:
    session = client.logged_in()
    if not (session.may_do_anything() or has_tag(client, "administrator")):
        raise ReplyError(
            f"NOPERM setting {EVENTS} takes the tag administrator, or full rights in the vhost"
        )
    try:
        session.vhost.keyspace.notifier.letters = read_letters(text)
    except ValueError as expected:
        raise _failure(EVENTS, f"it must be {expected}") from None


def _unknown(word: bytes) -> ReplyError:
    if word.lower().startswith((b"maxmemory-", b"lfu-", b"lazyfree-lazy-eviction")):
        return _failure(shown(word), _WHY_FIXED["maxmemory-policy"])
    return error(
        f"Unknown option or number of arguments for CONFIG SET - '{shown(word)}': "
        "Leveret has no such setting"
    )


def _failure(name: str, reason: str) -> ReplyError:
    return error(f"CONFIG SET failed (possibly related to argument '{name}') - {reason}")


def reset_statistics(client: RespClient, words: list[bytes]) -> object:
    raise error("Leveret leaves out CONFIG RESETSTAT: its counters only rise until a restart")


def rewrite(client: RespClient, words: list[bytes]) -> object:
    raise error(
        "Leveret never writes its configuration: set redis.notify_keyspace_events in rabbitmq.conf"
    )


COMMANDS = [
    Command("config|get", get, -3, NO_SCRIPT),
    Command("config|resetstat", reset_statistics, 2, NO_SCRIPT),
    Command("config|rewrite", rewrite, 2, NO_SCRIPT),
    Command("config|set", set_, -4, NO_SCRIPT),
]
