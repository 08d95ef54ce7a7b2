"""What a client must wait for because the messages that it holds have been hollowed out."""

from collections.abc import Callable
from functools import partial

from leveret.core.base.message import Entry
from leveret.core.log.budget import LARGEST_PAGE_BYTES
from leveret.core.log.shelf import ENTRIES_PER_FETCH
from leveret.core.queues.unacked import Delivery, Holder
from leveret.core.queues.work import WorkQueue


def await_dead_letters(holder: Holder, done: Callable[[], None]) -> None:
    """Or its next request could delete their queue, and them with it."""
    queues = holder.condemned_in
    while queues and not queues[-1].has_condemned():
        queues.pop()
    if queues:
        queues[-1].when_available(partial(await_dead_letters, holder, done))
    else:
        done()


def make_whole(holder: Holder, done: Callable[[], None]) -> None:
    """For transactions, since a commit cannot wait for a message that it dead-letters."""
    holder.leave_budget()
    hollow = [each for each in reversed(holder.unacked.values()) if each.entry.is_hollow]
    # A stream dead-letters nothing, and its retention may have removed what a client still holds.
    _fill(holder, [each for each in hollow if isinstance(each.queue, WorkQueue)], done)


def _fill(holder: Holder, hollow: list[Delivery], done: Callable[[], None]) -> None:
    def is_wanted(each: Delivery) -> bool:
        return each.entry.is_hollow and each.tag in holder.unacked and not each.queue.deleted

    def on_filled(entry: Entry) -> None:
        if tags[entry] not in holder.unacked:
            entry.hollow_out()  # It has gone back to its lane, which reads it itself.

    while hollow:
        shelf = hollow[-1].queue.shelf_for(hollow[-1].entry)
        if is_wanted(hollow[-1]) and not shelf.log.damage:
            tags = {
                each.entry: each.tag
                for each in reversed(hollow[-ENTRIES_PER_FETCH:])
                if is_wanted(each) and each.queue.shelf_for(each.entry) is shelf
            }
            shelf.fetch(
                [*tags], LARGEST_PAGE_BYTES, on_filled, partial(_fill, holder, hollow, done)
            )
            return
        hollow.pop()
    done()
