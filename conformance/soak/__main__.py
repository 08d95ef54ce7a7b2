"""Keeps two linked brokers busy in every protocol, with clients that come and go.

One of them is killed again and again. The other never is, so that its memory can be judged. In the
end every confirmed message must have been consumed, and neither broker may have grown.
"""

import argparse
import itertools
import logging
import random
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from conformance.crash.ledger import require
from conformance.soak import guests
from conformance.soak.routes import Route, routes_between, routes_within
from conformance.soak.sites import DESCRIPTORS, DISK, MEMORY, Site
from conformance.soak.workers import Doorman, Workers

TICK_SECONDS = 0.02
LIFE_SECONDS = 5, 40
SHIFTS = 3  # Of senders, and of takers. They mostly wait for commits.
SAMPLES, SAMPLES_PER_LINE = 200, 10
DRAIN_SECONDS = 60  # Without progress. A link that has failed often waits half of that.
ALLOWED_GROWTH = {MEMORY: 10, DISK: 15, DESCRIPTORS: 10}
EVERYWHERE = (*guests.GUESTS, *guests.WEB_GUESTS)


def _in_turn(action, routes, luck):
    turns = itertools.cycle(routes)
    return lambda: action(next(turns), luck)


def _steps(routes, doormen, new_luck):
    """Each route has one sender and one taker."""
    return [doorman.step for doorman in doormen] + [
        _in_turn(action, routes[first::SHIFTS], new_luck())
        for action in (Route.send_some, Route.take_some)
        for first in range(SHIFTS)
    ]


def _watch(workers, steady, killed, seconds, luck):
    """Paces the load and kills. Returns the series of each figure that must stay flat."""
    started, used, kills = time.monotonic(), workers.processor_seconds(), 0
    next_kill, series = started + luck.uniform(*LIFE_SECONDS), {}
    for sample in range(1, SAMPLES + 1):
        while time.monotonic() < started + seconds * sample / SAMPLES:
            is_busy = workers.pace()
            time.sleep(TICK_SECONDS)
            if is_busy and time.monotonic() > next_kill:
                killed.kill_and_start()
                kills, next_kill = kills + 1, time.monotonic() + luck.uniform(*LIFE_SECONDS)
        for site in (steady, killed):
            for figure, value in site.usage().items():
                series.setdefault((site, figure), []).append(value)
        if sample % SAMPLES_PER_LINE == 0:
            shown = (
                f"{figure} {series[steady, figure][-1]:.0f}/{series[killed, figure][-1]:.0f}"
                for figure in ALLOWED_GROWTH
            )
            print(
                f"{time.monotonic() - started:5.0f} s {kills:4} kills",
                *shown,
                sep="   ",
                flush=True,
            )
    cores = (workers.processor_seconds() - used) / (time.monotonic() - started)
    print(f"Each pair is of the steady and the killed broker. All of it took {cores:.2f} cores.")
    del series[killed, MEMORY]
    return series


def _balance(routes, killed, luck):
    """Only a kill excuses a repeat."""
    least, deadline = float("inf"), 0
    while owing := [route for route in routes if route.owed()]:
        if (owed := sum(len(route.owed()) for route in owing)) < least:
            least, deadline = owed, time.monotonic() + DRAIN_SECONDS
        for route in owing:
            if time.monotonic() > deadline:
                require(route.owed(), f"{route.name}: confirmed, then lost")
            route.take_some(luck)
        time.sleep(0.1)
    for route in routes:
        ledger = route.ledger
        print(
            f"{route.name:32} {len(ledger.confirmed):7} confirmed and consumed"
            f" {len(ledger.released - ledger.confirmed):5} more without a confirm"
            f" {len(route.repeated):5} repeated"
        )
        require([route.name] * (not ledger.confirmed), "the run was too short for")
        if killed not in (route.source, route.destination):
            require(route.repeated, f"{route.name}: acked, and delivered again")


def _grown(series):
    """It compares peaks, since garbage and the database's log rise and fall."""
    grown = []
    for (site, figure), values in series.items():
        growth = max(values[-SAMPLES // 4 :]) - max(values[: SAMPLES // 2])
        line = f"{site.name} broker, {figure}: {growth:+.1f}"
        print(line, "from the first half to the last quarter")
        grown += [line] * (growth > ALLOWED_GROWTH[figure])
    return grown


def run(seconds, luck):
    def new_luck():
        return random.Random(luck.random())

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        steady, killed = sites = [
            stack.enter_context(closing(Site(name, folder))) for name in ("steady", "killed")
        ]
        routes = routes_between(steady, killed) + routes_between(killed, steady)
        for site in sites:
            routes += routes_within(site)
            guests.set_up(site.broker)
        doormen = [
            # An operator's turn is long, and nobody would clear up after one that a kill cut short.
            Doorman(steady, [*EVERYWHERE * 4, guests.Operator], new_luck()),
            Doorman(killed, EVERYWHERE, new_luck()),
        ]
        for doorman in doormen:
            stack.callback(doorman.close)
        with closing(Workers(_steps(routes, doormen, new_luck), sites)) as workers:
            series = _watch(workers, steady, killed, seconds, luck)
        grown = _grown(series)
        _balance(routes, killed, luck)
    for site in sites:
        site.check_log()
    require(grown, "not flat")
    print("The ledger balances, and all is flat.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()  # The clients complain of every kill.
    run(options.minutes * 60, random.Random(options.seed))


if __name__ == "__main__":
    main()
