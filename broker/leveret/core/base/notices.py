"""Warnings about settings, each given once however many queues it concerns."""

import logging

MAX_REMEMBERED = 1000

log = logging.getLogger("leveret")


class Notices:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def warn(self, queue_name: str, problem: str) -> None:
        if problem not in self._given:
            if len(self._given) == MAX_REMEMBERED:
                self._given.clear()
            self._given.add(problem)
            log.warning("queue %r, and any like it: %s", queue_name, problem)
