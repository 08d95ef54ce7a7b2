"""What a queue's arguments and policies come to, in the form that the message path reads."""

from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.base.table import Table
from leveret.core.queues.arguments import IDLE, parse_age

DEFAULT_DELIVERY_LIMIT: Final = 20


class QueueSettings:
    """Of two limits the lower holds, and otherwise an argument beats a policy. NEVER means none.

    RabbitMQ has two exceptions, in which the policy wins: a quorum queue's overflow, and streams.
    """

    __slots__ = (
        "at_least_once", "consumer_timeout", "dead_letter_exchange", "dead_letter_key",
        "delivery_limit", "expire_on_time", "expires", "limited", "max_age", "max_bytes",
        "max_length", "message_ttl", "overflow", "segment_bytes", "warnings",
    )  # fmt: skip

    def __init__(
        self, queue_type: str, arguments: Table, policy: Table, consumer_timeout: int
    ) -> None:
        if policy.fields and queue_type != "classic":
            overruled = ["overflow"] if queue_type == "quorum" else list(policy.fields)
            arguments = Table.decode(arguments.encode())
            for name in overruled:
                if name in policy:
                    arguments.discard(f"x-{name}")
        self.message_ttl = _limit("message-ttl", arguments, policy, NEVER)
        on_time = arguments.get("x-expire-on-time")
        self.expire_on_time = (policy.get("expire-on-time") if on_time is None else on_time) is True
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
        self.max_age = parse_age(_choice("max-age", arguments, policy)) or NEVER
        self.at_least_once = _choice("dead-letter-strategy", arguments, policy) == "at-least-once"
        self.warnings = self._resolve_conflicts(queue_type) + [
            f"{key} is ignored, {IDLE[key]}" for key in arguments.fields if key in IDLE
        ]

    def _resolve_conflicts(self, queue_type: str) -> list[str]:
        """As RabbitMQ does. Returns what is then not as it was asked for."""
        found: list[str] = []
        if queue_type == "quorum" and self.overflow == "reject-publish-dlx":
            self.overflow = "drop-head"
            found.append("a quorum queue has no reject-publish-dlx, and uses drop-head")
        if self.dead_letter_exchange is None:
            if self.at_least_once or self.dead_letter_key is not None:
                found.append("nothing is dead-lettered without a dead-letter-exchange")
            self.at_least_once = False
        elif self.at_least_once and self.overflow != "reject-publish":
            self.at_least_once = False
            found.append("dead letters go at most once, since overflow is not reject-publish")
        return found


def _limit(name: str, arguments: Table, policy: Table, default: int) -> int:
    given = [arguments.integer(f"x-{name}"), policy.integer(name)]
    limits = [NEVER if limit < 0 else min(limit, NEVER) for limit in given if limit is not None]
    return min(limits) if limits else default


def _choice(name: str, arguments: Table, policy: Table) -> str | None:
    argument = arguments.text(f"x-{name}")
    return policy.text(name) if argument is None else argument
