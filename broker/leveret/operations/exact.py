"""Carries through an export the arguments that JSON would change, such as bytes and timestamps.

RabbitMQ ignores the extra field. So does an import, once someone has edited the arguments.
"""

import json
from contextlib import suppress

from leveret.core.base.table import Table
from leveret.operations.entities import Json
from leveret.operations.fields import Fields
from leveret.operations.jsonify import to_json

FIELD = "leveret_arguments"


def _through_json(arguments: Table) -> object:
    return json.loads(to_json(arguments))


def with_exact(row: Json, arguments: Table) -> Json:
    # By their text, since a Decimal may equal the float that it becomes.
    if arguments.fields and repr(_through_json(arguments)) != repr(arguments.to_dict()):
        row[FIELD] = arguments.encode().hex()
    return row


def exact_arguments(row: Fields) -> Table | None:
    with suppress(ValueError, IndexError):
        if FIELD in row:
            exact = Table.decode(bytes.fromhex(row.text(FIELD)))
            return exact if _through_json(exact) == row.mapping("arguments") else None
    return None
