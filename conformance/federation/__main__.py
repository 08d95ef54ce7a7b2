"""Plays the cases with Leveret and RabbitMQ in turn at each end."""

import argparse
import itertools
import logging
import sys
import traceback
from types import SimpleNamespace

from conformance.federation.cases import CASES
from conformance.federation.sites import play
from leveret import Broker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rabbitmq", type=int, required=True, help="AMQP; its API is one higher")
    parser.add_argument("--order", nargs="*", default=["lr", "rl"], help="rr plays RabbitMQ alone")
    parser.add_argument("--only", default="", help="a part of the names of the cases")
    options = parser.parse_args()
    port, failed = options.rabbitmq, 0
    rabbitmq = SimpleNamespace(port=port, http_url=f"http://127.0.0.1:{port + 1}")
    logging.getLogger("leveret").setLevel(logging.ERROR)
    with Broker() as leveret:
        for order, case in itertools.product(options.order, CASES):
            if options.only in case.__name__:
                try:
                    play(case, [rabbitmq if letter == "r" else leveret for letter in order])
                    print("ok    ", order, case.__name__, flush=True)
                except Exception:
                    failed += 1
                    print("FAILED", order, case.__name__, traceback.format_exc(-3), flush=True)
    return failed


sys.exit(main())
