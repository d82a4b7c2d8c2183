import json

import numpy as np
import pytest
from scipy.ndimage import binary_erosion, gaussian_filter

import detkit
from detkit import Detections, GroundTruth, InputError, Masks, Protocol
from detkit.geometry.iou import boundary_ious_of_pairs


def band(mask, ratio):
    depth = max(1, round(ratio * float(np.hypot(*mask.shape))))
    return mask & ~binary_erosion(mask, np.ones((2 * depth + 1,) * 2, bool))


@pytest.mark.parametrize("seed", range(30))
def test_bands_are_those_of_pixels(seed):
    """Blobs with holes, which touch the edges and fill whole columns."""
    rng = np.random.default_rng(seed)
    shape, ratio = rng.integers(1, 70, 2), rng.choice([0.005, 0.02, 0.04, 0.1])
    noise = gaussian_filter(rng.normal(size=(6, *shape)), (0, seed % 7, seed % 5))
    pixels = noise >= np.quantile(noise, rng.choice([0, 0.02, 0.3], 6))[:, None, None]
    pixels[:, 0, 0] = True
    masks, (a, b) = Masks.from_arrays(pixels), np.indices((6, 6), np.int32).reshape(2, -1)
    bands = np.array([band(each, ratio) for each in pixels])
    expected = (bands[a] & bands[b]).sum(axis=(1, 2)) / (bands[a] | bands[b]).sum(axis=(1, 2))
    assert boundary_ious_of_pairs(masks, masks, a, b, ratio).tolist() == expected.tolist()


def test_a_run_that_rle_has_split_is_one():
    whole, split = (
        Masks.from_rle([{"size": [9, 9], "counts": runs}]) for runs in ([0, 81], [0, 40, 0, 41])
    )
    rows = np.zeros(1, np.int32)
    assert boundary_ious_of_pairs(whole, split, rows, rows, 0.02) == 1


def test_the_authors_metrics(shared, cli):
    corpus = shared / "corpus"
    cases = json.loads((corpus / "boundary_coco_val2014_100/expected.json").read_text())["cases"]
    crowds = json.loads((corpus / "crowd_hits/expected.json").read_text())
    paths = {"gt": crowds["gt_in_corpus"], "detections": f"crowd_hits/{crowds['detections']}"}
    for case in (*cases.values(), crowds["boundary"] | paths):
        options = "--iou-type", "boundary", "--dilation-ratio", case["dilation_ratio"], "--json"
        metrics = cli("eval", corpus / case["gt"], corpus / case["detections"], *options).json
        assert {key: metrics["metrics"][key] for key in case["stats"]} == pytest.approx(
            case["stats"], abs=1e-12
        )


def test_it_sees_an_outline_that_mask_iou_does_not_in_every_interface(tmp_path):
    pixels = np.zeros((2, 1, 200, 200), bool)
    pixels[0, 0, 20:180, 20:180], pixels[1, 0, 28:188, 28:188] = True, True
    truth, found = GroundTruth(None, masks=pixels[0]), Detections(None, [1], masks=pixels[1])
    result, evaluator = (
        detkit.evaluate(truth, found, iou_type="boundary"),
        detkit.Evaluator(iou_type="boundary"),
    )
    evaluator.update(truth, found)
    assert detkit.evaluate(truth, found, iou_type="segm").metrics["AP50"] > 0.99
    assert result.metrics["AP50"] == evaluator.compute().metrics["AP50"] == 0
    assert detkit.compare(truth, found, found, iou_type="boundary", draws=20).a == 0
    detkit.write_report(result, tmp_path / "a.html")
    assert '"shapes": "masks"' in (tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(InputError, match="needs iou_type='boundary'"):
        Protocol.named("coco", iou_type="segm", dilation_ratio=0.1)
