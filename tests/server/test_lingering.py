"""What has been closed or deleted must not stay in memory."""

import contextlib
import gc
import logging
import random
import weakref
from types import FunctionType, ModuleType

from conformance.bulk import Amqp
from conformance.soak.guests import GUESTS, Crowd, Operator, hoarder, set_up
from leveret.core.keys.groups import Group
from leveret.core.log.journal import Journal
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.net.connection import Connection
from tests.helpers import eventually

IS_OVER = {
    Connection: lambda each: each.closing,
    Holder: lambda each: each.closing,
    Consumer: lambda each: each not in each.queue.consumers and not each.unacked,
    Queue: lambda each: each.deleted,
    Exchange: lambda each: each.deleted,
    Vhost: lambda each: each.is_deleted,
    Journal: lambda each: each.is_spent,
    Group: lambda each: True,  # The guests destroy theirs at once.
}
# A client that stays keeps its latest exchange and exclusive queue, until it uses another.
ALLOWED = ["ClassicQueue", "ClassicQueue", "Exchange"]


def reachable(root):
    """Without going through what the whole process shares."""
    found, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in found and not isinstance(each, type | ModuleType | logging.Logger):
            found[id(each)] = each
            is_function = isinstance(each, FunctionType)
            waiting += (each.__closure__ or ()) if is_function else gc.get_referents(each)
    return found.values()


def lingering(broker):
    kinds = tuple(IS_OVER)
    return sorted(
        type(each).__name__
        for each in reachable(broker._server)
        if isinstance(each, kinds)
        and any(isinstance(each, kind) and is_over(each) for kind, is_over in IS_OVER.items())
    )


def test_nothing_outlives_its_client_in_any_protocol(leveret):
    set_up(leveret)
    with contextlib.ExitStack() as staying:
        staying.enter_context(hoarder(leveret))
        for kind, turns in [(Operator, 1), *((each, 6) for each in GUESTS)]:
            crowd = Crowd(kind, leveret, random.Random(1))
            staying.callback(crowd.close)
            for _ in range(turns):
                crowd.turn()
            crowd.thin_out()
        leveret.advance(2)  # For MQTT's sessions, and for Redis's keys.
        with contextlib.suppress(AssertionError):
            eventually(lambda: lingering(leveret) == ALLOWED, 10)  # A shovel takes time to stop.
        assert lingering(leveret) == ALLOWED


def test_a_memory_alarm_frees_what_only_the_collector_can(leveret):
    class Cycle:
        def __init__(self):
            self.itself = self

    gc.disable()
    try:
        garbage = weakref.ref(Cycle())
        Amqp(leveret.port).close()
        leveret._server.resources.memory_limit = 0
        eventually(lambda: garbage() is None, 10)
    finally:
        gc.enable()
