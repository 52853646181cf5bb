"""Data flows one way, and the imports show it."""

import ast
import graphlib
from importlib import metadata
from importlib.util import resolve_name

from doit_harbor.commands import COMMANDS
from support import PROJECT

# Each may import only what comes before it, and nothing else in its own group.
ORDER = [
    *(["base"], ["model"], ["options"], ["source"], ["images", "release"], ["plan"]),
    *(["checks", "harbor", "output"], ["pipeline"], ["proof", "adopt", "gym"], [""]),
]
OPEN_TO_THE_RULES = ("base", "model", "options", "images", "release", "proof", "adopt")
RANK = {name: rank for rank, group in enumerate(ORDER) for name in group}
DOCUMENTED = {"doit", "doit.exceptions", "doit.reporter"}
FILES = {
    ".".join(file.relative_to(PROJECT / top).with_suffix("").parts).removesuffix(".__init__"): file
    for top in ("publisher", "rules")
    for file in (PROJECT / top).rglob("*.py")
    if "container" not in file.parts
}


def imports(module):
    """Anywhere in the file: in a function and under TYPE_CHECKING too."""
    file = FILES[module]
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            found |= {
                f"{base}.{a.name}" if f"{base}.{a.name}" in FILES else base for a in node.names
            }
    return found


def folder(module):
    return [*module.split("."), ""][1]


def within(package, modules=FILES):
    return sorted(module for module in modules if f"{module}.".startswith(f"{package}."))


def test_the_publisher_imports_only_upwards():
    for module in within("harbor_publisher"):
        found = imports(module)
        assert not within("doit", found) + within("doit_harbor", found), module
        for other in within("harbor_publisher", found):
            same = folder(other) == folder(module)
            assert same or RANK[folder(other)] < RANK[folder(module)], (module, other)


def test_the_rules_reach_the_rest_of_the_publisher_through_its_pipeline():
    for module in within("doit_harbor"):
        for other in within("harbor_publisher", imports(module)):
            allowed = other == "harbor_publisher.pipeline" or folder(other) in OPEN_TO_THE_RULES
            assert allowed, (module, other)


def test_one_folder_imports_harbor():
    users = {module for module in FILES if within("harbor", imports(module))}
    assert users and users <= set(within("harbor_publisher.harbor"))


def test_one_file_imports_doits_internals():
    users = [module for module in FILES if set(within("doit", imports(module))) - DOCUMENTED]
    assert sorted(users) == ["doit_harbor.init", "doit_harbor.runner"]
    assert within("doit", imports("doit_harbor.init")) == ["doit.cmd_base"]


def test_the_backend_that_every_doit_project_loads_imports_nothing_of_ours():
    [backend] = metadata.entry_points(group="doit.BACKEND", name="harbor")
    assert "." not in backend.module
    assert not imports(backend.module) & FILES.keys()


def test_the_report_knows_nothing_of_a_run():
    for module in within("doit_harbor.report"):
        assert {folder(other) for other in within("doit_harbor", imports(module))} <= {"report"}


def test_the_runner_knows_no_command_by_its_name():
    nodes = ast.walk(ast.parse(FILES["doit_harbor.runner"].read_bytes()))
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    assert not {text.partition(":")[0] for text in texts} & {command.name for command in COMMANDS}


def test_there_is_no_circle():
    graph = {module: imports(module) & FILES.keys() for module in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)
