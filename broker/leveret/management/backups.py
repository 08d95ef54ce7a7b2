"""Sends the data file down the control socket. The command writes it, so no path is ever named."""

import asyncio
import logging
from contextlib import suppress

from aiohttp import web

from leveret.management.replies import Refusal, bad_request
from leveret.operations.host import Host
from leveret.store.backup import IN_MEMORY, IN_POSTGRES
from leveret.store.errors import Damaged, Unavailable
from leveret.store.sqlite import SqliteTables

READER_SECONDS = 60
# A backup must not be what raises the disk alarm, so it stops this far short of it.
MARGIN_BYTES = 64 * 1024 * 1024

log = logging.getLogger("leveret")


async def send_backup(host: Host, request: web.Request) -> web.StreamResponse:
    store = host.storage.store
    if not isinstance(tables := store.backend, SqliteTables):
        raise bad_request(IN_POSTGRES if host.config.store_url else IN_MEMORY)
    keep_free = host.resources.disk_limit + MARGIN_BYTES
    try:
        still = await store.run(tables.hold_still, keep_free)
    except (Unavailable, Damaged) as error:
        raise Refusal(503, "unavailable", str(error)) from None
    response = web.StreamResponse(headers={"X-Keep-Free": str(keep_free)})
    response.content_length = still.size
    response.force_close()  # Which is how the command learns of a failure.
    try:
        await response.prepare(request)
        while part := await store.run(still.read):
            async with asyncio.timeout(READER_SECONDS):
                await response.write(part)
        log.info("sent a backup of %d bytes", still.size)
    except (ConnectionError, TimeoutError):
        log.warning("a backup was given up: its command has gone, or reads nothing")
        if request.transport:
            request.transport.abort()
    except (Unavailable, OSError) as error:
        log.warning("a backup failed: %s", error)
    finally:
        with suppress(RuntimeError):  # The store has been closed, which releases it too.
            await store.run(tables.release, still)
            store.tidy_soon()
    return response
