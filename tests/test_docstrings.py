"""The API reference lists every public name, and its docstrings agree with the code."""

import ast
import inspect
import pkgutil
import re
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

import detkit
from conftest import ROOT

MODULES = [detkit, detkit.heads, detkit.plots, detkit.compat]
TORCHMETRICS = "detkit.compat.torchmetrics.MeanAveragePrecision"
# These have pycocotools' methods, for which one line is enough.
MIRRORS = {"COCO", "COCOeval", "Params"}
# Only detkit calls their constructors.
RESULTS = {"Result", "Thresholds", "ClassThresholds"}


def entries():
    """The path of each name in the reference, with the filters that apply to its members."""
    plugins = yaml.safe_load((ROOT / ".ci/mkdocs.yml").read_text("utf-8"))["plugins"]
    defaults = plugins[-1]["mkdocstrings"]["handlers"]["python"]["options"]
    for page in sorted((ROOT / "docs/reference/api").glob("*.md")):
        for path, block in re.findall(r"^::: (\S+)\n((?: .*\n)*)", page.read_text("utf-8"), re.M):
            options = defaults | (yaml.safe_load(block)["options"] if block else {})
            for each in [f"{path}.{name}" for name in options.get("members", [])] or [path]:
                yield each, options["filters"]


ENTRIES = dict(entries())


def is_shown(name, filters):
    """As in mkdocstrings, the last filter that matches decides."""
    matching = [each for each in filters if re.search(each.removeprefix("!"), name)]
    return not matching or not matching[-1].startswith("!")


@cache
def definitions_in(module):
    tree = ast.parse(Path(module.__file__).read_text("utf-8"))
    return {node.name: node for node in tree.body if hasattr(node, "name")}


def definition(value):
    module = sys.modules[value.__module__]
    return definitions_in(module)[value.__name__], module


def section(doc, title):
    found = re.search(rf"^{title}:\n((?: +\S.*\n?)+)", doc, re.M)
    return found[1] if found else ""


def listed(doc, title):
    return re.findall(r"^    \**(\w+): \S", section(doc, title), re.M)


def parameters(function):
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [each.arg for each in every if each and each.arg not in ("self", "cls")]


def type_faults(annotation, module):
    for name in re.findall(r"\w+", ast.unparse(annotation)):
        value = getattr(module, name, None)
        is_own = inspect.isclass(value) and value.__module__.startswith("detkit")
        if is_own and not any(
            name in each.__all__ and getattr(each, name) is value for each in MODULES
        ):
            yield f"{name} cannot be imported"


def function_faults(function, doc, module):
    if listed(doc, "Args") != parameters(function):
        yield f"Args has {listed(doc, 'Args')}, but the parameters are {parameters(function)}"
    is_property = any("property" in ast.unparse(each) for each in function.decorator_list)
    returns_value = ast.unparse(function.returns) != "None"
    if not is_property and returns_value != bool(section(doc, "Returns")):
        yield "Returns does not agree with the annotation"
    yield from type_faults(function.returns, module)


def members(cls):
    """Each method and field by name, as (node, docstring, module), the inherited ones too."""
    found = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("detkit"):
            continue
        own, module = definition(base)
        for node, after in zip(own.body, [*own.body[1:], None], strict=True):
            if isinstance(node, ast.FunctionDef):
                # An override may rely on the docstring of the method that it replaces.
                inherited = found[node.name][1] if node.name in found else None
                found[node.name] = node, ast.get_docstring(node) or inherited, module
            elif isinstance(node, ast.AnnAssign | ast.Assign):
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                if isinstance(target, ast.Name):
                    doc = after.value.value if isinstance(after, ast.Expr) else None
                    found[target.id] = node, doc, module
    return found


def constructor_faults(cls, constructor, doc, filters):
    expected = [] if cls.__name__ in RESULTS else parameters(constructor)
    if listed(doc, "Args") != expected:
        yield f"Args has {listed(doc, 'Args')}, but the parameters are {expected}"
    described = {*expected, *listed(doc, "Attributes"), *members(cls)}
    for node in ast.walk(constructor):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if not is_set or ast.unparse(node.value) != "self":
            continue
        if is_shown(node.attr, filters) and node.attr not in described:
            yield f"Attributes lacks {node.attr}"


def faults(value, filters):
    node, module = definition(value)
    if not (doc := ast.get_docstring(node)):
        yield "no docstring"
    elif isinstance(node, ast.FunctionDef):
        yield from function_faults(node, doc, module)
    else:
        for name, (member, text, home) in members(value).items():
            if name == "__init__":
                yield from constructor_faults(value, member, doc, filters)
            elif not is_shown(name, filters):
                continue
            elif not text:
                yield f"{name}: no docstring"
            elif isinstance(member, ast.AnnAssign):
                yield from (f"{name}: {each}" for each in type_faults(member.annotation, home))
            elif isinstance(member, ast.FunctionDef) and node.name not in MIRRORS:
                yield from (f"{name}: {each}" for each in function_faults(member, text, home))


def test_the_reference_lists_every_public_name_once():
    public = [
        f"{module.__name__}.{name}"
        for module in MODULES
        for name in module.__all__
        if getattr(module, name) not in MODULES
    ]
    assert sorted(path for path, _ in entries()) == sorted([*public, TORCHMETRICS])


def test_docstrings_agree_with_the_code():
    assert [
        f"{path}: {fault}"
        for path, filters in ENTRIES.items()
        if path != TORCHMETRICS
        for fault in faults(pkgutil.resolve_name(path), filters)
    ] == []


@pytest.mark.peers
def test_those_of_the_torchmetrics_class_do_too():
    pytest.importorskip("torchmetrics")
    assert list(faults(pkgutil.resolve_name(TORCHMETRICS), ENTRIES[TORCHMETRICS])) == []
