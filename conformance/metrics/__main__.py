"""Records what a fresh RabbitMQ on loopback, with its Prometheus plugin, says of the workload."""

import argparse
import time

from conformance.metrics import scrapes, workload

# RabbitMQ gathers its figures every five seconds.
SETTLING_SECONDS = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=5672)
    parser.add_argument("--metrics-port", type=int, default=15692)
    options = parser.parse_args()
    with workload.run(options.port, lambda: time.sleep(SETTLING_SECONDS)):
        url = f"http://127.0.0.1:{options.metrics_port}"
        texts = {path: scrapes.fetch(url + path) for path in scrapes.PATHS}
    with scrapes.NAMES.open("w") as names, scrapes.VALUES.open("w") as values:
        for path, text in texts.items():
            print(f"# GET {path}", *sorted(scrapes.names_in(text)), sep="\n", file=names)
            if path in scrapes.WITH_VALUES:
                print(f"# GET {path}", file=values)
                for series, value in sorted(scrapes.values_in(text).items()):
                    if scrapes.is_comparable(series):
                        print(f"{series} {value:.15g}", file=values)


main()
