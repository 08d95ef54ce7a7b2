"""Waits for a pump, and winds it down if the wait is cancelled."""

import asyncio
from contextlib import suppress

from leveret.links.pump import Pump

# A pump that is cancelled waits this long for confirms, since what is not acked is sent twice.
LAST_CONFIRMS_SECONDS = 1


async def run_to_end(pump: Pump) -> None:
    """After its `start`. Raises LinkError if it fails. Close the source's line afterwards."""
    try:
        await pump.over.wait()
    except asyncio.CancelledError:
        pump.finish()
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if pump.hindrance() else LAST_CONFIRMS_SECONDS):
                await pump.over.wait()
        raise
    finally:
        pump.stop()
    if pump.failure is not None:
        raise pump.failure
