"""Has the release of format 1 write data under load, and kills its upgrade at random moments.

That release comes from the git history. It is stopped cleanly or killed, on a folder and on
PostgreSQL. Afterwards all that it promised must be there, and it must refuse the new format.
"""

import argparse
import asyncio
import contextlib
import itertools
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter

import redis

from conformance.cluster.postgres import Postgres
from conformance.crash.keys import Keys
from conformance.crash.ledger import load_until, require
from conformance.crash.queues import Queues
from conformance.process import BrokerProcess
from conformance.upgrade import contents

RELEASE = "556a867"
KILLS = 6


def kill_while_starting(flags, seconds):
    """Returns how far it had got."""
    command = [sys.executable, "-m", "leveret", "serve", "--port=0", "--http-port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first = next(line for line in process.stdout if "upgrading" in line or "complete" in line)
        time.sleep(seconds)
        process.kill()
        is_early = "upgrading" in first and "startup complete" not in process.stdout.read()
    return "kills during an upgrade" if is_early else "kills just after one"


def await_vhost(broker):
    """On PostgreSQL, the lease of a node that was killed must first run out."""
    for _ in range(300):
        with contextlib.suppress(redis.RedisError), redis.from_url(broker.redis_url) as client:
            return client.dbsize()
        time.sleep(0.1)
    raise TimeoutError("the vhost is not served")


async def upgrade_once(luck, totals, old, store, ending):
    queues, keys, flags = Queues(luck, totals), Keys(luck, totals), [*store, "--redis-port=0"]
    with BrokerProcess(*flags, env=old) as broker:
        contents.write(broker, luck)
        before = contents.read(broker)
        await queues.audit(broker.url)
        await keys.audit(broker.redis_url)
        work = queues.work(broker.url) + keys.work(broker.redis_url)
        await load_until(getattr(broker, ending), work, luck.uniform(0.5, 1.5))
    for kills in range(KILLS):
        totals[kill_while_starting(flags, luck.uniform(0, 0.25 * (kills + 1)))] += 1
    with BrokerProcess(*flags) as broker:
        await_vhost(broker)
        await queues.audit(broker.url)
        await keys.audit(broker.redis_url)
        after = contents.read(broker)
        changed = [name for name in before if not contents.is_kept(before[name], after[name])]
        require(changed, "changed by the upgrade")
        contents.check_delays(broker)
    require([line for line in broker.lines if "[ERROR]" in line], "errors were logged")
    try:
        BrokerProcess(*flags, env=old).stop()
    except RuntimeError as refusal:
        require([refusal] * ("format version 2" not in str(refusal)), "an unclear refusal")
    else:
        require([RELEASE], "opened the new format")


async def run(seed, rounds):
    luck, totals = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as source, contextlib.closing(Postgres()) as database:
        archive = subprocess.check_output(["git", "archive", f"{RELEASE}:broker"])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        for _, is_folder, ending in itertools.product(range(rounds), (1, 0), ("stop", "kill")):
            with tempfile.TemporaryDirectory() as folder:
                url = database.url(database.new_database())
                store = ["--data-dir", folder] if is_folder else ["--store", url]
                await upgrade_once(luck, totals, {"PYTHONPATH": source}, store, ending)
            totals["upgrades"] += 1
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of four upgrades each")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()  # The clients complain of every kill.
    totals = asyncio.run(run(options.seed, options.rounds))
    print(", ".join(f"{count} {what}" for what, count in totals.items()) + ": no violation")


if __name__ == "__main__":
    sys.exit(main())
