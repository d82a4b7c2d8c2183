"""Instance masks, held as runs of pixels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from detkit._core.arrays import Array, ArrayLike, Shape, as_array
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit._kernels import masks as kernels
from detkit._kernels.shapes import MASKS, Shapes
from detkit.geometry import rle


@dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """Any number of masks, of any sizes, in a small fraction of their pixels' memory.

    `masks[i]` is a boolean (height, width) array, and `np.asarray(masks)` stacks masks of one size.
    Indexing with a slice, a mask or indices gives `Masks`.
    """

    spans: Array
    """(start, stop) of foreground pixels, which are numbered down each column in turn."""
    bounds: Array
    """(mask, 2): the rows of `spans` that are each mask's."""
    shapes: Array
    """(N, 2): each mask's height and width."""

    @classmethod
    def from_edges(cls, edges: Sequence[Array], shapes: ArrayLike) -> Self:
        """From each mask's flat starts and stops, and one shape or one for each."""
        spans = np.concatenate([np.empty(0, np.int32), *edges], dtype=np.int32).reshape(-1, 2)
        sizes = np.broadcast_to(np.array(shapes, np.int64).reshape(-1, 2), (len(edges), 2))
        return cls._of(Ragged.of_lengths(spans, [len(each) // 2 for each in edges]), sizes.copy())

    @classmethod
    def from_arrays(cls, masks: Iterable[ArrayLike]) -> "Masks":
        """Encode masks that are given as pixels.

        Args:
            masks: An (N, height, width) array of 0 and 1 (or 255), or a list of masks of any sizes.

        Returns:
            The masks.

        Raises:
            InputError: If a shape is wrong, or a mask is not binary.
        """
        return as_masks(masks)

    @classmethod
    def from_rle(cls, records: Iterable[Mapping[str, Any]]) -> Self:
        """Read COCO's run-length encoding (RLE).

        Args:
            records: For each mask, a dict of "size" and "counts", compressed or not.

        Returns:
            The masks.

        Raises:
            InputError: If a record is not valid RLE.
        """
        listed = list(records)
        if not all(isinstance(each, dict) for each in listed):
            raise InputError('expected a list with a dict of "size" and "counts" for each mask')
        return cls.from_coco(listed, np.zeros((len(listed), 2)))

    @classmethod
    def from_coco(cls, segmentations: Sequence[Any], image_shapes: Array) -> Self:
        """Read the "segmentation" of COCO annotations.

        Args:
            segmentations: For each mask, an RLE dict or a list of polygons.
            image_shapes: (N, 2): the height and width at which each one's polygons are drawn.

        Returns:
            The masks.

        Raises:
            InputError: If a segmentation is not valid.
        """
        return cls.from_coded(rle.by_coding(segmentations, image_shapes))

    @classmethod
    def from_coded(cls, groups: Sequence[rle.Coded], numbers: Array | None = None) -> Self:
        return cls._of(*rle.decode_all(groups, numbers))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join several sets of masks.

        Args:
            parts: One or more `Masks`.

        Returns:
            The masks of all the parts, in turn.
        """
        spans = Ragged.concatenate([part._rows for part in parts])
        return cls._of(spans, np.concatenate([part.shapes for part in parts]))

    @classmethod
    def _of(cls, spans: Ragged, shapes: Array) -> Self:
        return cls(spans.values, spans.bounds, shapes)

    @property
    def _rows(self) -> Ragged:
        return Ragged(self.spans, self.bounds)

    def to_rle(self) -> list[dict[str, Any]]:
        """Encode the masks as COCO's compressed RLE.

        Returns:
            For each mask, a dict of "size" and "counts". The counts are text, as in a results file.
        """
        masks = zip(self._rows.rows(), self.shapes.tolist(), strict=True)
        return [rle.encode(spans, height, width) for spans, (height, width) in masks]

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, rows: ArrayLike) -> Any:
        if isinstance(rows, int | np.integer):
            return np.asarray(self[[rows]])[0]
        return self._of(self._rows[rows], self.shapes[rows].copy())

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        height, width = common_shape(self)
        pixels = np.zeros((len(self), width * height), bool)
        kernels.paint_spans(self.spans, self.bounds, pixels)
        return np.asarray(pixels.reshape(len(self), width, height).swapaxes(1, 2), dtype)

    def __repr__(self) -> str:
        return f"<Masks: {len(self)}>"

    @cached_property
    def measured(self) -> Shapes:
        boxes, areas = np.zeros((len(self), 4)), np.empty(len(self))
        kernels.measure_spans(self.spans, self.bounds, self.shapes, boxes, areas)
        return Shapes(MASKS, boxes, areas, spans=self.spans, bounds=self.bounds)

    @property
    def boxes(self) -> Array:
        """(N, 4): the corners of each mask's enclosing box; zeros for an empty mask."""
        return self.measured.boxes

    @property
    def areas(self) -> Array:
        """(N,): the number of pixels in each mask."""
        return self.measured.areas


def common_shape(*all_masks: Masks) -> Shape:
    shapes = np.concatenate([masks.shapes for masks in all_masks])
    if (other := (shapes != shapes[:1]).any(axis=1)).any():
        sizes = " and ".join(str(tuple(shapes[row].tolist())) for row in (0, other.argmax()))
        raise InputError(f"these masks must be of one size, but they have shapes {sizes}")
    return (int(shapes[0, 0]), int(shapes[0, 1])) if len(shapes) else (0, 0)


def check_mask_shape(shape: Sequence[int]) -> None:
    if not (min(shape) > 0 and shape[0] * shape[1] <= rle.MAX_PIXELS):
        raise InputError(f"a mask must have 1 to 2**31 - 1 pixels; got shape {tuple(shape)}")


def as_masks(masks: Masks | Iterable[ArrayLike], name: str = "masks") -> Masks:
    """From (N, height, width) or (N, 1, height, width) of 0 and 1, a list of masks, or RLE."""
    if isinstance(masks, Masks):
        return masks
    if isinstance(masks, list | tuple) and masks and isinstance(masks[0], Mapping):
        return Masks.from_rle(masks)
    if not isinstance(masks, list | tuple):
        masks = as_array(masks, name)
        if masks.ndim < 3 and masks.shape != (0,):
            raise InputError(f"{name} must have shape (N, height, width), not {masks.shape}")
    pixels = (_as_pixels(mask, name) for mask in masks)
    traced = [(edges_of(mask), mask.shape) for mask in pixels]
    return Masks.from_edges([edges for edges, _ in traced], [shape for _, shape in traced])


def _as_pixels(mask: ArrayLike, name: str) -> Array:
    pixels = as_array(mask, name)
    pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels
    if pixels.ndim != 2 or pixels.dtype.kind not in "biuf":
        raise InputError(f"each of {name} must be (height, width) of 0 and 1, not {pixels.shape}")
    check_mask_shape(pixels.shape)
    if pixels.dtype == bool:
        return pixels
    foreground: Array = pixels != 0
    peak = pixels.max()
    if (peak != 1 and peak != 255 and peak != 0) or (foreground != (pixels == (peak or 1))).any():
        raise InputError(
            f"{name} must hold only 0 and 1 (or 255): threshold them, as in masks > 0.5"
        )
    return foreground


def edges_of(pixels: Array, corner: tuple[int, int] = (0, 0), height: int | None = None) -> Array:
    """The span edges of boolean pixels, placed at (top, left) in a mask of the given height."""
    if height is None and pixels.T.flags.c_contiguous:  # already column by column
        return np.flatnonzero(np.diff(pixels.ravel("F"), prepend=False, append=False))
    height = height or len(pixels)
    rows = (pixels if pixels.flags.carray else pixels.copy()).view(np.uint8)
    return kernels.find_spans(rows, corner[1] * height + corner[0], height)
