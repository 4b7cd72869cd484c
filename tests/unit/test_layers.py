# SPDX-License-Identifier: GPL-3.0-or-later
"""The rules of the layout, which docs/development.md describes."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.flags import WELL_KNOWN

PLUGINS = Path(__file__).parents[2] / "plugins"
# A package imports only from the rows above its own. The files directly in module_utils come before them all.
LAYERS = [
    ["_host"],
    ["_systemd", "_gpu", "_models"],
    ["_jobs", "_proxmox", "_runtime", "_sglang"],
    ["_checks"],
    ["_service", "_benchmark", "_gateway"],
    ["_plan", "_adoption"],
    ["_preparation"],
    ["_handover"],
    ["_operations"],
]
FILES = {".".join(path.relative_to(PLUGINS.parent).with_suffix("").parts): path for path in PLUGINS.rglob("*.py")}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}


def imports_of(name):
    found = set()
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            found |= {source, *(f"{source}.{alias.name}" for alias in node.names)}
    return found & FILES.keys()


IMPORTS = {name: imports_of(name) for name in FILES}


def reachable_from(name):
    found, waiting = set(), set(IMPORTS[name])
    while waiting:
        found.add(current := waiting.pop())
        waiting |= IMPORTS[current] - found
    return found


def package_of(name):
    parts = name.split(".")
    return parts[2] if len(parts) == 4 else ""


def test_imports_go_in_one_direction():
    rows = {"": 0} | {package: number for number, row in enumerate(LAYERS, 1) for package in row}
    upwards = [
        (name, imported)
        for name in FILES
        if name.startswith("plugins.module_utils")
        for imported in IMPORTS[name]
        if package_of(imported) != package_of(name) and rows[package_of(imported)] >= rows[package_of(name)]
    ]
    assert upwards == []
    assert [name for name in FILES if name in reachable_from(name)] == []


def test_only_the_top_layer_knows_adoption():
    users = {name for name in FILES if any(package_of(each) == "_adoption" for each in IMPORTS[name])}
    assert {package_of(name) or name for name in users} == {"_adoption", "_operations", "plugins.modules.sglang_adopt"}


def test_each_package_says_what_it_is_for():
    packages = [folder for part in ("module_utils", "plugin_utils") for folder in (PLUGINS / part).glob("_[a-z]*/")]
    sentences = [
        ast.get_docstring(ast.parse((folder / "__init__.py").read_text())) for folder in packages if folder.is_dir()
    ]
    assert len(sentences) > len(LAYERS)
    assert [sentence for sentence in sentences if not re.fullmatch(r"This package [^.]+\.", sentence or "")] == []


def test_sglangs_flags_and_endpoints_are_spelt_in_its_package_alone():
    flags = "|".join(name for name in WELL_KNOWN if "-" in name)
    spelling = re.compile(
        rf"(--)?({flags}|(speculative|gated)-[a-z-]+)|/(ready|health|generate|gate/.*|\w+_info|v1/loads.*)|SGLANG_\w+"
    )
    found = [
        (name, node.value)
        for name, tree in TREES.items()
        if package_of(name) != "_sglang"
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and spelling.fullmatch(str(node.value))
    ]
    # SMG has a flag of that name too.
    assert found == [("plugins.module_utils._gateway.settings", "api-key")]


@pytest.mark.parametrize(
    ("module", "spared"),
    [
        ("_unchanged", {"_adoption", "_preparation", "_handover", "_gpu"}),
        ("sglang_runtime", {"_adoption", "_handover"}),
    ],
)
def test_a_module_is_sent_without_what_it_does_not_need(module, spared):
    assert spared & set(map(package_of, reachable_from(f"plugins.modules.{module}"))) == set()


def test_an_idle_run_sends_under_a_third_of_a_rollouts_code():
    idle, whole = (
        sum(FILES[name].stat().st_size for name in reachable_from(f"plugins.modules.{module}"))
        for module in ("_unchanged", "sglang_service")
    )
    assert idle < whole / 3
