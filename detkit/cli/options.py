"""Click's commands from annotated functions, with groups of options that commands can share.

Typer does the first, but takes 0.07 s to start: a sixth of a large evaluation.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import click

OWN = "Options"
RULES = "Scoring rules"
TRUTH = "Reading the ground truth"
DETECTIONS = "Reading the detections"
CLASSES = "Classes"
NMS = "Thresholds and NMS"
MODEL = "Running a model"
HEAD = "Decoding a model's outputs"
REPORT = "The report"
HEADINGS = (OWN, REPORT, RULES, TRUTH, DETECTIONS, NMS, CLASSES, MODEL, HEAD)
"""Of the options in `--help`, in their order."""


class Argument:
    def __init__(self, help: str) -> None:
        self.help = help


class Option:
    """Without `flags` it is named after its parameter, and a switch also has a `--no-` form.

    Without a `heading` it is listed under the `HEADING` of its dataclass, if that has one.
    """

    def __init__(
        self,
        *flags: str,
        help: str,
        min: float | None = None,
        max: float | None = None,
        metavar: str | None = None,
        heading: str | None = None,
        hidden: bool = False,
    ) -> None:
        self.heading, self.hidden = heading, hidden
        self.flags, self.help, self.limits, self.metavar = flags, help, (min, max), metavar


class GroupedCommand(click.Command):
    headings: dict[str, str]
    """By the name of the parameter."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in HEADINGS}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                sections[self.headings.get(each.name or "", OWN)].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=26)


def as_command(name: str, summary: str, run: Callable[..., None]) -> click.Command:
    """A parameter that is a dataclass stands for an option for each of its fields."""
    own = inspect.signature(run).parameters
    groups: dict[str, Any] = {
        key: each.annotation
        for key, each in own.items()
        if dataclasses.is_dataclass(each.annotation)
    }
    flat = [*_flattened(run)]

    def callback(**values: Any) -> None:
        values = {
            key: (list(each) or None) if isinstance(each, tuple) else each
            for key, each in values.items()
        }
        for key, group in groups.items():
            values[key] = group(**{each.name: values.pop(each.name) for each in _flattened(group)})
        run(**values)

    arguments = [
        f"  {each.name.upper():10}  {about.help}"
        for each in flat
        if isinstance(about := get_args(each.annotation)[1], Argument)
    ]
    listing = "\n".join(["\b", "Arguments:", *arguments]) if arguments else ""
    text = "\n\n".join(filter(None, [summary, listing, inspect.getdoc(run)]))
    command = GroupedCommand(name, None, callback, list(map(_as_parameter, flat)), help=text)
    command.headings = {
        field: owner.HEADING
        for group in groups.values()
        for owner in group.__mro__
        if "HEADING" in vars(owner)
        for field in inspect.get_annotations(owner)
    } | {
        each.name: about.heading
        for each in flat
        if isinstance(about := get_args(each.annotation)[1], Option) and about.heading
    }
    return command


def _flattened(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(function).parameters.values():
        yield from _flattened(each.annotation) if isinstance(each.annotation, type) else [each]


def path(text: str) -> Path:
    if not text:  # as from an unset variable; it would mean the current folder
        raise click.BadParameter("the path is empty")
    return Path(text)


def _as_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, about = get_args(parameter.annotation)
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    is_list = get_origin(kind) is list
    kind = get_args(kind)[0] if is_list else kind
    # Given a type, a switch of click 8.2.0 is never on.
    settings: dict[str, Any] = {} if kind is bool else {"type": path if kind is Path else kind}
    if parameter.default is parameter.empty:
        settings["required"] = True
    elif not is_list:
        settings["default"] = parameter.default
    if isinstance(about, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **settings)
    flag = parameter.name.replace("_", "-")
    flags = about.flags or [f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"]
    if about.limits != (None, None):
        settings["type"] = (click.IntRange if kind is int else click.FloatRange)(*about.limits)
    settings |= (
        {"is_flag": True} if kind is bool else {"multiple": is_list, "metavar": about.metavar}
    )
    settings |= {"help": about.help, "hidden": about.hidden, "show_default": True}
    return click.Option([parameter.name, *flags], **settings)
