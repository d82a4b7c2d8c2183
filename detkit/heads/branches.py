"""The extra channels of segment, pose and OBB models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detkit._core.arrays import Array, ArrayLike, Shape, as_count, as_shape
from detkit._core.errors import InputError
from detkit.heads.base import AngleBranch, Branch, Head, MaskBranch, PoseBranch, known, shapes_of


@dataclass(frozen=True, kw_only=True, eq=False)
class BranchingHead(Head):
    """A head whose rows may end in mask coefficients, keypoints or an angle."""

    masks: int = 0
    """The number of mask coefficients, usually 32. The prototypes are one more output."""
    keypoints: tuple[int, int] | None = None
    """The number of keypoints, and their 2 or 3 numbers each: (17, 3) for COCO."""
    oriented: bool = False
    """Each row ends in the angle of an oriented box."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(masks=as_count(self.masks, "masks"))
        if self.keypoints is not None:
            if np.shape(self.keypoints) != (2,) or self.keypoints[1] not in (2, 3):
                raise InputError(f"keypoints must be (count, 2 or 3); got {self.keypoints!r}")
            self._set(keypoints=as_shape(self.keypoints, "keypoints"))
        if bool(self.masks) + bool(self.keypoints) + bool(self.oriented) > 1:
            raise InputError("a head has at most one of masks, keypoints and oriented")

    @property
    def branch_width(self) -> int:
        count, dimensions = self.keypoints or (0, 0)
        return self.masks + count * dimensions + bool(self.oriented)

    def split_prototypes(
        self, outputs: Sequence[Array], input_shape: Shape | None
    ) -> tuple[Sequence[Array], Array | None]:
        """The other outputs, and the prototypes as (batch, coefficient, y, x)."""
        if not self.masks:
            return outputs, None
        for index in sorted(range(len(outputs)), key=lambda index: (-outputs[index].ndim, -index)):
            maps = outputs[index][None] if outputs[index].ndim == 3 else outputs[index]
            if len(outputs) > 1 and maps.ndim == 4 and self.masks in (maps.shape[1], maps.shape[3]):
                others = [*outputs[:index], *outputs[index + 1 :]]
                readings = [
                    each for each in (maps, np.moveaxis(maps, 3, 1)) if each.shape[1] == self.masks
                ]
                if len(readings) == 2 and maps.shape[2] != self.masks:
                    height, width = known(input_shape, "the prototypes fit either layout")
                    readings.sort(
                        key=lambda each: abs(each.shape[2] * width - each.shape[3] * height)
                    )
                return others, readings[0]
        raise InputError(
            f"this head also takes prototypes, (batch, {self.masks}, height, width); got "
            f"{shapes_of(outputs)}"
        )

    def split_branch(
        self,
        rows: Array,
        prototypes: Array | None,
        origin: ArrayLike = 0.0,
        unit: ArrayLike = 1.0,
        logits: bool = False,
    ) -> tuple[Array, Branch | None]:
        """The channels before the branch, and the branch."""
        if not self.branch_width:
            return rows, None
        rest, values = rows[..., : -self.branch_width], rows[..., -self.branch_width :]
        if prototypes is not None:
            return rest, MaskBranch(values, prototypes)
        if self.keypoints:
            return rest, PoseBranch(values, self.keypoints[1], origin, unit, logits)
        return rest, AngleBranch(values, logits)
