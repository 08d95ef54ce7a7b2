"""The threads that make the load, and their pace."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from conformance.soak.guests import Crowd, hoarder

CORES = 0.8  # For the clients and the brokers together.
MOST_SAVED_SECONDS = 0.1
# Those who stay are replaced this often, since the hoarder would pass its consumer timeout.
STAY_SECONDS = 600


class Workers:
    """Each repeats a step, while the processor's time that has been used allows it."""

    def __init__(self, steps, sites):
        self._sites, self._may_go, self._is_over = sites, threading.Event(), False
        self._allowance, self._time, self._used = 0, time.monotonic(), self.processor_seconds()
        self._pool = ThreadPoolExecutor(len(steps))
        self._futures = [self._pool.submit(self._repeat, step) for step in steps]

    def _repeat(self, step):
        while self._may_go.wait() and not self._is_over:
            step()

    def processor_seconds(self):
        return time.process_time() + sum(site.processor_seconds() for site in self._sites)

    def pace(self):
        """Call it often. Returns whether they are at work, and raises what one has raised."""
        now, used = time.monotonic(), self.processor_seconds()
        earned = (now - self._time) * CORES - (used - self._used)
        self._allowance = min(self._allowance + earned, MOST_SAVED_SECONDS)
        self._time, self._used = now, used
        (self._may_go.set if self._allowance > 0 else self._may_go.clear)()
        for future in self._futures:
            if future.done():
                future.result()
        return self._allowance > 0

    def close(self):
        self._is_over = True
        self._may_go.set()
        self._pool.shutdown()
        for future in self._futures:
            future.result()


class Doorman:
    """Keeps a crowd of each kind of guest at a site."""

    def __init__(self, site, kinds, luck):
        self._site, self._kinds, self._luck = site, kinds, luck
        self._host, self._until, self._crowds = None, 0, {}
        self._staying = contextlib.ExitStack()

    def step(self):
        if not self._site.is_up:
            time.sleep(0.05)
            return
        with self._site.despite_kills() as broker:
            if broker is not self._host or time.monotonic() > self._until:
                self._let_in(broker)
            self._crowds[self._luck.choice(self._kinds)].turn()

    def _let_in(self, broker):
        self.close()
        self._staying.enter_context(hoarder(broker))
        for kind in dict.fromkeys(self._kinds):
            self._crowds[kind] = Crowd(kind, broker, self._luck)
            self._staying.callback(self._crowds[kind].close)
        self._host, self._until = broker, time.monotonic() + STAY_SECONDS

    def close(self):
        self._staying.close()
