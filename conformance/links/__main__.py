"""Kills Leveret and RabbitMQ in turn while links join them, and looks for what was confirmed."""

import argparse
import asyncio
import contextlib
import json
import logging
import random
import sys
import tempfile
import time

from conformance.links.cases import CASES, LEVERET, PLUGINS, RABBITMQ, put
from conformance.links.traffic import Traffic
from conformance.process import BrokerProcess, api, free_port
from conformance.rabbitmq import RabbitMq

PATIENCE_SECONDS = 120


class Leveret:
    """It keeps its port, and its data, over a kill."""

    def __init__(self, folder):
        self._flags, self._port = ("--data-dir", folder), free_port()
        self.start()

    def start(self):
        self._broker = BrokerProcess(*self._flags, port=self._port)
        self.url, self.http_url = self._broker.url, self._broker.http_url

    def kill(self):
        self._broker.kill()
        if "Traceback" in self._broker.log:
            raise SystemExit(f"Leveret has logged an error:\n{self._broker.log[-3000:]}")


def _ends(case, brokers):
    return brokers[case.source], brokers[LEVERET if case.source == RABBITMQ else RABBITMQ]


def _set_up(case, brokers):
    for broker in brokers.values():
        put(broker, f"queues/%2F/{case.name}", durable=True, arguments={"x-queue-type": "quorum"})
    case.set_up(case.name, *_ends(case, brokers))


async def _await_links(traffics, brokers):
    """A link has come back once a queue that is named after its case has a consumer."""

    def is_served(case):
        source, _ = _ends(case, brokers)
        with contextlib.suppress(OSError):
            consumers = json.loads(api(source, "consumers"))
            return any(case.name in each["queue"]["name"] for each in consumers)

    deadline = time.monotonic() + PATIENCE_SECONDS
    for case in [each.case for each in traffics]:
        while not await asyncio.to_thread(is_served, case):
            if time.monotonic() > deadline:
                raise SystemExit(f"{case.name} has not come back")
            await asyncio.sleep(0.1)


async def _run(brokers, traffics, kills, luck):
    for count, victim in enumerate(luck.sample([LEVERET, RABBITMQ] * kills, 2 * kills), 1):
        await _await_links(traffics, brokers)
        urls = [brokers[each.case.source].url for each in traffics]
        work = list(map(asyncio.create_task, map(Traffic.publish, traffics, urls)))
        await asyncio.sleep(luck.uniform(0.3, 2))
        await asyncio.to_thread(brokers[victim].kill)
        await asyncio.sleep(luck.uniform(0, 1))
        while not all(task.done() for task in work):
            for task in work:
                task.cancel()
            await asyncio.wait(work, timeout=1)
        await asyncio.gather(*work, return_exceptions=True)
        await asyncio.to_thread(brokers[victim].start)
        confirmed = sum(len(each.confirmed) for each in traffics)
        print(f"kill {count}, of {victim}: {confirmed:,} confirmed", flush=True)
    await _await_links(traffics, brokers)
    for each in traffics:
        await each.collect(_ends(each.case, brokers)[1].url, PATIENCE_SECONDS)


def main():
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="of each broker")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--case", action="append", choices=names, help="all if left out")
    options = parser.parse_args()
    logging.disable()  # The client complains of each kill.
    print(f"Seed {options.seed}")
    traffics = [Traffic(case) for case in CASES if case.name in (options.case or names)]
    with tempfile.TemporaryDirectory() as folder, RabbitMq(*PLUGINS) as rabbitmq:
        brokers = {LEVERET: Leveret(folder), RABBITMQ: rabbitmq}
        try:
            for each in traffics:
                _set_up(each.case, brokers)
            asyncio.run(_run(brokers, traffics, options.kills, random.Random(options.seed)))
        finally:
            brokers[LEVERET].kill()
    for each in traffics:
        print(
            f"{each.case.name}: {len(each.confirmed):,} confirmed, {len(each.lost())} lost, "
            f"{each.damaged} damaged, {each.repeats:,} repeated"
        )
    return int(any(each.lost() or each.damaged or not each.confirmed for each in traffics))


if __name__ == "__main__":
    sys.exit(main())
