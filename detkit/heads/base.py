"""The terms in which every head describes its outputs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, TypeAlias

from detkit._core.advice import by_interface
from detkit._core.arrays import Array, ArrayLike, Shape, as_count, as_shape
from detkit._core.errors import InputError, option

Activation: TypeAlias = Literal["identity", "sigmoid", "exp", "square", "squared_sigmoid"]


@dataclass(frozen=True, eq=False)
class MaskBranch:
    """A mask is where `values . prototypes` is positive, inside the box."""

    values: Array
    """A view of each row's mask coefficients."""
    prototypes: Array
    """A view of a whole output, as (batch, coefficient, y, x). It covers the input."""


@dataclass(frozen=True, eq=False)
class PoseBranch:
    """Each keypoint is (x, y) or (x, y, visibility), and lies at `origin + (x, y) * unit`."""

    values: Array
    """A view of each row's keypoints, one after another in the last axis."""
    dimensions: int
    """The numbers for each keypoint: 2 or 3."""
    origin: ArrayLike = 0.0
    """The (x, y) that keypoints are measured from, in input pixels."""
    unit: ArrayLike = 1.0
    """The input pixels that a value of 1 stands for, as (x, y)."""
    is_logit: bool = False
    """Whether the visibility still needs a sigmoid."""


@dataclass(frozen=True, eq=False)
class AngleBranch:
    """Turns the box by so many radians: about its center, or in the "ltrb" form its origin."""

    values: Array
    """A view of each row's angle, as one channel."""
    is_logit: bool = False
    """Whether the angle is (sigmoid(value) - 1/4) * pi."""


Branch: TypeAlias = MaskBranch | PoseBranch | AngleBranch


@dataclass(frozen=True, eq=False)
class Screen:
    """Suspects an image if `needed` of `row_count` rows have a statistic from `low` to `high`.

    By default a quarter is enough: it seldom misses what holds for most rows.
    """

    view: Array
    """The view of an output whose rows are sampled."""
    statistic: Literal["sum", "greatest", "least", "magnitude", "evenness", "shorter side"]
    """What is computed from each row's channels."""
    low: float = -math.inf
    """The lowest suspect value."""
    high: float = math.inf
    """The highest suspect value."""
    row_count: int = 8
    """How many rows are sampled."""
    needed: int = 2
    """How many of them must be suspect."""


@dataclass(frozen=True, eq=False)
class LayoutCheck:
    """A test for outputs that belong to another head."""

    screen: Screen
    """The quick test that picks the suspect images."""
    views: tuple[Array, ...]
    """The views of the outputs that `judge` needs."""
    judge: Callable[..., str | None]
    """Gets a (row, channel) sample of each view of a suspect image. It returns the fault in words,
    or None.
    """
    second_screen: Screen | None = None
    """Spares the judge what passes the first screen by chance."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Level:
    """Rows of predictions that are decoded alike.

    Its arrays are views of the outputs, made by slicing, reshaping and
    transposing. Each has the batch first, its channels last, and one to three axes of rows between
    them: (anchor, y, x) on a grid. Equal scores keep that order.

    With four box numbers (a, b, c, d), the box in input pixels is, by `box_form`:

    - "cxcywh": center `origin + center_activation(a, b) * unit`, size
      `size_activation((c, d) * size_gain) * anchor`;
    - "xyxy": corners `origin + (a, b) * unit` and `origin + (c, d) * unit`;
    - "ltrb": corners `origin - (a, b) * unit` and `origin + (c, d) * unit`.

    `origin`, `unit` and `anchor` hold (x, y) pairs and broadcast against the axes of rows. More
    than four box channels are four distributions over bins (DFL).
    """

    boxes: Array | None
    """The box numbers of each row. None where the priors are the boxes: all four are then 0."""
    scores: Array
    """The scores of each row, with a channel for each class."""
    objectness: Array | None = None
    """One channel of the same output as `scores`, by which they are multiplied."""
    centerness: Array | None = None
    """One channel of any output, activated like `scores`. The score is their geometric mean."""
    background: Array | None = None
    """One channel beside `scores` that enters their softmax, but is no class."""
    labels: Array | None = None
    """Each row's class, where the model has chosen it. `scores` then has one channel."""
    first_class: int = 0
    """The number of the class in the first channel of `scores`."""
    branch: Branch | None = None
    """Each row's mask coefficients, keypoints or angle, if it has any."""
    score_activation: Literal["identity", "unbounded", "sigmoid", "softmax"] = "identity"
    """Probabilities take "identity", and scores that may leave 0 to 1 "unbounded".
    With either kind of logit, objectness gets a sigmoid."""
    box_form: Literal["cxcywh", "xyxy", "ltrb"] = "cxcywh"
    """How the four box numbers make a box: see the formulas above."""
    center_activation: Activation = "identity"
    """The function that is applied to the two center numbers."""
    size_activation: Activation = "identity"
    """The function that is applied to the two size numbers."""
    size_gain: float = 1.0
    """What the size numbers are multiplied by, before their activation."""
    size_limit: float = math.inf
    """A cap on what enters the size activation."""
    clip_to: Shape | None = None
    """Clip boxes to this shape before NMS."""
    origin: ArrayLike = 0.0
    """The (x, y) that each row's box is measured from, in input pixels."""
    unit: ArrayLike = 1.0
    """The input pixels that a box number of 1 stands for, as (x, y)."""
    anchor: ArrayLike = 1.0
    """The (width, height) that each row's size is multiplied by, in input pixels."""
    expects: Literal["pixels", "fractions", "offsets", "cells"] | None = None
    """What the raw box numbers should look like, so that another kind is refused."""
    checks: tuple[LayoutCheck, ...] = ()
    """Tests for another model's output, which run on every image."""
    reusable: bool = True
    """False if the description rests on the outputs' values, and not on their shapes alone."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Head(ABC):
    """How to read one kind of detector. An option that is out of range raises `InputError`."""

    input_shape: Shape | None = None
    """The network's (height, width). Where it is needed and not given, `resize` supplies it."""
    num_classes: int | None = None
    """The number of classes. It is checked against the outputs, or else read from their shape."""

    USES_NMS: ClassVar[bool] = True
    """False for a model that makes no duplicates, or has removed them."""
    ALWAYS_MULTI_LABEL: ClassVar[bool] = False
    """A box is a candidate under every class that passes, whatever `multi_label` says."""
    OUTPUT_NAMES: ClassVar[tuple[str, ...]] = ()
    """The entries to take, where the outputs come as a mapping that has them."""
    OTHER_OUTPUT_NAMES: ClassVar[tuple[str, ...]] = ()
    """The entries to take from a mapping that lacks `OUTPUT_NAMES`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if "bool" in str(field.type) and isinstance(value := getattr(self, field.name), str):
                raise InputError(f"{field.name} must be true or false; got {value!r}")
        if self.input_shape is not None:
            self._set(input_shape=as_shape(self.input_shape, "input_shape"))
        if self.num_classes is not None:
            self._set(num_classes=as_count(self.num_classes, "num_classes", least=1))

    def _set(self, **fields: object) -> None:
        """Store options in a checked, hashable form."""
        vars(self).update(fields)

    @abstractmethod
    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        """Describe the outputs. It is called once for each set of shapes.

        Args:
            outputs: The model's outputs, batch first.
            input_shape: The network's (height, width), in pixels, if it is known.

        Returns:
            A `Level` for each group of rows that are decoded alike.

        Raises:
            InputError: If the outputs do not fit this head.
        """

    def arrange(self, outputs: list[Array]) -> list[Array]:
        """Rearrange the outputs, for the rare layout that no view can describe.

        Args:
            outputs: The model's outputs.

        Returns:
            Contiguous outputs, batch first. By default they are unchanged.
        """
        return outputs

    def most_detections(self, levels: Sequence[Level]) -> int | None:
        """A cap on detections that is part of the model.

        Args:
            levels: What `levels` gave.

        Returns:
            The most detections for an image. By default None, which is no cap.
        """
        return None

    def needs_nms(self, levels: Sequence[Level]) -> bool:
        """Whether `postprocess` runs NMS.

        Args:
            levels: What `levels` gave.

        Returns:
            `USES_NMS`, unless an option or the outputs decide.
        """
        return self.USES_NMS

    def keeps_every_class(self) -> bool:
        """Whether a box is a candidate under every class that passes.

        Returns:
            `ALWAYS_MULTI_LABEL`, unless an option decides.
        """
        return self.ALWAYS_MULTI_LABEL


@dataclass(frozen=True, kw_only=True, eq=False)
class OptionalNms(Head):
    """A head that runs no NMS unless it is told to."""

    nms: bool = False
    """Run NMS all the same, as OWL and Grounding DINO need."""

    USES_NMS = False
    """False, since `nms` decides."""

    def needs_nms(self, levels: Sequence[Level]) -> bool:
        return self.nms


@dataclass(frozen=True, kw_only=True, eq=False)
class PackingHead(Head):
    """A head whose outputs are so small that it copies them into one array on every call."""

    @abstractmethod
    def pack(self, outputs: Mapping[str, Array]) -> Array:
        """The one output that `levels` gets.

        Args:
            outputs: By name, or by position as text. Those with a scale are dequantized, and
                other integers are left as they are.

        Returns:
            An array with the batch first.
        """


def shapes_of(outputs: Sequence[Array]) -> str:
    return ", ".join(str(output.shape) for output in outputs)


def with_batch(output: Array, ndim: int, layout: str) -> Array:
    """The output with `ndim` axes: a single image may come without its batch axis."""
    if output.ndim not in (ndim - 1, ndim):
        raise InputError(f"this head expects shape {layout}; got {output.shape}")
    return output if output.ndim == ndim else output[None]


def only_output(outputs: Sequence[Array], layout: str) -> Array:
    if len(outputs) != 1:
        raise InputError(
            f"this head takes one output, {layout}; got {shapes_of(outputs)}. One feature map for "
            "each level needs a raw head, such as 'yolov8-raw' or 'yolov5-raw', and prototypes a "
            "head with masks, such as 'yolov8-seg'"
        )
    return outputs[0]


def known(input_shape: Shape | None, why: str) -> Shape:
    if input_shape is None:
        raise InputError(
            f"{why}, so the network's input size is needed: give "
            + by_interface("resize=, or input_shape= to the head", option("input_shape"))
        )
    return input_shape
