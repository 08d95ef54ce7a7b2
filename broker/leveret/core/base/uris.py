"""The one way to show a URI, since it may hold a password before its host or in its query."""

import re

_URI = re.compile(r"(amqps?://)(?:[^/?]*@)?([^?]*)", re.IGNORECASE)


def without_secrets(value: object) -> object:
    """A copy of some JSON, with each AMQP URI in it cut down to its host and vhost."""
    if isinstance(value, dict):
        return {key: without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_secrets(each) for each in value]
    if isinstance(value, str) and (match := _URI.match(value)):
        return match[1] + match[2]
    return value
