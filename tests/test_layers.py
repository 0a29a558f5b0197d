"""Imports run one way, and nothing that a policy sees can come from the truth."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import sb3_uwsn

PACKAGE = Path(sb3_uwsn.__file__).parent
FILES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
    if file != PACKAGE / "__init__.py"
}
LAYERS = [
    {"errors"},
    {"jit", "files", "extras", "import_paths"},
    {"readers", "physics", "subsets", "teams"},
    {"models", "policies"},
    {"d3qn_per"},
    {"scenario", "tracking"},
    {"network"},
    {"world", "planning", "watch", "traffic"},
    {"envs"},
    {"schedulers"},
    {"evaluation"},
    {"smoothing"},
    {"live"},
    {"integrations"},
    {"sweeps"},
    {"reproduction"},
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def part(module):
    return module.partition(".")[0]


@cache
def statements(module):
    return ast.parse(FILES[module].read_text(encoding="utf-8"))


def named_by(nodes):
    """The package's modules that these statements import. A public name counts as the module that defines it."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = {name.removeprefix("sb3_uwsn.") for name in names if name.startswith("sb3_uwsn.")}
    return {name if name in FILES else sb3_uwsn._HOMES.get(name, name.rpartition(".")[0]) for name in ours} - {""}


@cache
def imports(module):
    return named_by(ast.walk(statements(module)))


def reached_from(module):
    found, waiting = set(), [module]
    while waiting:
        new = imports(waiting.pop()) - found
        found |= new
        waiting += new
    return found


def test_each_part_imports_only_from_lower_layers():
    assert {part(module) for module in FILES} == set(RANK)
    pairs = [(module, other) for module in FILES for other in imports(module) if part(other) != part(module)]
    assert ("envs.stepping", "tracking.updater") in pairs
    assert [(module, other) for module, other in pairs if RANK[part(other)] >= RANK[part(module)]] == []


def test_modules_load_without_cycles():
    """Imports that are deferred, or are for the type checker alone, count too."""
    graph = {module: imports(module) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


def test_the_algorithm_knows_nothing_of_the_sea():
    general = {"d3qn_per", "policies", "subsets", "teams", "jit", "files", "errors"}
    assert {part(other) for other in reached_from("d3qn_per")} == general


def test_only_the_simulator_imports_the_world():
    readers = {module for module in FILES if part(module) != "world" and "world" in map(part, imports(module))}
    of_tasks = {f"envs.{task}.{module}" for task in ("watch", "traffic") for module in ("simulator", "stepping")}
    assert readers == {"envs.copies", "envs.stepping"} | of_tasks


@pytest.mark.parametrize(
    "module", ["envs.features", "envs.observation", "envs.task", "live.kernels", "watch.inputs", "traffic.posing"]
)
def test_observations_and_prices_come_from_the_network(module):
    parts = {part(other) for other in reached_from(module)}
    assert "network" in parts
    assert "world" not in parts


def test_rewards_and_schedulers_never_name_the_truth():
    """They hold a simulator or an env, so their imports alone would not show it."""
    for module in (module for module in FILES if module == "envs.rewards" or part(module) == "schedulers"):
        nodes = list(ast.walk(statements(module)))
        words = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        words |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert not words & {"world", "worlds", "_worlds", "crowds", "truth", "true_position"}, module


def test_the_package_and_its_command_line_import_nothing_heavy():
    code = "import sys, sb3_uwsn, sb3_uwsn.cli; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "gymnasium" in loaded
    assert not loaded & {"torch", "pandas", "matplotlib", "rl_zoo3", "numba", "scipy"}
