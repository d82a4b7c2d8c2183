"""Stop at a systematic mistake in boxes or classes, and say how to read the data instead.

A merely bad model has no reading that fits far better, and so it is scored.
"""

from collections.abc import Callable, Collection

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, option
from detkit.evaluation.checks import box_readings, class_readings
from detkit.evaluation.checks.advice import advice, spelled, way_out
from detkit.evaluation.checks.box_readings import SOUND_FIT, Fitter
from detkit.evaluation.checks.sample import Rows, Sample, part_of, sample_of
from detkit.evaluation.join import IdIndex, Join
from detkit.geometry.boxes import LARGEST_FRACTION, convert_boxes, is_inverted
from detkit.geometry.coordinates import FRACTIONS
from detkit.tables.ids import Id, plain_id

FEWEST_IMAGES, MOST_IMAGES = 48, 128  # of a sample, which is otherwise a twentieth of all
IMAGES_FOR_ADVICE = 4000  # to see every class, once it is clear that something is wrong
FAILING, HEALTHY = 0.1, 0.85  # a class's AP, and a mean that no mistake would leave
NO_FIT = 0.1  # about what chance gives
SUSPECT = 0.5  # of well-placed boxes in a wrong class, from which a larger sample is worth its cost
CLEAR_EDGE_GAP = 0.1  # a side's outermost boxes end about a tenth off their images' edges
FEWEST_PAIRS, NEARLY_ALL = 10, 0.9  # a trained model gives under half a wrong class
SOUND_AP = 0.3  # a mean that needs more than half of the boxes in place


def check_conventions(joined: Join, class_ap: Array | None = None) -> list[str]:
    """`class_ap`, where it is known, spares a healthy run the work, and finds failing classes.

    It gives warnings of what a very poor model could do too.
    """
    truth = joined.truth_table
    rows = slice(None, None, len(truth) // 200 + 1)
    _refuse_corners_as_sizes(
        truth.boxes[rows], truth.box_format, truth.shapes_of(truth.image_ids[rows])
    )
    failing, is_sound = None, False
    if class_ap is not None:
        is_failing, defined = class_ap < FAILING, class_ap[~np.isnan(class_ap)]
        if is_failing.any():
            failing = np.unique(joined.truth.images[is_failing[joined.truth.classes]])
        elif defined.sum() > HEALTHY * len(defined):
            return []
        is_sound = bool(defined.sum() > SOUND_AP * len(defined))
    size = min(max(len(joined.images) // 20, FEWEST_IMAGES), MOST_IMAGES)
    return check_sample(
        sample_of(joined, size, failing),
        joined.id_index,
        bool(joined.truth_table.class_names),
        lambda: (
            sample_of(joined, IMAGES_FOR_ADVICE),
            np.unique(joined.found_table.classes).tolist(),
        ),
        is_sound,
    )


def check_sample(
    sample: Sample,
    id_index: IdIndex,
    is_declared: bool,
    look_further: Callable[[], tuple[Sample, Collection[Id]]] | None = None,
    is_sound: bool = False,
) -> list[str]:
    """`is_declared` if the truth lists its classes. `look_further` gives a larger sample, and all
    the classes of the detections. `is_sound` if AP shows that the boxes are in place."""
    if not sample.image_count:
        return []
    if not look_further:  # the sample is all that there is
        shapes = sample.image_shapes.repeat(sample.truth.counts, axis=0)
        _refuse_corners_as_sizes(sample.truth.boxes, sample.truth.box_format, shapes)
    fitter = Fitter(sample)
    partners, fit = fitter.partners.copy(), fitter.now.sum() / fitter.most
    is_placed = not is_sound and fit >= NO_FIT  # and yet AP is low
    is_sound = (is_sound or fit >= SOUND_FIT) and not fitter.is_displaced
    boxes = _box_mistake(fitter, is_sound) if not is_sound or fitter.may_hide_a_format else None
    boxes = boxes or _mistake_in_resized_images(fitter)
    names = {plain_id(key): id_index.class_names[key] for key in id_index.listed.tolist()}

    pairs = class_readings.pairs_of(sample, boxes.partners if boxes else partners)
    classes = class_readings.better_classes(pairs, names, is_declared, ())
    is_suspect = look_further and is_placed and pairs.wrong > SUSPECT * pairs.counts.total()
    if classes or is_suspect:
        larger, every = (
            look_further() if look_further else (sample, set(sample.own_classes.tolist()))
        )
        larger, partners = (sample, boxes.partners) if boxes else (larger, Fitter(larger).partners)
        pairs = class_readings.pairs_of(larger, partners)
        sources = class_readings.source_classes(larger, list(every))
        classes = class_readings.better_classes(pairs, names, is_declared, sources) or (
            classes and classes._replace(options={})
        )
    if classes and class_readings.has_a_hierarchy(sample):  # a box then shows no single class
        classes = class_readings.Finding("name or number their classes otherwise", {})
    if boxes or classes:
        raise InputError(advice(sample, boxes, classes))
    if fit < NO_FIT:
        _refuse_other_coordinates(sample)
    total = pairs.counts.total()
    if total < FEWEST_PAIRS or pairs.wrong < NEARLY_ALL * total:
        return []
    return [
        f"In a sample, {pairs.wrong:,} of {total:,} boxes that sit on an object have another "
        "class. Unless the model is untrained, its classes are in another order than the ground "
        f"truth's: give their names with {option('names', flag='detection-names')}."
    ]


def _box_mistake(fitter: Fitter, is_sound: bool) -> box_readings.Finding | None:
    """A mistake of one side is much like the opposite mistake of the other. The better fit tells
    which it is, or else the images' sizes."""
    sample = fitter.sample
    has_sizes = bool(sample.image_shapes.all())
    found = box_readings.better_reading(fitter, with_undos=not is_sound)
    truth = box_readings.better_reading(
        Fitter(sample, is_truth=True), with_undos=has_sizes and not is_sound
    )
    # Labels that fill their images have too many ways to fit by a resize and a layout together.
    if truth and truth.better.undo and truth.better[:2] != truth.present[:2]:
        truth = truth if has_sizes and _edge_gap(sample, sample.truth) > CLEAR_EDGE_GAP else None
    if not (found and truth):
        return found or truth
    if min(found.fit, truth.fit) < box_readings.ALIKE * max(found.fit, truth.fit):
        return max(found, truth, key=lambda each: each.fit)
    lead = _edge_gap(sample, sample.truth) - _edge_gap(sample, sample.found) if has_sizes else 0
    return truth if lead > CLEAR_EDGE_GAP / 2 else found


def _edge_gap(sample: Sample, rows: Rows) -> float:
    """How far a side's outermost boxes overrun their images' far edges, or fall short of them."""
    sizes = sample.image_shapes[:, ::-1].repeat(rows.counts, axis=0)
    reach = (convert_boxes(rows.boxes, rows.box_format, "xyxy")[:, 2:] / sizes).max(axis=1)
    return float(abs(np.log(max(np.quantile(reach, 0.95), 1e-9))))


def _mistake_in_resized_images(fitter: Fitter) -> box_readings.Finding | None:
    """A resize leaves alone the images that have the input's size, as most of COCO's have at 640.
    Then only the others show it, however sound the whole looks."""
    sample = fitter.sample
    sides = sample.image_shapes.max(axis=1)
    values, counts = np.unique(sides, return_counts=True)
    is_other = sides != values[counts.argmax()]
    if not sides.all() or is_other.sum() < box_readings.LEAST_GAINING_IMAGES:
        return None
    most = np.minimum(sample.truth.counts, sample.found.counts)
    usual, other = (fitter.now[each].sum() / most[each].sum() for each in (~is_other, is_other))
    if usual <= 2 * other:
        return None
    # A few of the usual images tell a resize from a scale, which would move them too.
    is_kept = is_other | ((~is_other).cumsum() <= is_other.sum() // 3)
    finding = _box_mistake(Fitter(part_of(sample, is_kept)), is_sound=False)
    if not finding or not finding.better.undo:
        return None
    whole = Fitter(sample, finding.is_truth)
    fit = whole.fit_of(finding.better)
    explains_all = fit >= box_readings.ALIKE * (fitter.now[~is_kept].sum() + finding.fit)
    return finding._replace(partners=whole.partners) if explains_all else None


def _refuse_corners_as_sizes(boxes: Array, box_format: str, image_shapes: Array) -> None:
    """If both sides have this mistake they match well, so only the boxes themselves show it.

    Real objects overrun their images too, but not while each is wider than its x and taller than
    its y, as corners are.
    """
    if box_format == "xyxy" or len(boxes) < 10 or is_inverted(boxes, "xyxy").any():
        return
    sizes = image_shapes[:, ::-1]
    if sizes.all():
        overruns = (boxes[:, :2] + boxes[:, 2:] > 1.1 * sizes).any(axis=1)
        is_common = overruns.sum() >= max(3, len(boxes) / 50)
        if box_format != "xywh" or not is_common or (boxes[:, 2:] > sizes + 1).any():
            return
        evidence = f"{overruns.mean():.0%} of them overrun their image, and that way none"
    else:
        # Large, centered objects are all wider than their x too, but few are only just so.
        narrowly = boxes[(boxes[:, 2:] < 2 * boxes[:, :2]).all(axis=1)]
        if len(np.unique(narrowly[:, 0])) < max(20, len(boxes) / 5):
            return
        evidence = "each is wider than its x and taller than its y, and many only just"
    raise InputError(
        f"the ground truth seems to have boxes in xyxy, not {box_format}: as read, {evidence}. "
        f"Read it with {spelled({'box_format': 'xyxy'}, is_truth=True)}. {way_out()}"
    )


def _refuse_other_coordinates(sample: Sample) -> None:
    """Mistakes that show, but that cannot be put right without the sizes of the images."""
    sides = {"detections'": sample.found.boxes, "ground truth's": sample.truth.boxes}
    for (side, boxes), other in zip(sides.items(), reversed(sides.values()), strict=True):
        if boxes.max() <= LARGEST_FRACTION and other.max() > 4 * LARGEST_FRACTION:
            how = spelled({"undo": FRACTIONS}, is_truth=boxes is sample.truth.boxes)
            raise InputError(
                f"the {side} boxes look normalized, and the others are in pixels. Give the ground "
                f"truth its images' sizes, and read those boxes with {how}. {way_out()}"
            )
    if sample.image_count > 1 and box_readings.fits_image_by_image(Fitter(sample)):
        raise InputError(
            "each image's detections fit its objects after a scale and a shift of their own, as "
            "when a letterbox, a stretch or a crop is not undone. Map them back to their images, "
            f"or give the ground truth its images' sizes, so that a resize can be named. "
            f"{way_out()}"
        )
