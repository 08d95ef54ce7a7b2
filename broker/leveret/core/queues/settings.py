"""What a queue's arguments and policies come to, in the form that the message path reads."""

from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.base.table import Table
from leveret.core.queues.arguments import parse_age

DEFAULT_DELIVERY_LIMIT: Final = 20


class QueueSettings:
    """Of two limits the lower holds; otherwise an argument beats a policy. NEVER means none."""

    __slots__ = (
        "consumer_timeout", "dead_letter_exchange", "dead_letter_key", "delivery_limit", "expires",
        "limited", "max_age", "max_bytes", "max_length", "message_ttl", "overflow", "segment_bytes",
    )  # fmt: skip

    def __init__(self, arguments: Table, policy: Table, consumer_timeout: int) -> None:
        self.message_ttl = _limit("message-ttl", arguments, policy, NEVER)
        self.expires = _limit("expires", arguments, policy, NEVER)
        self.max_length = _limit("max-length", arguments, policy, NEVER)
        self.max_bytes = _limit("max-length-bytes", arguments, policy, NEVER)
        self.limited = self.max_length != NEVER or self.max_bytes != NEVER
        self.overflow = _choice("overflow", arguments, policy) or "drop-head"
        self.dead_letter_exchange = _choice("dead-letter-exchange", arguments, policy)
        self.dead_letter_key = _choice("dead-letter-routing-key", arguments, policy)
        self.delivery_limit = _limit("delivery-limit", arguments, policy, DEFAULT_DELIVERY_LIMIT)
        self.consumer_timeout = _limit("consumer-timeout", arguments, policy, consumer_timeout)
        self.segment_bytes = _limit("stream-max-segment-size-bytes", arguments, policy, NEVER)
        ages = [parse_age(arguments.get("x-max-age")), parse_age(policy.get("max-age"))]
        self.max_age = min([age or NEVER for age in ages])


def _limit(name: str, arguments: Table, policy: Table, default: int) -> int:
    given = [arguments.integer(f"x-{name}"), policy.integer(name)]
    limits = [NEVER if limit < 0 else min(limit, NEVER) for limit in given if limit is not None]
    return min(limits) if limits else default


def _choice(name: str, arguments: Table, policy: Table) -> str | None:
    argument = arguments.text(f"x-{name}")
    return policy.text(name) if argument is None else argument
