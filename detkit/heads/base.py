"""The terms in which every head describes its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from detkit._core.arrays import Array, ArrayLike, Shape, as_count, as_shape
from detkit._core.errors import InputError

Activation: TypeAlias = Literal["identity", "sigmoid", "exp", "square", "squared_sigmoid"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Level:
    """Rows of predictions that are decoded alike.

    `boxes`, `scores` and `objectness` are views of the outputs, made by slicing, reshaping and
    transposing. Each has the batch first, its channels last, and one to three axes of rows between
    them: (anchor, y, x) on a grid. Equal scores keep that order.

    With four box numbers (a, b, c, d), the box in input pixels is, by `box_form`:

    - "cxcywh": centre `origin + centre_activation(a, b) * unit`, size
      `size_activation(c, d) * anchor`;
    - "xyxy": corners `origin + (a, b) * unit` and `origin + (c, d) * unit`;
    - "ltrb": corners `origin - (a, b) * unit` and `origin + (c, d) * unit`.

    `origin`, `unit` and `anchor` hold (x, y) pairs and broadcast against the axes of rows. More
    than four box channels are four distributions over bins (DFL).
    """

    boxes: Array
    scores: Array
    objectness: Array | None = None
    """One channel of the same output as `scores`, by which they are multiplied."""
    score_activation: Literal["identity", "sigmoid"] = "identity"
    box_form: Literal["cxcywh", "xyxy", "ltrb"] = "cxcywh"
    centre_activation: Activation = "identity"
    size_activation: Activation = "identity"
    origin: ArrayLike = 0.0
    unit: ArrayLike = 1.0
    anchor: ArrayLike = 1.0
    expects: Literal["pixels", "fractions"] | None = None
    """What the raw box numbers should look like, so that the other kind is refused."""
    reusable: bool = True
    """False if the description rests on the outputs' values, and not on their shapes alone."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Head(ABC):
    """How to read one kind of detector."""

    input_shape: Shape | None = None
    """The network's (height, width). Where it is needed and not given, `resize` supplies it."""
    num_classes: int | None = None
    """Checked against the outputs if given, and read from their shape if not."""

    def __post_init__(self) -> None:
        if self.input_shape is not None:
            self._set(input_shape=as_shape(self.input_shape, "input_shape"))
        if self.num_classes is not None:
            self._set(num_classes=as_count(self.num_classes, "num_classes", least=1))

    def _set(self, **fields: object) -> None:
        """Store options in a checked, hashable form."""
        vars(self).update(fields)

    @abstractmethod
    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        """Describe the outputs, or raise `InputError`. Called once for each set of shapes."""


def shapes_of(outputs: Sequence[Array]) -> str:
    return ", ".join(str(output.shape) for output in outputs)


def with_batch(output: Array, ndim: int, layout: str) -> Array:
    """The output with `ndim` axes: a single image may come without its batch axis."""
    if output.ndim not in (ndim - 1, ndim):
        raise InputError(f"this head expects shape {layout}; got {output.shape}")
    return output if output.ndim == ndim else output[None]


def known(input_shape: Shape | None, why: str) -> Shape:
    if input_shape is None:
        raise InputError(
            f"{why}, so the network's input size is needed: give resize, or input_shape to the "
            "head (--input-shape)"
        )
    return input_shape
