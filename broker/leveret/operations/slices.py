"""Lets other clients have their turn during a long listing or import."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

SLICE = 100
LIGHT_SLICE = 2000  # For a step that takes about a microsecond.

T = TypeVar("T")


async def sliced(items: Iterable[T], size: int = SLICE) -> AsyncIterator[T]:
    """`items` must not be a view of something that may change meanwhile."""
    for count, item in enumerate(items, 1):
        yield item
        if count % size == 0:
            await asyncio.sleep(0)


def _runs(items: list[T]) -> AsyncIterator[list[T]]:
    return sliced((items[at : at + LIGHT_SLICE] for at in range(0, len(items), LIGHT_SLICE)), 1)


async def filtered(items: list[T], fits: Callable[[T], bool]) -> list[T]:
    return [item async for run in _runs(items) for item in filter(fits, run)]


async def first_in_order(
    items: list[T], count: int, order: Callable[[T], Any], reverse: bool
) -> list[T]:
    first_of = heapq.nlargest if reverse else heapq.nsmallest
    runs = [first_of(count, run, order) async for run in _runs(items)]
    merged = heapq.merge(*runs, key=order, reverse=reverse)
    return [item async for item in sliced(islice(merged, count), LIGHT_SLICE)]
