"""Filters, sorts, pages and trims a list, as the query asks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from aiohttp import web

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import matches
from leveret.management.call import Call
from leveret.management.replies import Refusal, raw_reply
from leveret.operations.entities import Json
from leveret.operations.slices import filtered, first_in_order, sliced

PAGE_SIZE = 100
MAX_PAGE_SIZE = 500

T = TypeVar("T")


async def list_rows(call: Call, rows: Iterable[Json]) -> web.Response:
    return await list_objects(call, list(rows), lambda row: row, {})


async def list_objects(
    call: Call, objects: list[T], show: Callable[[T], Json], cheap: Mapping[str, Callable[[T], Any]]
) -> web.Response:
    """`cheap` gives the fields that can be had without showing the whole object."""

    def field(item: T, name: str) -> object:
        return cheap[name](item) if name in cheap else _dig(show(item), name)

    query, total = call.query, len(objects)
    if wanted := query.text("name", ""):
        fits = _name_filter(wanted, query.flag("use_regex"))
        objects = [item async for item in sliced(objects) if fits(str(field(item, "name")))]
    if "sort" in query:
        names = query.words("sort", [])
        keys = [[_rank(field(item, name)) for name in names] async for item in sliced(objects)]
        objects = [objects[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]
    if query.flag("sort_reverse"):
        objects = objects[::-1]
    span, page = _page(call, len(objects))
    return await _reply(call, objects[span.start : span.stop], show, page, total)


async def list_many(
    call: Call,
    objects: list[T],
    show: Callable[[T], Json],
    name_of: Callable[[T], str],
    orders: Mapping[str, Callable[[T], Any]],
    fits: Callable[[T], bool] | None,
) -> web.Response:
    """For millions of objects, in no order: it sorts only as many as the page needs.

    `orders` has the cheap ways to sort, and under "" the usual one, which also settles ties.
    """
    query, total = call.query, len(objects)
    if fits is not None:
        objects = await filtered(objects, fits)
    if wanted := query.text("name", ""):
        is_named = _name_filter(wanted, query.flag("use_regex"))
        objects = await filtered(objects, lambda item: is_named(name_of(item)))
    names = query.words("sort", [])

    def by_fields(item: T) -> object:
        row = show(item)
        return [_rank(_dig(row, name)) for name in names], orders[""](item)

    span, page = _page(call, len(objects))
    order = orders.get(",".join(names), by_fields)
    first = await first_in_order(objects, span.stop, order, query.flag("sort_reverse"))
    return await _reply(call, first[span.start :], show, page, total)


async def _reply(
    call: Call, objects: list[T], show: Callable[[T], Json], page: Json, total: int
) -> web.Response:
    rows = [call.to_json(with_columns(call, show(item))) async for item in sliced(objects)]
    items = f"[{','.join(rows)}]"
    if not page:
        return raw_reply(items)
    return raw_reply(f'{call.to_json(page | {"total_count": total})[:-1]},"items":{items}}}')


def with_columns(call: Call, row: Json) -> Json:
    if call.hides_rates:
        row.pop("message_stats", None)
    if "columns" not in call.query:
        return row
    kept: Json = {}
    for column in call.query.words("columns", []):
        *parents, last = column.split(".")
        holder = _dig(row, ".".join(parents)) if parents else row
        if isinstance(holder, dict) and last in holder:
            target = kept
            for parent in parents:
                target = target.setdefault(parent, {})
            target[last] = holder[last]
    return kept


def _name_filter(wanted: str, use_regex: bool) -> Callable[[str], bool]:
    if use_regex:
        return lambda name: matches(f"(?i){wanted}", name)
    return lambda name: wanted.lower() in name.lower()


def _dig(row: object, dotted: str) -> object:
    for name in dotted.split("."):
        row = row.get(name) if isinstance(row, dict) else None
    return row


def _rank(value: object) -> tuple[int, float, str]:
    """Any two values can be compared: the absent first, then numbers, then the rest."""
    if isinstance(value, int | float):
        return 1, value, ""
    return (0, 0, "") if value is None else (2, 0, str(value))


def _page(call: Call, count: int) -> tuple[range, Json]:
    if "page" not in call.query:
        return range(count), {}
    try:
        number, size = call.query.integer("page"), call.query.integer("page_size", PAGE_SIZE)
    except PreconditionFailed as error:
        raise Refusal(400, "invalid_pagination_parameters", str(error)) from None
    if number < 1 or not 1 <= size <= MAX_PAGE_SIZE:
        reason = f"Invalid pagination parameters: page number {number}, page size {size}"
        raise Refusal(400, "invalid_pagination_parameters", reason)
    page_count = -(-count // size)
    if call.ask.is_page:  # A list may shrink while someone looks at its end.
        number = max(1, min(number, page_count))
    start = (number - 1) * size
    if start > count:
        reason = f"Page out of range, page: {number} page size: {size}, len: {count}"
        raise Refusal(400, "page_out_of_range", reason)
    span = range(start, min(start + size, count))
    return span, {
        "filtered_count": count,
        "item_count": len(span),
        "page": number,
        "page_count": page_count,
        "page_size": size,
    }
