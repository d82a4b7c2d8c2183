"""Settle a model file's head and recipe: what the user states, then what the file declares."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from detkit._core.arrays import Array, Shape, as_shape
from detkit._core.errors import InputError, option
from detkit.heads import NAMED, Head
from detkit.heads.base import shapes_of
from detkit.models import tflite_metadata, ultralytics_metadata
from detkit.models.declared import Declared
from detkit.models.families import TFLITE, family_of
from detkit.models.recipes import NORMALIZATIONS, Recipe
from detkit.models.runtimes import LiteRt, Runtime


def settle(
    path: Path, runtime: Runtime, head: Head | str | None, stated: Mapping[str, Any]
) -> tuple[Head | str, dict[str, Any], str]:
    """The head, the options for `Detector`, and whose metadata they rest on."""
    declared = _declared(path, runtime)
    if (head := head or declared.head) is None:
        outputs = runtime.input.shape and shapes_of(_probe(runtime, runtime.input.shape))
        raise InputError(
            f"the file does not say what its outputs{f' {outputs}' if outputs else ''} mean: give "
            f"{option('head')}, one of {', '.join(NAMED)}"
        )
    given, family = runtime.input, family_of(head).family
    options = dict(declared.options)
    if declared.head and isinstance(head, str) and family is family_of(declared.head).family:
        options |= _head_options(head, declared)
    options |= {"layout": given.layout, "dtype": given.dtype, "quantization": runtime.quantization}
    if given.channels == 1:
        options["channel_order"] = "gray"
    if given.dtype.kind in "iu":
        # The Task Library feeds bytes as they are, and so do graphs that normalize for themselves.
        takes_bytes = not given.quantization or (family is TFLITE and given.dtype.kind == "u")
        options |= NORMALIZATIONS["bytes"] if takes_bytes else {}
        options["input_quantization"] = None if takes_bytes else given.quantization
    if given.shape:
        _check_stated("input_shape", given.shape, stated, as_shape)
        options["input_shape"] = given.shape
    elif isinstance(runtime, LiteRt) and min(shape := runtime.stored_input.shape or (1,)) > 1:
        options.setdefault("input_shape", shape)
    if given.batch_size:
        _check_stated("batch_size", given.batch_size, stated, lambda value, _: value)
        options["batch_size"] = given.batch_size
    return head, options | dict(stated), declared.source


def _declared(path: Path, runtime: Runtime) -> Declared:
    if keys := ultralytics_metadata.read_keys(path, runtime):
        return ultralytics_metadata.declared(keys, runtime, lambda shape: _probe(runtime, shape))
    return tflite_metadata.declared(path) if isinstance(runtime, LiteRt) else Declared()


def _head_options(head: str, declared: Declared) -> dict[str, Any]:
    """Those that apply to a head of the declared one's family."""
    own = {each.name for each in fields(NAMED[head.lower()][0])} if head.lower() in NAMED else set()
    return {name: value for name, value in declared.head_options.items() if name in own}


def _check_stated(name: str, fixed: object, stated: Mapping[str, Any], checked: Any) -> None:
    if name in stated and checked(stated[name], name) != fixed:
        raise InputError(f"the file fixes its {name} at {fixed}: leave {option(name)} out")


def _probe(runtime: Runtime, shape: Shape) -> list[Array]:
    """The real values of the outputs for a blank input."""
    given = runtime.input
    order = "gray" if given.channels == 1 else "rgb"
    recipe = Recipe(input_shape=shape, layout=given.layout, dtype=given.dtype, channel_order=order)
    blank = recipe.new_tensor(given.batch_size or 1, shape)
    blank[...] = 0
    outputs = runtime(blank, 1)
    listed = list(outputs.values() if isinstance(outputs, Mapping) else outputs)
    return [
        (output.astype(float) - pair[1]) * pair[0] if pair else output
        for output, pair in zip(listed, runtime.quantization or [None] * len(listed), strict=True)
    ]
