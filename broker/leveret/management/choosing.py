"""The parameters of the routes that choose messages. One that is unknown is refused."""

from leveret.core.base.errors import PreconditionFailed
from leveret.management.call import Call
from leveret.operations.fields import Fields
from leveret.operations.selection import HANDLES

MAX_SHOWN = 10_000
SHOWING = ("offset", "count", "truncate", "encoding")
HEADER_PREFIX = "header."
# In these, an empty value must not pass for none.
_CHOOSERS = ("id", "routing_key", "text", "queue")


def parameters(call: Call, *known: str) -> Fields:
    """From the body of a POST, or else from the query, where `header.NAME` gives a header."""
    # Any route takes `disable_stats`, and these have no figures for it to hide.
    query = {name: value for name, value in call.ask.query.items() if name != "disable_stats"}
    known += (HANDLES,) * call.ask.is_page
    if call.ask.repeated:
        raise PreconditionFailed(f"'{call.ask.repeated[0]:.40}' is given more than once")
    if call.ask.method == "POST":
        if query:
            raise PreconditionFailed(f"'{next(iter(query)):.40}' belongs in the body")
        return call.body.only(*known)
    values: dict[str, object] = {}
    headers: dict[str, str] = {}
    for name, value in query.items():
        if name.startswith(HEADER_PREFIX):
            headers[name.removeprefix(HEADER_PREFIX)] = value
        elif value or name in _CHOOSERS or name not in known:
            values[name] = value
    Fields(values).only(*(f"{HEADER_PREFIX}NAME" if each == "headers" else each for each in known))
    return Fields(values | ({"headers": headers} if headers else {})).only(*known)


def count_of(fields: Fields) -> int | None:
    return fields.integer("count", lowest=0) if "count" in fields else None


def page_of(fields: Fields, usual_count: int = 10) -> tuple[int, int]:
    """An offset and a count."""
    count = fields.integer("count", usual_count, lowest=0)
    if count > MAX_SHOWN:
        raise PreconditionFailed(f"'count' may be at most {MAX_SHOWN}")
    return fields.integer("offset", 0, lowest=0), count
