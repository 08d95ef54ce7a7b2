"""How many links are in each state."""

from collections import Counter
from collections.abc import Iterable

from leveret.management.links import federation_links_of, shovels_of
from leveret.management.metrics.family import Scene
from leveret.management.metrics.text import Lines, heading, labels, sample


def by_status(name: str, meaning: str, statuses: Iterable[str]) -> Lines:
    if counts := Counter(statuses):
        yield heading(name, meaning)
        for status, count in counts.items():
            yield sample(name, count, labels(status=status))


def shovels(scene: Scene) -> Lines:
    running = shovels_of(scene.host)
    for kind in ("dynamic", "static"):
        phases = [each.phase() for each in running if each.type == kind]
        yield from by_status(f"rabbitmq_shovel_{kind}", f"Shovels that are {kind}", phases)


def federation(scene: Scene) -> Lines:
    phases = [each.phase() for each in federation_links_of(scene.host)]
    return by_status("rabbitmq_federation_links", "Federation links", phases)
