"""The search for faults in labels. The rivals list other suspects: see label_quality.py."""

from cleanlab.object_detection.rank import get_label_quality_scores

import detkit
from decisions import SIZES, of_result, scene
from harness import Process, Race, Row, command, new_folder
from label_peers import for_cleanlab
from planted_faults import numbered
from scoring import save


def against_hotcoco(detections):
    """We match again, which the peer has done already."""
    return of_result(detkit.label_issues, lambda run: run.image_diagnostics(), None, detections)


def against_cleanlab(detections):
    """Both start from boxes."""
    truth, found = scene(detections)[:2]
    labels, predictions, *_ = for_cleanlab(*numbered(truth, found))
    return Race(
        lambda: detkit.label_issues(detkit.evaluate(truth, found)),
        {"cleanlab": lambda: get_label_quality_scores(labels, predictions, verbose=False)},
    )


def from_files(detections):
    paths = save(new_folder(), *scene(detections)[:2])
    peer = Process(
        f"import hotcoco; truth = hotcoco.COCO({paths[0]!r})\n"
        f"run = hotcoco.COCOeval(truth, truth.loadRes({paths[1]!r}), 'bbox'); run.evaluate()\n"
        "print(run.image_diagnostics()['label_errors'][:10])"
    )
    return Race(command("label-issues", *paths), {"hotcoco": peer})


ROWS = [
    Row("`label_issues`", against_hotcoco, SIZES, "detections"),
    Row("`evaluate` and `label_issues`", against_cleanlab, (10_000, 100_000), "detections"),
    Row("`detkit label-issues`", from_files, SIZES, "detections"),
]
