"""Plays seeded random sequences on Leveret and on RabbitMQ, and compares what a client sees.

Each sequence is made up while Leveret plays it, and then replayed on RabbitMQ as a scenario. A
difference is printed in scenario notation, ready to be shortened and recorded.
"""

import argparse
import random
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from conformance.amqp.notation import Scenario, Step
from conformance.amqp.player import Player, run
from conformance.process import BrokerProcess

QUEUES = ["@q1", "@q2", "@q3"]
EXCHANGES = ["@x1", "@x2"]
KEYS = ["a", "b", "a.b", "a.b.c", '""']
PATTERNS = [*KEYS, "#", "*", "a.*", "a.#", "#.c", "*.b.#"]
STEPS = 40
# RabbitMQ's queues run concurrently, so one sequence can have several right outcomes.
TRIES = 4
CRASHED = 0


class Author:
    """Makes up the next step, mostly one that will succeed.

    Channel N takes messages from queue N only, and dead letters go only to the last queue, from
    one other. Otherwise the order of two queues' work would decide what the client sees. The other
    restrictions keep clear of the differences that docs/compatibility.md lists.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.unacked = {}
        self.consumers = {}
        self.declarations = {}
        self.dying_queue = self.random.choice(QUEUES[:2])
        # A dead letter between two quorum queues is on the list of differences.
        self.never_quorum = self.random.choice([self.dying_queue, QUEUES[2]])
        self.quorum = set()
        self.shared_prefetch = set()
        self.count = 0

    def maybe(self, chance, *choices):
        return self.random.choice(choices) if self.random.random() < chance else ""

    def opening(self):
        steps = [self.declare_queue(queue) for queue in QUEUES]
        steps += [self.declare_exchange(exchange) for exchange in EXCHANGES]
        return steps + [self.bind() for _ in range(3)]

    def next_step(self):
        pick = self.random.choice
        number = self.random.randint(1, 3)
        address, queue = f"{pick('aaab')}{number}", QUEUES[number - 1]
        weights = {
            self.publish: 30, self.get: 10, self.consume: 8, self.settle: 22, self.qos: 5,
            self.cancel: 3, self.close: 3, self.change_topology: 10, self.change_mode: 4,
        }  # fmt: skip
        (action,) = self.random.choices(list(weights), list(weights.values()))
        if action == self.settle and (holders := [a for a, tags in self.unacked.items() if tags]):
            address = pick(holders)
        return f"{address}: {action(address, queue)}"

    def declare_queue(self, queue):
        maybe = self.maybe
        quorum = self.random.random() < 0.35 and queue != self.never_quorum
        arguments = [
            maybe(0.25, "x-max-length=0", "x-max-length=2", "x-max-length=3"),
            maybe(0.1, "x-max-length-bytes=8"),
            maybe(
                0.25,
                *(f"x-overflow={o}" for o in ("drop-head", "reject-publish", "reject-publish-dlx")),
            ),
            maybe(0.1, "x-message-ttl=600000"),
            maybe(0.12, "x-single-active-consumer=true"),
            maybe(0.02, "x-expires=0", "x-max-age=1h", "x-max-length=no", "x-delivery-limit=1"),
        ]
        if queue == self.dying_queue:
            to_last = 'x-dead-letter-exchange="" x-dead-letter-routing-key=@q3'
            arguments.append(maybe(0.7, to_last))
        if quorum:
            self.quorum.add(queue)
            # RabbitMQ refuses channel by channel here, as docs/compatibility.md says.
            arguments = [each for each in arguments if each != "x-overflow=reject-publish"]
            arguments += [
                "x-queue-type=quorum",
                maybe(0.4, "x-delivery-limit=1", "x-delivery-limit=2"),
            ]
            flags = "durable"
        else:
            arguments.append(maybe(0.25, "x-max-priority=3"))
            flags = " ".join([maybe(0.3, "durable"), maybe(0.08, "exclusive", "auto_delete")])
        step = f"queue.declare {queue} {flags} {{{' '.join(arguments)}}}"
        return self.declarations.setdefault(queue, step) if self.random.random() < 0.7 else step

    def declare_exchange(self, exchange):
        kind = self.random.choice(["direct", "fanout", "topic", "topic", "headers"])
        alternate = self.maybe(0.2, "{alternate-exchange=@x2}")
        flag = self.maybe(0.15, "durable", "auto_delete", "internal")
        return f"exchange.declare {exchange} {kind} {flag} {alternate}"

    def bind(self, verb="bind"):
        pick = self.random.choice
        arguments = self.maybe(0.3, "{h=1}", "{x-match=any h=1 g=2}", "{h=1 g=2}")
        if self.random.random() < 0.2:
            ends = f"destination={pick(EXCHANGES)} source={pick(EXCHANGES)}"
            return f"exchange.{verb} {ends} {pick(PATTERNS)} {arguments}"
        # The last queue is unbound, since a dead letter could race a publish to it.
        return f"queue.{verb} {pick(QUEUES[:2])} {pick(EXCHANGES)} {pick(PATTERNS)} {arguments}"

    def publish(self, address, queue):
        maybe, pick = self.maybe, self.random.choice
        self.count += 1
        target = (
            f'"" {pick(QUEUES)}'
            if self.random.random() < 0.65
            else f"{pick(EXCHANGES)} {pick(KEYS)}"
        )
        properties = [
            maybe(0.2, "mandatory"),
            maybe(0.3, "delivery_mode=2"),
            maybe(0.3, "priority=1", "priority=2", "priority=9"),
            maybe(
                0.3,
                "headers={h=1}",
                "headers={g=2}",
                "headers={h=1 g=2}",
                "headers={CC=[a.b]}",
                "headers={BCC=[a] h=1}",
            ),
            maybe(0.05, 'expiration="600000"'),
        ]
        return f"publish {target} m{self.count} {' '.join(properties)}"

    def is_busy(self, address):
        return self.unacked.get(address) or self.consumers.get(address)

    def get(self, address, queue):
        if queue in self.quorum and self.is_busy(address):
            return f"basic.get {queue} no_ack"
        return f"basic.get {queue} {self.maybe(0.25, 'no_ack')}"

    def consume(self, address, queue):
        if (queue in self.quorum or address in self.shared_prefetch) and self.is_busy(address):
            return self.publish(address, queue)
        self.count += 1
        options = (
            self.maybe(0.2, "no_ack"),
            self.maybe(0.05, "exclusive"),
            self.maybe(0.15, "{x-priority=5}"),
        )
        return f"basic.consume {queue} c{self.count} {' '.join(options)}"

    def settle(self, address, queue):
        tags = self.unacked.get(address)
        if not tags and self.random.random() < 0.9:
            return self.get(address, queue)
        tag = self.random.choice(tags or [1])
        verb = self.random.choice(["ack", "ack", "nack", "nack", "reject"])
        multiple = "" if verb == "reject" else self.maybe(0.3, "multiple")
        self.unacked[address] = [t for t in tags or [] if t > tag or (t < tag and not multiple)]
        return (
            f"basic.{verb} {tag} {multiple} {'' if verb == 'ack' else self.maybe(0.55, 'requeue')}"
        )

    def qos(self, address, queue):
        count = self.random.choice([0, 1, 1, 2, 3])
        if not self.is_busy(address) and self.random.random() < 0.25:
            self.shared_prefetch.add(address)
            return f"basic.qos prefetch_count={count} global"
        return f"basic.qos prefetch_count={count}"

    def cancel(self, address, queue):
        return f"basic.cancel {self.random.choice(self.consumers.get(address, ['none']))}"

    def close(self, address, queue):
        return self.random.choice(
            ["channel.close 200", "channel.close 200", "basic.recover requeue"]
        )

    def change_mode(self, address, queue):
        return self.random.choice(
            ["confirm.select"] * 3 + ["tx.select", "tx.commit", "tx.commit", "tx.rollback"]
        )

    def change_topology(self, address, queue):
        exchange = self.random.choice(EXCHANGES)
        choices = [
            self.declare_queue(queue), self.declare_queue(queue), self.declare_exchange(exchange),
            self.bind(), self.bind(), self.bind("unbind"), f"queue.purge {queue}",
            f"queue.delete {queue} {self.maybe(0.5, 'if_unused', 'if_empty')}",
            f"exchange.delete {exchange} {self.maybe(0.5, 'if_unused')}",
        ]  # fmt: skip
        return self.random.choice(choices)

    def observe(self, step):
        own = step.text[:2]
        for frame in step.frames:
            address = frame[:2] if frame[2] == ":" else own
            if "channel.close" in frame or "recover-ok" in frame:
                self.unacked.pop(address, None)
                if "channel.close" in frame:
                    self.consumers.pop(address, None)
            elif match := re.search(r"basic\.(?:deliver|get-ok) .*?delivery_tag=(\d+)", frame):
                self.unacked.setdefault(address, []).append(int(match[1]))
            elif match := re.search(r"consume-ok consumer_tag=(\w+)", frame):
                self.consumers.setdefault(address, []).append(match[1])


def compose(seed, options):
    """Play a new sequence on Leveret, and return it as a scenario."""
    author, player = Author(seed), Player(options)
    scenario = Scenario(Path("sequence"), f"seed {seed}")

    def play(text, recorded_as=None):
        step = Step(" ".join(text.split()), len(scenario.steps) + 1, [])
        step.frames = player.play(step)
        step.text = recorded_as or step.text
        scenario.steps.append(step)
        author.observe(step)

    try:
        for text in author.opening():
            play(f"a1: {text}")
        for _ in range(STEPS):
            text = author.next_step()
            play(text)
            if not re.search(r"\.(declare|bind|unbind|select)|exchange\.", text):
                for queue in QUEUES:  # Polling the counts lets RabbitMQ's queues catch up.
                    play(f"a9: queue.declare {queue} passive", f"a9: count {queue}")
    finally:
        player.clean_up()
    return scenario


def compare(seed, leveret, rabbitmq):
    """Returns how many tries RabbitMQ needed to agree, CRASHED if it did that, or else a report."""
    scenario = compose(seed, leveret)
    for tries in range(1, TRIES + 1):
        report = run(scenario, rabbitmq)
        if report is None:
            return tries
    # It does this when a transaction has published to a queue that is deleted before the commit.
    if re.search(r"\+ connection.close reply_code=(541|506)", report):
        return CRASHED
    failed = int(re.search(r"sequence:(\d+)", report)[1])
    steps = [step for step in scenario.steps[: failed - 1] if ": count " not in step.text]
    story = [f"{step.text}  -> {' | '.join(step.frames)}".removesuffix("  -> ") for step in steps]
    return "\n".join([*story, report.replace("- recorded, + received", "- Leveret, + RabbitMQ")])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rabbitmq", type=int, required=True, help="RabbitMQ's port on 127.0.0.1")
    parser.add_argument("--sequences", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("-j", type=int, default=4, metavar="N", help="sequences to play at once")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.sequences)
    different = retried = crashed = 0
    with BrokerProcess("--in-memory") as broker, ProcessPoolExecutor(options.j) as pool:
        leveret, rabbitmq = (
            argparse.Namespace(host="127.0.0.1", port=port, record=False, timeout=2)
            for port in (broker.port, options.rabbitmq)
        )
        for outcome in pool.map(partial(compare, leveret=leveret, rabbitmq=rabbitmq), seeds):
            if isinstance(outcome, str):
                different += 1
                print(outcome, end="\n\n", flush=True)
            else:
                retried += outcome > 1
                crashed += outcome == CRASHED
    print(
        f"{len(seeds) - different - crashed} agreed ({retried} after a retry), "
        f"{crashed} ended in an internal error of RabbitMQ, {different} differed"
    )
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())
