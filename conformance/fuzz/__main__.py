"""Fuzzes a parser with atheris: `python -m conformance.fuzz TARGET [libFuzzer's flags]`.

Each input is a whole conversation with a broker in memory, or a whole file. Anything but a proper
refusal is a finding. Run it on plain Python, since atheris cannot see into compiled modules.
"""

import logging
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["leveret"]):
    from conformance.fuzz import files, messages, protocols

SECONDS = 600
TARGETS = {
    "amqp": (protocols.amqp, protocols.amqp_seeds),
    "amqp1": (protocols.amqp1, protocols.amqp1_seeds),
    "stream": (protocols.stream, protocols.stream_seeds),
    "mqtt": (protocols.mqtt, protocols.mqtt_seeds),
    "stomp": (protocols.stomp, protocols.stomp_seeds),
    "resp": (protocols.resp, protocols.resp_seeds),
    "config": (files.config, files.config_seeds),
    "conversion": (messages.conversion, messages.conversion_seeds),
    "filters": (messages.filters, messages.filters_seeds),
    "proxy": (protocols.proxy, protocols.proxy_seeds),
}


class RaiseInternalErrors(logging.Handler):
    def emit(self, record):
        if record.exc_info:
            raise SystemError from record.exc_info[1]


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets: {', '.join(TARGETS)}")
    target, seeds = TARGETS[sys.argv[1]]
    logging.getLogger("leveret").addHandler(RaiseInternalErrors())
    corpus = tempfile.mkdtemp(prefix="leveret-corpus-")
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    flags = f"-max_total_time={SECONDS} -timeout=5 -rss_limit_mb=1024 -max_len=4096".split()
    atheris.Setup([sys.argv[0], *flags, *sys.argv[2:], corpus], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
