"""Each library's suspects, most suspect first: their kinds, rows of labels and of detections."""

import contextlib
import io

import numpy as np

import detkit


def of_detkit(truth, found, min_suspicion=0):
    result = detkit.evaluate(truth, found)
    issues = detkit.label_issues(result, min_suspicion=min_suspicion)
    return issues.kinds, issues.truth_rows, issues.found_rows


def of_hotcoco(truth, found):
    """With no least score, so that it reaches all the recall that it can."""
    import hotcoco

    from scoring import as_coco, as_rows

    with contextlib.redirect_stdout(io.StringIO()):
        labels = hotcoco.COCO(as_coco(truth))
        run = hotcoco.COCOeval(labels, labels.loadRes(as_rows(found)), "bbox")
        run.evaluate()
    errors = sorted(
        run.image_diagnostics(score_thr=0)["label_errors"], key=lambda e: -e["dt_score"]
    )
    kinds = {"missing_annotation": "missing", "wrong_label": "wrong class"}
    return (
        np.array([kinds[each["type"]] for each in errors]),
        np.array([(each["gt_id"] or 0) - 1 for each in errors]),
        np.array([each["dt_id"] - 1 for each in errors]),
    )


def for_cleanlab(truth, found):
    """Its labels and predictions, and the rows that their boxes come from."""
    labels, predictions, label_rows, found_rows = [], [], [], []
    table = np.column_stack([found.xyxy, found.scores])
    for image in truth.all_image_ids:
        objects, rows = (np.flatnonzero(each.image_ids == image) for each in (truth, found))
        by_class = [rows[found.classes[rows] == key] for key in truth.class_names]
        labels.append({"bboxes": truth.xyxy[objects], "labels": truth.classes[objects]})
        predictions.append(np.fromiter((table[each] for each in by_class), object))
        label_rows.append(objects)
        found_rows += by_class
    return labels, predictions, np.concatenate(label_rows), np.concatenate(found_rows)


def of_cleanlab(truth, found, settings):
    """A list for each pair of its high and low thresholds, from its scores for single boxes."""
    from cleanlab.object_detection import rank

    # It is slow, and no setting looks at the other detections.
    used = np.flatnonzero(found.scores >= np.min(settings))
    labels, predictions, label_rows, found_rows = for_cleanlab(truth, found[used])
    inputs = rank._get_valid_inputs_for_compute_scores(rank.ALPHA, labels, predictions)
    counts = len(found_rows), len(truth), len(truth)
    kinds = np.repeat(["missing", "wrong class", "badly drawn"], counts)
    truth_rows = np.r_[np.full(len(found_rows), -1), label_rows, label_rows]
    found_rows = np.r_[used[found_rows], np.full(2 * len(truth), -1)]
    for high, low in settings:
        confident = {"auxiliary_inputs": inputs, "high_probability_threshold": high}
        quality = np.concatenate(
            rank.compute_overlooked_box_scores(**confident)
            + rank.compute_swap_box_scores(**confident)
            + rank.compute_badloc_box_scores(auxiliary_inputs=inputs, low_probability_threshold=low)
        )
        order = np.lexsort([-np.append(found.scores, 0)[found_rows], quality])
        order = order[quality[order] < 1]
        yield kinds[order], truth_rows[order], found_rows[order]
