"""Files, segments and images that are there twice."""

import json

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import InputError, PanopticEvaluator

IDS = np.ones((4, 4), np.uint8)
SEGMENT = {"id": 1, "category_id": 1}


def image(category):
    return IDS, [SEGMENT | {"category_id": category}]


def evaluator_of(truth, predicted, ids):
    evaluator = PanopticEvaluator([1, 2])
    evaluator.update([image(truth)] * len(ids), [image(predicted)] * len(ids), ids)
    return evaluator


def test_two_files_do_not_share_their_pngs_unasked(tmp_path):
    Image.fromarray(IDS).save(tmp_path / "1.png")
    document = {
        "annotations": [{"image_id": 1, "file_name": "1.png", "segments_info": [SEGMENT]}],
        "categories": [{"id": 1, "isthing": 1}],
    }
    truth, predicted = tmp_path / "gt.json", tmp_path / "pred.json"
    for path in (truth, predicted):
        path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="would both read"):
        detkit.evaluate_panoptic(truth, predicted)
    assert detkit.evaluate_panoptic(truth, predicted, predicted_folder=tmp_path).metrics["PQ"] == 1
    assert detkit.evaluate_panoptic(truth, truth).metrics["PQ"] == 1


def test_names_decide_where_both_files_have_them(tmp_path):
    def write(stem, category, names):
        (tmp_path / stem).mkdir(exist_ok=True)
        Image.fromarray(IDS).save(tmp_path / stem / "1.png")
        annotation = {"image_id": 1, "file_name": "1.png", "segments_info": image(category)[1]}
        categories = [{"id": key, "isthing": 1, "name": name} for key, name in enumerate(names)]
        path = tmp_path / f"{stem}.json"
        path.write_text(json.dumps({"annotations": [annotation], "categories": categories}))
        return path

    truth = write("gt", 0, ["person", "car"])
    for category, names, quality in (
        (1, ["car", "Person"], 1),
        (0, ["car", "person"], 0),
        (0, [], 1),
    ):
        result = detkit.evaluate_panoptic(truth, write("pred", category, names))
        assert result.metrics["PQ"] == quality
    with pytest.raises(InputError, match="no class called 'bus'"):
        detkit.evaluate_panoptic(truth, write("pred", 0, ["bus", "car"]))


@pytest.mark.parametrize("crowd", [0, 1])
def test_true_segments_do_not_share_an_id(crowd):
    truth = IDS, [SEGMENT, SEGMENT | {"iscrowd": crowd}]
    with pytest.raises(InputError, match="segment 1 is listed twice"):
        detkit.evaluate_panoptic([truth], [image(1)], things=[1])


def test_an_image_comes_again_only_with_the_same_content():
    evaluator = evaluator_of(1, 1, [0, 0])
    for truth, predicted, message in ((2, 1, "other ground truth"), (1, 2, "reset")):
        with pytest.raises(InputError, match=message):
            evaluator.update([image(1), image(truth)], [image(1), image(predicted)], [5, 0])
    assert evaluator.compute().image_ids == [0]
    evaluator.reset()
    evaluator.update([image(1)], [image(2)], [0])
    assert evaluator.compute().metrics["PQ"] == 0


def test_merged_repeats():
    evaluator = evaluator_of(1, 1, [0, 1])
    for other, message in (
        (evaluator, "only another"),
        (evaluator_of(2, 1, [0]), "other ground truth"),
        (evaluator_of(1, 2, [0, 1]), "other predictions"),
    ):
        with pytest.raises(InputError, match=message):
            evaluator.merge(evaluator_of(1, 1, [9]), other)
    with pytest.warns(detkit.DetkitWarning, match="clearly different"):
        result = evaluator.merge(evaluator_of(1, 2, [1, 2])).compute()
    assert (result.image_ids, result.per_class[1]["tp"]) == ([0, 1, 2], 2)
