"""What import-linter's layers do not say."""

import ast
import fnmatch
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


def test_no_compiled_module_has_a_coroutine(modules):
    """From Python 3.12 on, one that is cancelled raises a DeprecationWarning."""
    hot = (ROOT / "setup.py").read_text().partition('HOT_MODULES = """')[2].partition('"""')[0]
    patterns = [f"leveret.{each.replace('/', '.')}" for each in hot.split()]
    compiled = {name for pattern in patterns for name in fnmatch.filter(modules, pattern)}
    assert "leveret.links.pump" in compiled
    assert not {
        name
        for name in compiled
        if any(isinstance(node, ast.AsyncFunctionDef) for node in ast.walk(modules[name]))
    }


def test_no_name_stands_for_two_classes(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: found for name, found in homes.items() if len(found) > 1} == KNOWN_TWINS
