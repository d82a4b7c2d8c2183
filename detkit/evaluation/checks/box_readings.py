"""Find the systematic mistake in one side's boxes, if there is one. Classes play no part."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.diagnosis import Boxes, fit_readings
from detkit.evaluation.checks.sample import MOST_PAIRS, Rows, Sample
from detkit.geometry.boxes import BOX_FORMATS, convert_boxes
from detkit.geometry.coordinates import (
    FRACTIONS,
    UNDOS,
    affine_of,
    inverse,
    move_boxes,
    parse_undo,
    spelled,
    swap_box_axes,
)

# Fits are shares of the most that the sample could reach.
SOUND_FIT = 0.45  # from here on the boxes are where they belong, though perhaps laid out otherwise
FAR_BETTER = 1.5  # times the present fit; or the fit must lack only a third of what it lacks now
GROWTHS = 2 ** np.linspace(-1, 1, 21)  # by which a model's boxes may be too large or too small
LEAST_GAIN, LEAST_GAINING_BOXES, LEAST_GAINING_IMAGES = 0.12, 2, 3
CLEAR_FIT = 0.75  # otherwise the fit must be twice that to other images' objects, which is luck
ALIKE = 0.98  # of another fit
SCALE_ERROR = 0.015  # of a measured scale, as a model's boxes lean one way by a pixel or two
SCOUTED_IMAGES, FINALISTS = 10, 12
LAYOUTS = list(product(BOX_FORMATS, (False, True)))
"""A box format, and whether the axes are swapped."""
SQUARE_INPUTS = (1, 224, 256, 300, 320, *range(384, 833, 32), 896, 960, 1024, 1280, 1536)
OTHER_INPUTS = (
    (640, 352),
    (640, 384),
    (640, 480),
    (512, 288),
    (1000, 600),
    (1088, 608),
    (1280, 736),
    (1333, 800),
)
INPUT_SIZES = np.array([*((side, side) for side in SQUARE_INPUTS), *OTHER_INPUTS], float)
INPUT_SIDES = (300, 550, 600, 1333, *range(32, 4097, 32))
UNMOVED = np.array([1.0, 1, 0, 0])


class Reading(NamedTuple):
    box_format: str
    swap_axes: bool = False
    undo: str | None = None

    @classmethod
    def of(cls, rows: Rows) -> "Reading":
        options = rows.origin.options
        undo = options.get("undo") or (FRACTIONS if options.get("normalized") else None)
        return cls(rows.box_format, bool(options.get("swap_axes")), undo)


class Finding(NamedTuple):
    is_truth: bool
    present: Reading
    better: Reading
    partners: Array
    """Each sampled detection's object under the better reading, or -1."""
    fit: float


class Fitter:
    """Fits the sample under other readings of one side, as its source has the numbers."""

    def __init__(self, sample: Sample, is_truth: bool = False) -> None:
        self.sample, self.is_truth = sample, is_truth
        self.rows = sample.truth if is_truth else sample.found
        self.most = int(np.minimum(sample.truth.counts, sample.found.counts).sum())
        self.partners = np.empty(len(sample.found.boxes), np.int64)
        self.found, self.truth = (
            Boxes(convert_boxes(each.boxes, each.box_format, "xyxy")[None], each.starts)
            for each in (sample.found, sample.truth)
        )
        self.unmoved = np.tile(UNMOVED, (1, sample.image_count, 1))
        self.now = self.fits(np.zeros(1, int), self.unmoved)[0]

    def lay_out(self) -> Array:
        """From here on, the side has a set of corners for each of `LAYOUTS`."""
        present, boxes = Reading.of(self.rows), self.rows.boxes
        if present.undo:
            back = inverse(affine_of(*parse_undo(present.undo), self.sample.image_shapes))
            boxes = move_boxes(boxes, present.box_format, back.repeat(self.rows.counts, axis=0))
        forms = {present.swap_axes: boxes, not present.swap_axes: swap_box_axes(boxes)}
        corners = np.array([convert_boxes(forms[swap], form, "xyxy") for form, swap in LAYOUTS])
        if self.is_truth:
            self.truth = self.truth._replace(corners=corners)
        else:
            self.found = self.found._replace(corners=corners)
        return corners

    def fits(self, layouts: Array, affines: Array, shift: int = 0) -> Array:
        """(reading, image), for as many images as the affines have."""
        both = np.zeros((len(layouts), 2), np.int64)
        both[:, int(self.is_truth)] = layouts
        # To move the objects one way is to move the detections the other: IoU cannot tell.
        affines = np.ascontiguousarray(inverse(affines) if self.is_truth else affines)
        fits = np.empty(affines.shape[:2])
        fit_readings(self.found, self.truth, both, affines, shift, fits, self.partners)
        return fits

    def fit_of(self, reading: Reading) -> float:
        self.lay_out()
        shapes, undo = self.sample.image_shapes, reading.undo
        affines = affine_of(*parse_undo(undo), shapes)[None] if undo else self.unmoved
        layout = LAYOUTS.index((reading.box_format, reading.swap_axes))
        return float(self.fits(np.array([layout]), affines).sum())

    def luck(self, layouts: Array, affines: Array) -> float:
        """The fit to the objects of other images, as if those had each image's own size."""
        count = self.sample.image_count
        shifts = {max(count * third // 3, 1) for third in (0, 1, 2)}
        return max(self._fit_elsewhere(layouts, affines, shift) for shift in shifts)

    def _fit_elsewhere(self, layouts: Array, affines: Array, shift: int) -> float:
        # An untrained head gives every image one box, in fractions or in pixels.
        shapes, in_pixels = self.sample.image_shapes, self.fits(layouts, affines, shift).sum()
        if shapes.all():
            ratios = np.tile((np.roll(shapes, -shift, axis=0) / shapes)[:, ::-1], 2)
            affines = inverse(inverse(affines) * ratios) if self.is_truth else affines * ratios
        return float(max(in_pixels, self.fits(layouts, affines, shift).sum()))

    def fit_of_loose_boxes(self) -> float:
        """The best that growing or shrinking each detection about its center gives. That is a
        weakness of the model, and no mistake in reading it."""
        plain = Fitter(self.sample)
        corners = plain.found.corners[0]
        centers = np.tile(corners[:, :2] + corners[:, 2:], 2) / 2
        plain.found = plain.found._replace(
            corners=centers + (corners - centers) * GROWTHS[:, None, None]
        )
        fits = plain.fits(np.arange(len(GROWTHS)), plain.unmoved.repeat(len(GROWTHS), axis=0))
        return float(fits.sum(axis=1).max())

    @property
    def is_displaced(self) -> bool:
        """Whether the detections lie to one side of their objects, as a model's errors do not."""
        is_paired = self.partners >= 0
        own, fixed = (
            self.found.corners[0, is_paired],
            self.truth.corners[0, self.partners[is_paired]],
        )
        gaps = own - fixed
        sides = np.sign(gaps[:, :2] + gaps[:, 2:]).sum(axis=0)
        # Three quarters of them, and four standard deviations of a fair coin.
        is_one_sided = np.abs(sides).max() > max(len(gaps) / 2, 4 * np.sqrt(len(gaps)))
        return bool(is_one_sided and self.now.sum() <= (1 - LEAST_GAIN) * self.most)

    @property
    def may_hide_a_format(self) -> bool:
        """A good fit can hide a wrong format only where boxes start near the origin."""
        boxes = self.sample.found.boxes
        is_near_origin = boxes[:, :2].sum() < boxes[:, 2:].sum() / 3
        return bool(is_near_origin and self.now.sum() <= (1 - LEAST_GAIN) * self.most)


def better_reading(fitter: Fitter, with_undos: bool = True) -> Finding | None:
    sample, corners = fitter.sample, fitter.lay_out()
    shapes = sample.image_shapes
    # A layout that turns many boxes inside out is not theirs.
    layouts = np.flatnonzero((corners[..., 2:] >= corners[..., :2]).all(axis=2).mean(axis=1) > 0.9)
    pairs = (sample.found.counts * sample.truth.counts)[:SCOUTED_IMAGES].cumsum()
    scouts = max(np.count_nonzero(pairs <= 3 * MOST_PAIRS), 2)
    names, affines = _usual_undos(shapes[:scouts], with_undos and bool(shapes.all()))
    scouted = fitter.fits(layouts.repeat(len(affines)), np.tile(affines, (len(layouts), 1, 1)))
    best = np.argsort(-scouted.sum(axis=1), kind="stable")[:FINALISTS]
    finalists: list[tuple[int, str | None]] = [(layout, None) for layout in layouts.tolist()]
    finalists += [
        (layouts[each // len(names)], spelled(*names[each % len(names)]))
        for each in sorted(best)
        if each % len(names)
    ]
    if with_undos:
        finalists += [
            (each, undo)
            for each in layouts.tolist()
            for undo in _measured_undos(fitter, corners[each])
        ]
    if not finalists:
        return None
    layouts = np.array([layout for layout, _ in finalists])
    affines = np.array(
        [
            affine_of(*parse_undo(undo), shapes) if undo else fitter.unmoved[0]
            for _, undo in finalists
        ]
    )
    fits = fitter.fits(layouts, affines)
    # Of readings that fit about alike, the one with the fewest changes, and then the simplest.
    present, totals = Reading.of(fitter.rows), fits.sum(axis=1)
    readings = [Reading(*LAYOUTS[layout], undo) for layout, undo in finalists]
    near = np.flatnonzero(totals >= ALIKE * totals.max()).tolist()
    chosen = min(near, key=lambda each: _complexity(readings[each], present))
    own = slice(chosen, chosen + 1)
    luck = fitter.luck(layouts[own], affines[own])
    if not _is_far_better(fits[chosen], fitter, luck):
        return None
    # One box for all images fits objects that fill them after a resize, but any image's alike.
    if readings[chosen].undo and totals[chosen] < luck + max(fitter.most - luck, 1) / 10:
        return None
    # Several changes at once have so many ways to fit by chance that they must explain much.
    if (
        _complexity(readings[chosen], present)[0] > 1
        and totals[chosen] < SOUND_FIT / 2 * fitter.most
    ):
        return None
    fitter.fits(layouts[own], affines[own])
    return Finding(fitter.is_truth, present, readings[chosen], fitter.partners, totals[chosen])


def _complexity(reading: Reading, present: Reading) -> tuple[int, int]:
    changes = sum(new != old for new, old in zip(reading, present, strict=True))
    if reading.undo in (None, FRACTIONS):
        return changes, -1
    undo, size = parse_undo(reading.undo or "")
    return changes, list(UNDOS.values()).index(undo) + len(UNDOS) * int(size[0] != size[1])


def _is_far_better(fits: Array, fitter: Fitter, luck: float) -> bool:
    then, now, most = fits.sum(), fitter.now.sum(), fitter.most
    gaining_images = (fits > fitter.now + 0.5).sum()
    return bool(
        (then >= FAR_BETTER * now or 3 * (most - then) <= most - now)
        and then - now >= max(LEAST_GAINING_BOXES, LEAST_GAIN * most)
        and gaining_images >= min(LEAST_GAINING_IMAGES, len(fits))
        and (then >= CLEAR_FIT * most or then >= 2 * luck + LEAST_GAINING_BOXES)
        and then > (1 + LEAST_GAIN) * fitter.fit_of_loose_boxes()
    )


def _usual_undos(shapes: Array, has_sizes: bool) -> tuple[list[tuple[str, Any]], Array]:
    """Each one's name and size, and its affine for each image. The first changes nothing."""
    names: list[tuple[str, Any]] = [("", None)]
    affines = [np.tile(UNMOVED, (1, len(shapes), 1))]
    for name, undo in UNDOS.items():
        if has_sizes and name != "scale":
            sizes = INPUT_SIZES if undo.takes_size and name != "stretch" else INPUT_SIZES[:1]
            names += [(name, size if undo.takes_size else None) for size in sizes]
            affines.append(affine_of(undo, sizes[:, None], shapes))
    return names, np.concatenate(affines)


def _pairs(fitter: Fitter, most_detections: int, most_objects: int) -> tuple[Array, Array, Array]:
    """Of each image's first detections and objects: its index, and the two rows."""
    grid = np.indices((most_detections, most_objects)).reshape(2, -1)
    sample = fitter.sample
    exists = (grid[0] < sample.found.counts[:, None]) & (grid[1] < sample.truth.counts[:, None])
    images, cells = np.nonzero(exists)
    return (
        images,
        fitter.found.starts[images] + grid[0, cells],
        fitter.truth.starts[images] + grid[1, cells],
    )


def _measured_undos(fitter: Fitter, corners: Array) -> Iterator[str]:
    """A scale moves a box's far corner and its size alike, which few wrong pairs do."""
    images, detections, objects = _pairs(
        fitter, 3, min(fitter.sample.truth.counts.max(), MOST_PAIRS // 3)
    )
    own, fixed = (
        (corners[objects], fitter.found.corners[0, detections])
        if fitter.is_truth
        else (corners[detections], fitter.truth.corners[0, objects])
    )
    with np.errstate(all="ignore"):
        ratios = np.log(own[:, 2:] / fixed[:, 2:])
        gaps = np.abs(np.log((own[:, 2:] - own[:, :2]) / (fixed[:, 2:] - fixed[:, :2])) - ratios)
    agrees = (gaps < 0.15).all(axis=1) & (np.abs(ratios) < 15).all(axis=1)
    ratios, shapes = ratios[agrees], fitter.sample.image_shapes[images[agrees], ::-1]
    for name, votes in [
        ("scale", ratios),
        *([("stretch", ratios + np.log(shapes))] if shapes.all() else []),
    ]:
        if len(votes) >= LEAST_GAINING_IMAGES:
            votes = votes[:: len(votes) // 100 + 1]
            is_near = (np.abs(votes[:, None] - votes) < 0.03).all(axis=2)
            size = np.exp(np.median(votes[is_near[is_near.sum(axis=1).argmax()]], axis=0))
            if abs(size[0] / size[1] - 1) < 2 * SCALE_ERROR:
                size[:] = size.mean()
            yield spelled(name, np.array([_rounded(each) for each in size]))


def _rounded(value: float) -> float:
    """To what a person would have chosen, if that is within the error of measuring."""
    inverted = 1 / max(round(1 / value / 32) * 32, round(1 / value) if value > 0.04 else 0, 1)
    if value < 10:
        usuals = [inverted, float(f"{value:.1g}"), round(value * 4) / 4, float(f"{value:.2g}")]
    else:  # percent, thousandths, or a network's input
        usuals = [100, 1000, min(INPUT_SIDES, key=lambda side: abs(side - value))]
    close = (usual for usual in usuals if abs(usual / value - 1) < SCALE_ERROR)
    return next(close, float(f"{value:.4g}"))


def fits_image_by_image(fitter: Fitter) -> bool:
    """Whether each image's boxes fit after a scale and a shift of their own, as from a letterbox.

    Each pair of a detection and an object proposes those, and the other detections judge it.
    """
    count, results = fitter.sample.image_count, []
    grid = np.indices((2, 12)).reshape(2, -1, 1)
    detections = fitter.found.starts[:-1] + grid[0] % fitter.sample.found.counts
    for shift in (0, count // 2):
        others = (np.arange(count) + shift) % count
        objects = fitter.truth.starts[others] + grid[1] % fitter.sample.truth.counts[others]
        own, fixed = fitter.found.corners[0, detections], fitter.truth.corners[0, objects]
        with np.errstate(all="ignore"):
            factors = (fixed[..., 2:] - fixed[..., :2]) / (own[..., 2:] - own[..., :2])
            affines = np.concatenate([factors, fixed[..., :2] - own[..., :2] * factors], axis=-1)
        fits = fitter.fits(np.zeros(len(affines), int), np.nan_to_num(affines), shift)
        results.append((fits.max(axis=0) - 1).clip(0))
    then, luck = results[0].sum(), results[1].sum()
    least = max(
        3 * luck + 2 * LEAST_GAINING_BOXES, 2 * fitter.now.sum(), LEAST_GAIN * (fitter.most - count)
    )
    is_widespread = (results[0] > 0.5).sum() >= 2 * LEAST_GAINING_IMAGES
    return bool(then >= least and is_widespread and then > fitter.fit_of_loose_boxes())
