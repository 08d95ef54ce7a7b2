"""What import-linter's layers do not say."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

SOURCE = ROOT / "broker"
# The test kit's Message is public, and so keeps its name.
KNOWN_TWINS = {"Message": ["leveret.core.base.message", "leveret.testing.message"]}


@pytest.fixture(scope="module")
def modules():
    def name(path):
        return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")

    return {name(path): ast.parse(path.read_bytes()) for path in sorted(SOURCE.rglob("*.py"))}


def test_no_modules_import_each_other_in_a_circle(modules):
    """Imports that are only for types, or inside a function, count too."""

    def imported(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    whole = f"{node.module}.{alias.name}"
                    yield whole if whole in modules else node.module

    graph = {name: set(imported(tree)) & modules.keys() for name, tree in modules.items()}
    assert set(TopologicalSorter(graph).static_order()) == modules.keys()


def test_no_name_stands_for_two_classes(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: found for name, found in homes.items() if len(found) > 1} == KNOWN_TWINS
