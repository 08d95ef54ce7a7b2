"""RabbitMQ's outcomes, one file for each scenario."""

import json
from pathlib import Path

from conformance.logins.brokers import on_leveret

FOLDER = Path(__file__).with_name("recorded")


def differing(outcomes):
    """Marks a scenario with the cases in which Leveret means to differ, and what it does."""

    def mark(scenario):
        scenario.differing = outcomes
        return scenario

    return mark


def _file(scenario):
    return FOLDER / f"{scenario.__module__.rpartition('.')[2]}.{scenario.__name__}.json"


def keep(scenario, outcomes):
    FOLDER.mkdir(exist_ok=True)
    lines = [f"{json.dumps(case)}: {json.dumps(each)}" for case, each in outcomes.items()]
    _file(scenario).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def differences(scenario, theirs, ours):
    expected, actual = json.loads(json.dumps([theirs | getattr(scenario, "differing", {}), ours]))
    pairs = {case: (expected.get(case), actual.get(case)) for case in expected | actual}
    return {case: pair for case, pair in pairs.items() if pair[0] != pair[1]}


def differences_from_recording(scenario):
    return differences(scenario, json.loads(_file(scenario).read_text()), scenario(on_leveret))
