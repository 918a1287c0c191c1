"""Imports run one way: between layers, and between the files of a layer."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each part may import itself, the single files at the top of crnlang/, and these.
ALLOWED = {
    "grammar": set(),
    "model": {"grammar"},
    "backends": {"model"},
    "data": {"grammar", "model"},
    "results": {"model"},
    "inference": {"model", "backends"},
    "sbml": {"grammar", "model"},
    "export": {"grammar", "model", "backends"},
    "workflow": {"model", "backends", "data", "results", "inference", "sbml", "export"},
    "cli": {"model", "results", "inference", "export", "workflow", "examples"},
}


def modules():
    for folder, prefix in (("crnlang", ()), ("grammar", ("crnlang",)), ("backends", ("crnlang",))):
        for path in (ROOT / folder).rglob("*.py"):
            parts = (*prefix, *path.relative_to(ROOT).with_suffix("").parts)
            yield ".".join(parts).removesuffix(".__init__"), path


MODULES = dict(modules())


def imports_of(path):
    """Every module of ours that the file imports, inside functions too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {member if member in MODULES else node.module for member in members}
    return {name for name in found if name.startswith("crnlang.")}


# The package's own two entry files stand above every layer.
GRAPH = {n: imports_of(p) for n, p in MODULES.items() if n not in ("crnlang", "crnlang.__main__")}


def part_of(module):
    return module.split(".")[1]


@pytest.mark.parametrize("part", sorted(set(map(part_of, GRAPH))))
def test_a_part_imports_only_those_below_it(part):
    assert part in ALLOWED or (ROOT / "crnlang" / f"{part}.py").exists()
    forbidden = ALLOWED.keys() - ALLOWED.get(part, set()) - {part}
    upward = [
        (module, target)
        for module, targets in GRAPH.items()
        for target in targets
        if part_of(module) == part and part_of(target) in forbidden
    ]
    assert upward == []


def test_no_two_files_import_each_other():
    order = list(graphlib.TopologicalSorter(GRAPH).static_order())  # Raises on a cycle.
    assert order.index("crnlang.errors") < order.index("crnlang.workflow.inference")
