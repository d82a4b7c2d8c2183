"""How far two models, or two labelers, agree. No ground truth is needed."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array, as_number
from detkit._core.errors import InputError, a_few, blaming, check_choice, counted, warn
from detkit._core.files import PathLike
from detkit._core.shown import Shown
from detkit.analysis.alignment import FEWEST_TO_CHECK, Alignment, align
from detkit.evaluation.join import Join
from detkit.evaluation.matching import one_to_one
from detkit.evaluation.protocols import Protocol, as_match_threshold
from detkit.evaluation.similarities import similarities_of
from detkit.formats.unpaired import Unpaired, as_unpaired
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id

CAUSES = ("class", "score", "moved", "image", "absent")
CLASS, SCORE, MOVED, IMAGE, ABSENT, KEPT, BELOW = range(7)
OUTCOMES = (*CAUSES, "kept", "below")
NEARBY = 0.1  # the IoU from which the breakdown of errors, too, calls a box badly placed
HARDLY_ANY = 0.2  # of the smaller side; even unrelated detectors share more


class AgreementRows(NamedTuple):
    """What became of each row of one side's table."""

    outcome: Array
    """For each row: "kept", "below" (the score threshold), or the cause for which it is lost or
    new.
    """
    partner: Array
    """The other side's row that it was paired with; -1 for none."""
    iou: Array
    """The IoU with that row; NaN for none."""


@dataclass(frozen=True)
class AgreementCounts:
    """What two sides have in common, in one class or in all."""

    kept: int
    """Boxes that both have: above the score threshold, of one class, and overlapping enough."""
    lost: int
    """The other boxes of a."""
    new: int
    """The other boxes of b."""
    mean_iou: float
    """The mean IoU of the kept pairs; NaN without any."""
    score_shift: float
    """The mean of b's score less a's, over the kept pairs; NaN unless both sides have scores."""


class ImageAgreement(NamedTuple):
    """The counts of `agreement` on one image."""

    image_id: Id
    """The image's id in a, or in b where a lacks the image."""
    name: str
    """The image's name, from the same side."""
    kept: int
    """Boxes that both sides have."""
    lost: int
    """The other boxes of a."""
    new: int
    """The other boxes of b."""


@dataclass(frozen=True, eq=False)
class Agreement(AgreementCounts, Shown):
    """The outcome of `agreement`."""

    lost_by_cause: dict[str, int]
    """How many of the lost boxes b has in another "class", with too low a "score", or "moved" to a
    smaller IoU; and how many lie on an "image" that b lacks, or are "absent" from it."""
    new_by_cause: dict[str, int]
    """The same for the new boxes, and what a has of them."""
    per_class: dict[Id, AgreementCounts] = field(repr=False)
    """The counts of each class that has a box above the score threshold."""
    class_names: dict[Id, str] = field(repr=False)
    """By a's ids. A class that only b has a name for goes by that name."""
    class_changes: list[tuple[str, str, int]] = field(repr=False)
    """The class in a, the class in b, and how often; the commonest first."""
    worst_images: list[ImageAgreement] = field(repr=False)
    """Every image with a lost or new box; the one with most first."""
    image_count: int
    """The number of images, of both sides together."""
    only_in_a: list[str] = field(repr=False)
    """The images that b does not mention, and on which a has a box that counts."""
    only_in_b: list[str] = field(repr=False)
    """The images that a does not mention, and on which b has a box that counts."""
    rows_a: AgreementRows = field(repr=False)
    """What became of each row of a."""
    rows_b: AgreementRows = field(repr=False)
    """What became of each row of b."""
    iou_threshold: float
    """The least IoU of a kept pair."""
    score_threshold: float
    """Scores must be greater. Labels always count."""
    has_scores: tuple[bool, bool] = field(repr=False)
    """Whether a and b have scores. Labels have none."""
    sources: tuple[str, str] = field(repr=False)
    """How a and b were read."""
    joined_by: dict[str, str] = field(repr=False)
    """For "images" and "classes": "name" or "id"."""
    warnings: list[str]
    """What you should know before quoting the counts."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""


def agreement(
    a: Detections | GroundTruth | PathLike | Unpaired,
    b: Detections | GroundTruth | PathLike | Unpaired,
    iou_threshold: float = 0.5,
    score_threshold: float = 0.25,
    *,
    iou_type: str | None = None,
    join_images: str | None = None,
) -> Agreement:
    """Count the boxes of a that b has kept or lost, and those that are new in b.

    Images and classes are joined by name where both sides have names, and else by id. Boxes are
    paired one to one, the closest first.

    Args:
        a: Detections, or labels without scores: a table or a path.
        b: The same, of the same images.
        iou_threshold: The least IoU of a kept pair.
        score_threshold: Only greater scores count. The others tell why a box is lost or new.
        iou_type: "bbox", "segm" or "obb". By default "bbox", unless both have oriented boxes.
        join_images: "id" or "name", where both would fit.

    Returns:
        The counts, their causes, and the same by class and by image. Its `warnings` are also
        raised, as `DetkitWarning`.

    Raises:
        InputError: If a side cannot be read, or its images or classes cannot be joined for sure.
    """
    iou, score = as_match_threshold(iou_threshold), as_number(score_threshold, "score_threshold")
    if iou_type is not None:
        check_choice("iou_type", iou_type, ("bbox", "segm", "obb"))
    sides = []
    for name, source in (("a", a), ("b", b)):
        with blaming(name):
            sides.append(as_unpaired(source, iou_type))
    first, second = sides
    is_oriented = first.found.has("polygons") and second.found.has("polygons")
    aligned = align(first, second, join_images)
    counts = [
        (each.found.scores > score) if each.has_scores else np.ones(len(each.found), bool)
        for each in sides
    ]
    rows = _pair(aligned, counts, iou_type or ("obb" if is_oriented else "bbox"), iou)
    found = _summed_up(first, second, aligned, rows, iou, score)
    _refuse_other_numbering(found, sides)
    found.warnings.extend(_warnings(found, sides, aligned))
    warn(found.warnings)
    return found


def _pair(
    aligned: Alignment, counts: list[Array], iou_type: str, iou: float
) -> list[AgreementRows]:
    """With outcomes as numbers. Each round explains some of what the ones before left over."""
    joined = aligned.joined
    a, b = (
        AgreementRows(
            np.where(own, np.where(is_on_other[side.images], ABSENT, IMAGE), BELOW),
            np.full(len(own), -1),
            np.full(len(own), np.nan),
        )
        for own, side, is_on_other in zip(
            counts, (joined.truth, joined.found), (aligned.in_b, aligned.in_a), strict=True
        )
    )
    for outcome, state_a, state_b in (
        (KEPT, ABSENT, ABSENT),
        (CLASS, ABSENT, ABSENT),
        (SCORE, ABSENT, BELOW),
        (SCORE, BELOW, ABSENT),
        (MOVED, ABSENT, ABSENT),
    ):
        free_a, free_b = a.outcome == state_a, b.outcome == state_b
        if not (free_a.any() and free_b.any()):
            continue
        if outcome == CLASS:
            rest = joined.across_classes(free_a, free_b)
        else:
            rest = replace(joined, truth=joined.truth.only(free_a), found=joined.found.only(free_b))
        least = min(iou, NEARBY) if outcome == MOVED else iou
        protocol = Protocol(iou_type=iou_type, iou_thresholds=[least], area_ranges={})
        rows_a, rows_b, ious = _closest_first(rest, free_a, protocol)
        for side, own, other, state in ((a, rows_a, rows_b, state_a), (b, rows_b, rows_a, state_b)):
            side.outcome[own] = BELOW if state == BELOW else outcome
            side.partner[own], side.iou[own] = other, ious
    return [a, b]


def _closest_first(joined: Join, free_a: Array, protocol: Protocol) -> tuple[Array, Array, Array]:
    """The rows of a and b that match, and their IoU. Scores are what changed, so IoU ranks."""
    pairs = similarities_of(joined, protocol).pairs
    closeness = np.zeros(len(joined.found_table))
    np.maximum.at(closeness, pairs.found_rows, pairs.values)
    chosen = one_to_one(joined, pairs, closeness, free_a, protocol)
    return chosen.truth_rows, chosen.found_rows, chosen.values


def _summed_up(
    a: Unpaired,
    b: Unpaired,
    aligned: Alignment,
    rows: list[AgreementRows],
    iou: float,
    score: float,
) -> Agreement:
    joined, (rows_a, rows_b) = aligned.joined, rows
    kept, lost, new = rows_a.outcome == KEPT, rows_a.outcome < KEPT, rows_b.outcome < KEPT
    shifts = b.found.scores[rows_a.partner[kept]].astype(float) - a.found.scores[kept]
    shifts = shifts if a.has_scores and b.has_scores else np.full(len(shifts), np.nan)

    def tally(of_a: Array, of_b: Array, count: int) -> Array:
        groups = of_a[kept], of_a[lost], of_b[new]
        return np.column_stack([np.bincount(each, minlength=count) for each in groups])

    def overlap(counts: Array, sums: Array) -> AgreementCounts:
        means = sums / counts[0] if counts[0] else np.full(2, math.nan)
        return AgreementCounts(*counts.tolist(), *means.tolist())

    class_names = joined.id_index.class_names
    by_class = tally(joined.truth.classes, joined.found.classes, len(class_names))
    sums = np.column_stack(
        [
            np.bincount(joined.truth.classes[kept], values, len(class_names))
            for values in (rows_a.iou[kept], shifts)
        ]
    )
    by_image = tally(joined.truth.images, joined.found.images, len(aligned.image_ids))
    changes = by_image[:, 1:].sum(axis=1)
    worst = np.argsort(-changes, kind="stable")[: np.count_nonzero(changes)].tolist()
    names, changed = list(class_names.values()), rows_a.outcome == CLASS
    swaps = Counter(
        zip(
            joined.truth.classes[changed].tolist(),
            joined.found.classes[rows_a.partner[changed]].tolist(),
            strict=True,
        )
    )
    only_in_a, only_in_b = (
        [aligned.image_names[each] for each in np.flatnonzero(~is_on_other & (changes > 0))]
        for is_on_other in (aligned.in_b, aligned.in_a)
    )
    return Agreement(
        **vars(overlap(by_class.sum(axis=0), sums.sum(axis=0))),
        lost_by_cause=_by_cause(rows_a),
        new_by_cause=_by_cause(rows_b),
        per_class={
            key: overlap(counts, own)
            for key, counts, own in zip(class_names, by_class, sums, strict=True)
            if counts.any()
        },
        class_names=class_names,
        class_changes=[(names[old], names[now], n) for (old, now), n in swaps.most_common()],
        worst_images=[
            ImageAgreement(aligned.image_ids[each], aligned.image_names[each], *counts)
            for each, counts in zip(worst, by_image[worst].tolist(), strict=True)
        ],
        image_count=len(aligned.image_ids),
        only_in_a=only_in_a,
        only_in_b=only_in_b,
        rows_a=rows_a._replace(outcome=np.array(OUTCOMES)[rows_a.outcome]),
        rows_b=rows_b._replace(outcome=np.array(OUTCOMES)[rows_b.outcome]),
        iou_threshold=iou,
        score_threshold=score,
        has_scores=(a.has_scores, b.has_scores),
        sources=(a.found.origin.description, b.found.origin.description),
        joined_by={"images": aligned.images_by, "classes": aligned.classes_by},
        warnings=[*dict.fromkeys([*a.found.warnings, *b.found.warnings]), *aligned.warnings],
        inputs=a.found.origin.inputs + b.found.origin.inputs,
    )


def _by_cause(rows: AgreementRows) -> dict[str, int]:
    counts = np.bincount(rows.outcome, minlength=len(OUTCOMES)).tolist()
    return dict(zip(CAUSES, counts[: len(CAUSES)], strict=True))


def _class_changes_in_words(found: Agreement) -> str:
    changes = ", ".join(f"{old!r} to {now!r}" for old, now, _ in found.class_changes[:3])
    return f"boxes that a and b share have changed class ({changes})"


def _refuse_other_numbering(found: Agreement, sides: list[Unpaired]) -> None:
    is_stated = any({"class_offset", "class_map"} & {*each.found.origin.options} for each in sides)
    is_systematic = found.lost_by_cause["class"] > max(found.kept, FEWEST_TO_CHECK - 1)
    if is_systematic and found.joined_by["classes"] == "id" and not is_stated:
        remedy = by_interface(
            "Give both tables class_names, or pass one through read_detections with class_offset= "
            "or class_map=; class_offset=0",
            "Name them with --detection-names-a and -b, or renumber one side, as with "
            "--class-map-a coco80 or --class-offset-b -1; --class-offset-b 0",
        )
        raise InputError(
            f"most {_class_changes_in_words(found)}, so the two seem to number their classes "
            f"differently. {remedy} keeps them as they are"
        )


def _wholly_changed(found: Agreement) -> list[str]:
    """Two lists of classes may differ in a few places only, which the totals hide."""
    held = {found.class_names[key] for key, each in found.per_class.items() if each.kept}
    return [
        old for old, _, n in found.class_changes if n >= FEWEST_TO_CHECK / 2 and old not in held
    ]


def _warnings(found: Agreement, sides: list[Unpaired], aligned: Alignment) -> Iterator[str]:
    for side, name, other, word, images, causes in (
        (sides[0], "a", "b", "lost", found.only_in_a, found.lost_by_cause),
        (sides[1], "b", "a", "new", found.only_in_b, found.new_by_cause),
    ):
        if images:
            yield (
                f"{other} has nothing on {counted(len(images), 'image')} of {name}: "
                f"{a_few(images, 3)}. Either it found nothing there or it never saw them. "
                f"Counted as {word}: {counted(causes['image'], 'box')}."
            )
        if crowds := int(side.images.crowd.sum()):
            yield f"{name} has {counted(crowds, 'crowd region')}, compared like any other box."
        if inverted := int((side.found.xywh_view[:, 2:] < 0).any(axis=1).sum()):
            yield (
                f"{name} has {counted(inverted, 'box')} with a negative width or height: check "
                "its box format."
            )
        if side.has_scores and not (side.found.scores > found.score_threshold).any():
            yield f"{name} has no score above {found.score_threshold:g}."
    id_index, names_a = aligned.joined.id_index, sides[0].found.class_names
    unknown = [found.class_names[key] for key in id_index.unlisted if key in found.per_class]
    if unknown and (names_a or aligned.classes_by == "name"):
        yield f"a has no class {a_few(unknown)}, which b has."
    smaller = found.kept + min(found.lost, found.new)
    if found.lost_by_cause["class"] > found.kept:
        yield f"Most {_class_changes_in_words(found)}: check that both call them alike."
    elif renamed := _wholly_changed(found):
        yield f"b has another class for {a_few(renamed)} throughout: check that both call it alike."
    elif smaller >= FEWEST_TO_CHECK and found.kept < HARDLY_ANY * smaller:
        yield (
            "Hardly any boxes agree. Check that both sides number their images alike, and have "
            "one box format and scale."
        )
