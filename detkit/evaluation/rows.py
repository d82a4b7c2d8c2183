"""Outcomes as a table, for a data frame or a spreadsheet."""

import numpy as np

from detkit._core.arrays import Array, as_texts, take_or
from detkit._core.counts import Counts
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.operating_points import ScoreThresholds, passing
from detkit.evaluation.outcomes import KINDS, REASONS, misses_of, outcomes_of
from detkit.formats.coco.ids import annotation_ids
from detkit.geometry.boxes import SIZE_EDGES, SIZES


def rows_of(state: MatchState, iou: float, score: ScoreThresholds) -> dict[str, Array]:
    joined, counted = state.joined, state.matches.truth_counted[0]
    truth, found = joined.truth_table, joined.found_table
    passes = state.matches.ranking.by_row(passing(state, score))
    outcomes = outcomes_of(state, iou)
    misses = misses_of(state, outcomes, iou, passes)
    # A found object shares the row of its detection, so that counting rows gives the counts.
    detections, objects = np.flatnonzero(passes), np.flatnonzero((misses.reasons >= 0) | ~counted)
    images = np.append(joined.found.images[detections], joined.truth.images[objects])
    order = np.lexsort(
        [np.append(-found.scores[detections], np.full(len(objects), np.inf)), images]
    )

    def column(of_detections: Array, of_objects: Array) -> Array:
        both: Array = np.concatenate([of_detections, of_objects])[order]
        return both

    own_objects, own_detections = outcomes.partners[detections], misses.partners[objects]
    images, names = images[order], as_texts(list(state.id_index.class_names.values()))
    classes = column(joined.found.classes[detections], joined.truth.classes[objects])
    partner_classes = column(
        take_or(joined.truth.classes, own_objects), take_or(joined.found.classes, own_detections)
    )
    partners, ids = column(own_objects, own_detections), annotation_ids(truth)
    outcome = column(
        np.select([outcomes.tp[detections], outcomes.fp[detections]], [0, 1], 3),
        np.where(counted[objects], 2, 3),
    )
    errors = np.array([*KINDS, ""])[outcomes.kinds[detections]]
    reasons = np.array([*REASONS, ""])[misses.reasons[objects]]
    found_sizes, truth_sizes = sizes_of(state, iou)
    file_names = truth.file_names_of(joined.images)
    boxes = column(found.boxes_only()[detections].xyxy, truth.boxes_only()[objects].xyxy)
    return {
        "image_id": joined.images[images],
        "file_name": np.full(len(images), "") if file_names is None else file_names[images],
        "class_id": joined.classes[classes],
        "class": names[classes],
        "outcome": np.array(["tp", "fp", "fn", "ignored"])[outcome],
        "error": column(errors, reasons),
        "score": column(
            found.scores[detections], np.full(len(objects), np.nan, found.scores.dtype)
        ),
        **dict(zip(("x1", "y1", "x2", "y2"), boxes.T.copy(), strict=True)),
        "size": np.array([*SIZES, ""])[column(found_sizes[detections], truth_sizes[objects])],
        "source": np.where(order < len(detections), "detection", "object"),
        "row": column(detections, objects),
        "partner": partners.astype(np.int64),
        "partner_class": take_or(names, partner_classes),
        "partner_score": column(
            np.full(len(detections), np.nan, found.scores.dtype),
            take_or(found.scores, own_detections),
        ),
        "iou": np.where(
            partners < 0, np.nan, column(outcomes.ious[detections], misses.ious[objects])
        ),
        "annotation_id": take_or(ids, column(own_objects, objects)),
    }


def sizes_of(state: MatchState, iou: float) -> tuple[Array, Array]:
    """The place in `SIZES` of each detection and each object; -1 for boxes in fractions.

    A true positive has its object's size, so that a size's TP and FN add up to its objects.
    """
    pairing, truth = state.rematch(iou), state.joined.truth_table
    found_sizes, truth_sizes = (
        (areas >= SIZE_EDGES[0]).astype(np.int8) + (areas >= SIZE_EDGES[1])
        for areas in (pairing.problem.found_areas, pairing.problem.truth_areas)
    )
    if len(truth) and truth.has_no_sizes:
        return np.full_like(found_sizes, -1), np.full_like(truth_sizes, -1)
    hits = np.flatnonzero(pairing.matches.outcomes(0)[0])
    found_sizes[pairing.matches.ranking.rows[hits]] = truth_sizes[pairing.partners[hits]]
    return found_sizes, truth_sizes


def counts_per_size(state: MatchState, iou: float, score: ScoreThresholds) -> dict[str, Counts]:
    found_sizes, truth_sizes = sizes_of(state, iou)
    if (truth_sizes < 0).any():
        return {}
    rows, passes = state.matches.ranking.rows, passing(state, score)
    tp, fp, objects = (
        np.bincount(sizes, minlength=len(SIZES)).tolist()
        for sizes in (
            *(found_sizes[rows[outcome & passes]] for outcome in state.outcomes(iou)),
            truth_sizes[state.matches.truth_counted[0]],
        )
    )
    return {name: Counts(tp[at], fp[at], objects[at] - tp[at]) for at, name in enumerate(SIZES)}
