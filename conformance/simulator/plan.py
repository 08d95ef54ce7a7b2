"""The queues of a simulation, and what their settings mean, worked out without the broker.

Queues come in families, named by their first letter. A message is copied at most once into each
family, and is dead-lettered and moved only within it. So a copy is always in one place.
"""

import math
from typing import NamedTuple

WORK_QUEUES = ("a0", "a1", "a2", "b0", "b1")
STREAM = "s0"
FANOUT = "everyone"
FANNED = ("a0", "b0", STREAM)
DELAYS = "a-later"  # An exchange, which leads to a1.
DEFAULT_DELIVERY_LIMIT = 20


class Violation(AssertionError):
    pass


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


def body_of(number, size):
    return (b"<%d>" % number).ljust(size, b".")


def number_of(body):
    return int(body[1 : body.index(b">")])


def relatives(name):
    return [each for each in WORK_QUEUES if each[0] == name[0]]


def random_declaration(luck, name):
    """Whether it is durable, and its arguments."""

    def sometimes(share, **choices):
        if luck.random() < share:
            for key, values in choices.items():
                arguments[f"x-{key.replace('_', '-')}"] = luck.choice(values)

    arguments = {"x-queue-type": luck.choice(["classic", "quorum"])}
    if name == STREAM:
        arguments["x-queue-type"] = "stream"
        sometimes(0.5, max_length_bytes=[50_000], stream_max_segment_size_bytes=[10_000])
        return True, arguments
    overflows = ["drop-head", "reject-publish", "reject-publish", "reject-publish-dlx"]
    sometimes(0.7, dead_letter_exchange=[""], dead_letter_routing_key=relatives(name))
    sometimes(0.3, expire_on_time=[True])
    sometimes(0.3, message_ttl=[0, 50, 2000, 30_000])
    sometimes(0.4, max_length=[3, 10, 20, 100], overflow=overflows)
    sometimes(0.1, max_length_bytes=[30_000])
    sometimes(0.25, single_active_consumer=[True])
    sometimes(0.1, consumer_timeout=[20_000])
    if arguments["x-queue-type"] == "classic":
        sometimes(0.3, max_priority=[2, 9])
        return luck.random() < 0.85, arguments
    sometimes(0.4, dead_letter_strategy=["at-least-once"], overflow=["reject-publish"])
    sometimes(0.3, delivery_limit=[0, 2])
    return True, arguments


def random_policy(luck, name):
    return luck.choice(
        [
            {"max-length": luck.choice([2, 15])},
            {"max-length": 10, "overflow": "reject-publish"},
            {"overflow": "drop-head"},
            {"expire-on-time": True},
            {"message-ttl": luck.choice([10, 5000])},
            {"dead-letter-exchange": "", "dead-letter-routing-key": luck.choice(relatives(name))},
        ]
    )


class Rules(NamedTuple):
    is_quorum: bool
    ttl: float
    max_length: float
    max_bytes: float
    overflow: str
    target: str | None
    at_least_once: bool
    delivery_limit: float
    max_priority: int
    expires_on_time: bool

    def lane_of(self, priority):
        return int(priority > 4) if self.is_quorum else min(priority, self.max_priority)


def rules_of(arguments, policy):
    def lowest(key):
        return min(arguments.get(f"x-{key}", math.inf), policy.get(key, math.inf))

    is_quorum = arguments["x-queue-type"] == "quorum"
    overflow = arguments.get("x-overflow") or policy.get("overflow", "drop-head")
    if is_quorum:
        overflow = policy.get("overflow", overflow).replace("reject-publish-dlx", "drop-head")
    target = arguments.get("x-dead-letter-routing-key") or policy.get("dead-letter-routing-key")
    return Rules(
        is_quorum,
        lowest("message-ttl"),
        lowest("max-length"),
        lowest("max-length-bytes"),
        overflow,
        target,
        "x-dead-letter-strategy" in arguments and overflow == "reject-publish",
        arguments.get("x-delivery-limit", DEFAULT_DELIVERY_LIMIT) if is_quorum else math.inf,
        arguments.get("x-max-priority", 0),
        "x-expire-on-time" in arguments or "expire-on-time" in policy,
    )
