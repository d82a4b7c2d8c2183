import csv
from collections import Counter

import numpy as np
import pytest

import detkit
from detkit import Counts, Detections, GroundTruth
from scenes import coco_scene, save


def test_each_miss_has_the_first_reason_that_fits():
    box, loose = [0, 0, 10, 10], [0, 0, 10, 40]
    truth = GroundTruth([box] * 6, "cat", range(6), crowd=[0, 0, 0, 0, 0, 1])
    found = Detections(
        [box, box, loose, box, loose, box, loose, box],
        [0.9, 0.8, 0.7, 0.1, 0.6, 0.2, 0.1, 0.5],
        ["cat", "dog", *["cat"] * 6],
        [0, 1, 1, 1, 2, 3, 4, 5],
    )
    rows = detkit.evaluate(truth, found, check_conventions=False).rows()
    columns = "image_id", "source", "outcome", "error", "row", "partner", "partner_class"
    assert list(zip(*(rows[name].tolist() for name in columns), strict=True)) == [
        (0, "detection", "tp", "", 0, 0, "cat"),
        (1, "detection", "fp", "class", 1, 1, "cat"),
        (1, "detection", "fp", "localisation", 2, 1, "cat"),
        (1, "object", "fn", "wrong class", 1, 1, "dog"),
        (2, "detection", "fp", "localisation", 4, 2, "cat"),
        (2, "object", "fn", "badly placed", 2, 4, "cat"),
        (3, "object", "fn", "low score", 3, 5, "cat"),
        (4, "object", "fn", "not seen", 4, -1, ""),
        (5, "detection", "ignored", "", 7, 5, "cat"),
        (5, "object", "ignored", "", 5, -1, ""),
    ]
    np.testing.assert_array_equal(rows["iou"], [1, 1, 0.25, 1, 0.25, 0.25, 1, np.nan, 1, np.nan])
    assert rows["partner_score"][6] == 0.2


@pytest.mark.parametrize("protocol", ["coco", "voc07", "lvis", "ultralytics"])
@pytest.mark.parametrize("seed", range(3))
def test_rows_add_up_to_the_counts_the_sizes_and_the_confusion(tmp_path, protocol, seed):
    dataset, results = coco_scene(seed)
    result = detkit.evaluate(*save(tmp_path, dataset, results), protocol)
    rows = result.rows(0.6, 0.3)

    def tally(picked):
        return Counts(
            *(int((rows["outcome"][picked] == each).sum()) for each in ("tp", "fp", "fn"))
        )

    assert tally(...) == result.counts(0.6, 0.3)
    sizes = result.counts_per_size(0.6, 0.3)
    assert {name: tally(rows["size"] == name) for name in sizes} == sizes
    is_mixed = rows["error"] == "wrong class"
    mixed = Counter(zip(rows["class"][is_mixed], rows["partner_class"][is_mixed], strict=True))
    assert mixed == {
        (a, b): n for a, b, n in detkit.detection_confusion(result, 0.6, 0.3).mix_ups()
    }
    owns_object = (rows["source"] == "object") | (rows["outcome"] == "tp")
    assert sorted(rows["annotation_id"][owns_object]) == [
        each["id"] for each in dataset["annotations"]
    ]


def test_counts_by_size():
    boxes = np.array([[0, 0, side, side] for side in (10, 20, 50, 200)])
    truth, found = (
        GroundTruth(boxes, 0, range(4)),
        Detections(boxes, [1, 0.1, 1, 1], 0, [0, 1, 2, 0]),
    )
    sizes = detkit.evaluate(truth, found, check_conventions=False).counts_per_size()
    assert sizes == {"small": Counts(1, 0, 1), "medium": Counts(1, 0, 0), "large": Counts(0, 1, 1)}
    fractions = detkit.evaluate(GroundTruth(boxes / 200), Detections(boxes / 200, [1] * 4))
    assert (fractions.counts_per_size(), set(fractions.rows()["size"])) == ({}, {""})


def test_the_command_writes_the_rows(cli, tmp_path):
    paths = save(tmp_path, *coco_scene(1))
    data = cli("errors", *paths, "--score", 0.4, "-o", tmp_path / "rows.csv", "--json").json
    with (tmp_path / "rows.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    missed = Counter(row["error"] for row in rows if row["outcome"] == "fn")
    assert missed == +Counter(data["misses"])
    assert missed.total() == detkit.evaluate(*paths).counts(0.5, 0.4).fn


def test_the_second_object_under_one_box_was_seen():
    truth = GroundTruth([[0, 0, 10, 10], [0, 0, 10, 11]])
    result = detkit.evaluate(truth, Detections([[0, 0, 10, 10]], [0.5]))
    assert result.rows()["error"].tolist() == ["", "badly placed"]
    assert result.rows()["partner"].tolist() == [0, 0]
