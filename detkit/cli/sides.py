"""The options that `compare` and `agree` take for one of their two models."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, get_args

from detkit.cli.inputs import DetectionOptions
from detkit.cli.model_options import ModelOptions, NmsOptions
from detkit.cli.options import Option


def for_one_model(side: str) -> type:
    """The options for detections and models again, with `-a` or `-b` after each flag."""

    def renamed(field: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
        kind, about = get_args(field.type)
        name = field.name.replace("_", "-")
        flags = (about.flags or [f"--{name}/--no-{name}" if kind == bool | None else f"--{name}"])[
            0
        ]
        own = Option("/".join(f"{each}-{side}" for each in flags.split("/")), help="", hidden=True)
        return f"{field.name}_{side}", Annotated[kind, own], field.default

    groups = DetectionOptions, ModelOptions, NmsOptions
    fields = [renamed(each) for group in groups for each in dataclasses.fields(group)]
    return dataclasses.make_dataclass(f"Model{side.upper()}", fields, frozen=True)


if TYPE_CHECKING:
    ModelA: TypeAlias = object
    ModelB: TypeAlias = object
else:
    ModelA, ModelB = for_one_model("a"), for_one_model("b")
