"""Plays the cases with Leveret and RabbitMQ in turn at each end."""

import argparse
import itertools
import logging
import sys
import traceback

from conformance.federation.cases import CASES
from conformance.federation.sites import play
from conformance.rabbitmq import RabbitMq
from leveret import Broker

PLUGINS = ("rabbitmq_federation", "rabbitmq_federation_management")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the names of the cases")
    options, failed = parser.parse_args(), 0
    logging.getLogger("leveret").setLevel(logging.ERROR)
    with RabbitMq(*PLUGINS) as rabbitmq, Broker() as leveret:
        orders = {
            "RabbitMQ alone": [rabbitmq],
            "Leveret first": [leveret, rabbitmq],
            "RabbitMQ first": [rabbitmq, leveret],
        }
        for order, case in itertools.product(orders, CASES):
            if options.only in case.__name__:
                try:
                    play(case, orders[order])
                    print(f"ok, {order}: {case.__name__}", flush=True)
                except Exception:
                    failed += 1
                    print(f"FAILED, {order}: {case.__name__}", traceback.format_exc(), flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
