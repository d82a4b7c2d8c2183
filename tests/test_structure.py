"""The rules of the design that import-linter cannot check."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import detkit
from detkit._core.errors import naming_flags

SOURCE = Path(detkit.__file__).parent
NODES = [
    (path.relative_to(SOURCE), node)
    for path in sorted(SOURCE.rglob("*.py"))
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]


def defined_name(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return getattr(node, "attr", None) or getattr(node, "id", None)
    return None


def test_no_package_uses_the_underscore_members_of_another():
    owners = defaultdict(set)
    for path, node in NODES:
        owners[defined_name(node)].add(path.parts[0])
    uses = [(path, node.attr) for path, node in NODES if isinstance(node, ast.Attribute)]
    uses += [(path, node.name) for path, node in NODES if isinstance(node, ast.alias)]
    assert [
        (str(path), name)
        for path, name in uses
        if re.match("_[^_]", name) and name in owners and path.parts[0] not in owners[name]
    ] == []


def test_only_the_protocol_looks_up_whose_rules_apply():
    assert [
        str(path)
        for path, node in NODES
        if isinstance(node, ast.Attribute) and node.attr == "rules"
    ] == [str(Path("evaluation/protocols.py"))]


def test_no_error_outside_the_commands_spells_out_a_flag():
    def texts(node):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif getattr(getattr(node, "func", None), "id", "") != "by_interface":
            for child in ast.iter_child_nodes(node):
                yield from texts(child)

    assert [
        (str(path), text)
        for path, node in NODES
        if isinstance(node, ast.Raise) and path.parts[0] != "cli"
        for text in texts(node)
        if re.search(r"--[a-z]", text)
    ] == []


def test_a_message_names_the_keyword_or_the_flag():
    with pytest.raises(detkit.InputError, match="set iou_type='keypoints' too$"):
        detkit.Protocol.named("coco", sigmas=[0.1])
    with naming_flags(), pytest.raises(detkit.InputError, match="set --iou-type keypoints too$"):
        detkit.Protocol.named("coco", sigmas=[0.1])


def test_every_name_in_the_stub_is_public_and_loads():
    imports = ast.parse((SOURCE / "__init__.pyi").read_text("utf-8")).body
    names = [alias.asname for each in imports for alias in getattr(each, "names", ())]
    assert sorted(names) == detkit.__all__
    assert all(getattr(detkit, name) for name in names)


def test_importing_is_lazy_and_the_subpackages_are_real():
    code = (
        "import sys, detkit; assert 'numpy' not in sys.modules; detkit.compat.install();"
        "from detkit.plots import plot_f1; assert detkit.plots.plot_f1 is plot_f1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
