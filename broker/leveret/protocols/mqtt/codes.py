"""Packet types and reason codes, and the one place that gives an error its code."""

from typing import Final

from leveret.core.base.errors import (
    AccessRefused,
    BrokerError,
    ConnectionForced,
    NotAllowed,
    QueueLimitReached,
    TooManyConnections,
)

V31: Final = 3
V311: Final = 4
V5: Final = 5

# The first byte of each, without a PUBLISH's flags.
CONNECT: Final = 0x10
CONNACK: Final = 0x20
PUBLISH: Final = 0x30
PUBACK: Final = 0x40
PUBREC: Final = 0x50
PUBREL: Final = 0x62
PUBCOMP: Final = 0x70
SUBSCRIBE: Final = 0x82
SUBACK: Final = 0x90
UNSUBSCRIBE: Final = 0xA2
UNSUBACK: Final = 0xB0
PINGREQ: Final = 0xC0
PINGRESP: Final = 0xD0
DISCONNECT: Final = 0xE0

RETAIN: Final = 1
DUP: Final = 8

SUCCESS: Final = 0x00
NO_SUBSCRIBERS: Final = 0x10
NO_SUBSCRIPTION: Final = 0x11
FAILURE: Final = 0x80
MALFORMED: Final = 0x81
PROTOCOL_ERROR: Final = 0x82
REFUSED: Final = 0x83
BAD_VERSION: Final = 0x84
BAD_CLIENT_ID: Final = 0x85
BAD_LOGIN: Final = 0x86
NOT_AUTHORIZED: Final = 0x87
SHUTTING_DOWN: Final = 0x8B
BAD_AUTHENTICATION_METHOD: Final = 0x8C
KEEP_ALIVE_TIMEOUT: Final = 0x8D
TAKEN_OVER: Final = 0x8E
BAD_FILTER: Final = 0x8F
BAD_TOPIC: Final = 0x90
UNKNOWN_PACKET_ID: Final = 0x92
RECEIVE_MAXIMUM_EXCEEDED: Final = 0x93
BAD_ALIAS: Final = 0x94
TOO_LARGE: Final = 0x95
QUOTA_EXCEEDED: Final = 0x97
ADMINISTRATIVE_ACTION: Final = 0x98
MAXIMUM_CONNECT_TIME: Final = 0xA0

# What a CONNACK says before version 5. For any other reason, the server is unavailable.
_RETURN_CODES: Final = {
    BAD_VERSION: 1, BAD_CLIENT_ID: 2, BAD_LOGIN: 4, NOT_AUTHORIZED: 5, QUOTA_EXCEEDED: 5,
}  # fmt: skip
_UNAVAILABLE: Final = 3


class Violation(BrokerError):
    """What only MQTT has a code for."""

    def __init__(self, reason: int, text: str) -> None:
        super().__init__(text)
        self.reason = reason


def reason_for(error: BrokerError) -> int:
    if isinstance(error, Violation):
        return error.reason
    if isinstance(error, TooManyConnections | QueueLimitReached):
        return QUOTA_EXCEEDED
    if isinstance(error, AccessRefused | NotAllowed):
        return NOT_AUTHORIZED
    if isinstance(error, ConnectionForced):
        return SHUTTING_DOWN if "shutdown" in str(error) else ADMINISTRATIVE_ACTION
    return REFUSED


def return_code(reason: int) -> int:
    return _RETURN_CODES.get(reason, _UNAVAILABLE)
