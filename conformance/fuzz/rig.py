"""A broker in memory, with no sockets, that is made anew for each input."""

import asyncio

from leveret.config.model import Config
from leveret.core.auth.users import Permission, User, hash_password
from leveret.core.base.clock import Clock
from leveret.core.base.tuning import Tuning
from leveret.core.log.bundles import messages_in
from leveret.core.node import Node
from leveret.login.logins import Logins
from leveret.net.outbox import Flusher
from leveret.protocols.site import Site
from leveret.store.memory import MemoryBackend
from leveret.store.storage import Storage
from leveret.store.store import Store

LOOP = asyncio.new_event_loop()


class Wire(asyncio.Transport):
    """Takes whatever the broker writes."""

    def __init__(self):
        super().__init__({"peername": ("127.0.0.1", 1), "sockname": ("127.0.0.1", 2)})

    def _ignore(self, *arguments):
        return False

    write = writelines = close = abort = is_closing = set_write_buffer_limits = _ignore
    pause_reading = resume_reading = can_write_eof = _ignore


def _node(storage):
    node = Node(Clock(lambda: 0.0, 10**12), Tuning(), storage.journal)
    node.put_user(User("guest", hash_password("guest", "sha256")))
    node.ensure_vhost("/").access.grant(Permission("guest", ".*", ".*", ".*"))
    return node


def with_node(action):
    async def run():
        storage = Storage(Store(MemoryBackend()), lambda: None)
        try:
            await action(_node(storage))
        finally:
            await storage.close()

    LOOP.run_until_complete(run())


def converse(accept, *pieces):
    async def talk(node):
        connection = accept(Site(Config(), node, Flusher(LOOP, []), Logins(node, Config())))
        connection.connection_made(Wire())
        for piece in pieces:
            connection.data_received(piece)
            await asyncio.sleep(0)
        node.clock.jump_to(node.clock.now() + 10**7)
        node.clock.run_due()
        connection.connection_lost(None)
        for queue in node.queues():
            for segment in queue.entries.segments if queue.type == "stream" else ():
                for entry in segment.resident:
                    offsets = [each.seq for each in messages_in(entry)]
                    assert all(entry.seq <= offset < segment.end for offset in offsets)

    with_node(talk)
