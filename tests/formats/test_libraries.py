"""The objects of training libraries, made by those libraries."""

import runpy

import numpy as np
import pytest

import detkit
from conftest import ROOT
from detkit import Counts, Evaluator, GroundTruth, InputError, evaluate

pytestmark = pytest.mark.peers
BOXES = np.array([[10, 20, 50, 60], [60, 10, 110, 40]], np.float32)


def both_ways(truth, found, **options):
    evaluator = Evaluator(**options)
    evaluator.update(truth, found)
    result = evaluate(truth, found, **options)
    assert evaluator.compute().to_dict(per_class=True) == result.to_dict(per_class=True)
    return result


def test_torchvision_boxes_know_their_format_and_may_have_gradients():
    torch, torchvision = map(pytest.importorskip, ("torch", "torchvision"))
    sized = torchvision.ops.box_convert(torch.tensor(BOXES), "xyxy", "xywh")
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    boxes = tv_tensors.BoundingBoxes(sized, format="XYWH", canvas_size=(96, 128))
    target = {"boxes": boxes, "labels": torch.tensor([1, 2]), "image_id": torch.tensor([5])}
    output = {
        "boxes": torch.tensor(BOXES, requires_grad=True),
        "labels": torch.tensor([1, 2]),
        "scores": torch.ones(2, dtype=torch.bfloat16, requires_grad=True),
    }
    assert both_ways((target,), [output]).metrics["AP"] == pytest.approx(1)


def test_supervision():
    sv = pytest.importorskip("supervision")
    masks = np.zeros((2, 96, 128), bool)
    masks[0, 20:60, 10:50] = masks[1, 10:40, 60:110] = True

    def image(class_ids, **more):
        data = {"class_name": np.array(["cat", "dog"])}
        return sv.Detections(BOXES, masks, class_id=np.array(class_ids), data=data, **more)

    found, empty = image([5, 3], confidence=np.array([0.9, 0.8])), sv.Detections.empty()
    for iou_type in ("bbox", "segm"):
        pair = [image([0, 1]), empty, image([0, 1])], [found, found, empty]
        assert both_ways(*pair, iou_type=iou_type).counts() == Counts(2, 2, 2)
    assert both_ways(image([0, 1]), found).counts() == Counts(2, 0, 0)
    with pytest.raises(InputError, match="class 0 is 'dog' in image 1"):
        detkit.read_truth([image([0, 1]), image([1, 0])])
    with pytest.raises(InputError, match="neither class_id nor class_name"):
        detkit.read_truth(sv.Detections(BOXES))


@pytest.fixture
def results():
    torch = pytest.importorskip("torch")
    kind = pytest.importorskip("ultralytics.engine.results").Results

    def make(path="data/a.jpg", **columns):
        tensors = {key: torch.tensor(np.float32(own)) for key, own in columns.items()}
        return kind(np.zeros((90, 128, 3), np.uint8), path, {0: "cat", 1: "dog"}, **tensors)

    return make


ROWS = np.column_stack([BOXES, [0.9, 0.8], [0, 1]])


def test_ultralytics_goes_by_the_names_of_files_and_classes(results):
    names = {"image_names": {1: "b.jpg", 2: "a.jpg"}, "class_names": {17: "cat", 18: "dog"}}
    truth = GroundTruth(BOXES, [17, 18], 2, **names)
    tracked = results(boxes=np.insert(ROWS, 4, 7, axis=1))
    found = [tracked, results("data/b.jpg", boxes=ROWS[:0])]
    assert both_ways(truth, found).counts() == Counts(2, 0, 0)
    with pytest.raises(InputError, match="image_ids"):
        evaluate(truth, [results(f"image{index}.jpg", boxes=ROWS) for index in range(2)])
    with pytest.raises(InputError, match="is a in the ground truth, but b"):
        evaluate(found, found[::-1])
    with pytest.raises(InputError, match="no boxes"):
        detkit.read_detections(results(probs=[0.2, 0.8]))


def test_ultralytics_masks_keypoints_and_oriented_boxes(results):
    ops = pytest.importorskip("ultralytics.utils.ops")
    y, x = np.mgrid[:64, :64]
    result = results(boxes=ROWS, masks=[np.hypot(x - 30, y - each) < 14 for each in (20, 40)])
    expected = ops.scale_masks(result.masks.data[None], (90, 128))[0].numpy() > 0.5
    np.testing.assert_array_equal(np.asarray(detkit.read_detections(result).masks), expected)
    target = {"boxes": BOXES, "labels": [0, 1], "masks": expected}
    pair = [target, target], [result, results("b.jpg", boxes=ROWS[:0])]
    assert both_ways(*pair, iou_type="segm").counts(0.99) == Counts(2, 0, 2)

    points = np.random.default_rng(0).uniform(1, 90, (2, 17, 3))
    found = results(boxes=ROWS, keypoints=points)
    assert both_ways([target | {"keypoints": points}], found, iou_type="keypoints").counts().tp == 2

    turned = [[60, 45, 80, 10, 0.7]]
    target = {"labels": [1], "polygons": turned}
    for angle, tp in ((0.7, 1), (-0.7, 0)):  # both have the same upright box
        found = results(obb=[[60, 45, 80, 10, angle, 0.9, 1]])
        assert both_ways([target], found, check_conventions=False).counts().tp == tp


def processed(**options):
    """Two images of other proportions, each with `BOXES`."""
    records = [
        {"category_id": label, "bbox": [x, y, right - x, low - y], "area": 900}
        for label, (x, y, right, low) in enumerate(BOXES.tolist())
    ]
    images = [np.zeros((*shape, 3), np.uint8) for shape in ((80, 160), (240, 120))]
    annotations = [{"image_id": key, "annotations": records} for key in (8, 3)]
    processor = pytest.importorskip("transformers").DetrImageProcessor(**options)
    return processor(images, annotations=annotations, return_tensors="pt")


STRETCHED = {"size": {"height": 64, "width": 64}}
PADDED = {"size": {"shortest_edge": 40, "longest_edge": 100}}


@pytest.mark.parametrize("options", [STRETCHED, PADDED, PADDED | {"do_resize": False}])
def test_transformers_labels_return_to_the_original_pixels(options):
    batch = processed(**options)
    truth = detkit.read_truth(batch)
    np.testing.assert_allclose(truth.xyxy, np.tile(BOXES, (2, 1)), atol=1e-3)
    np.testing.assert_allclose(truth.areas, 900, rtol=1e-5)
    assert (truth.image_ids.tolist(), truth.warnings) == ([8, 8, 3, 3], ())
    alone = detkit.read_truth(batch["labels"])
    assert "pixel_mask" in alone.warnings[0]
    assert np.allclose(alone.xyxy, truth.xyxy) == (options is STRETCHED)


@pytest.mark.parametrize(
    ("module", "model", "processor"),
    [
        ("detr", "Detr", "Detr"),
        ("table_transformer", "TableTransformer", "Detr"),
        ("yolos", "Yolos", "Yolos"),
        ("conditional_detr", "ConditionalDetr", "ConditionalDetr"),
        ("deformable_detr", "DeformableDetr", "DeformableDetr"),
        ("rt_detr", "RTDetr", "RTDetr"),
        ("rt_detr_v2", "RTDetrV2", "RTDetr"),
        ("d_fine", "DFine", "RTDetr"),
    ],
)
def test_raw_outputs_are_scored_as_their_processor_does(module, model, processor):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    modeling = pytest.importorskip(f"transformers.models.{module}.modeling_{module}")
    torch.manual_seed(0)
    outputs = getattr(modeling, f"{model}ObjectDetectionOutput")(
        logits=torch.randn(2, 60, 3, requires_grad=True), pred_boxes=torch.rand(2, 60, 4)
    )
    dicts = getattr(transformers, f"{processor}ImageProcessor")().post_process_object_detection(
        outputs, threshold=0, target_sizes=[(80, 160), (240, 120)]
    )
    truth = detkit.read_truth(processed(**STRETCHED))
    ours, theirs = (detkit.read_detections(each, truth) for each in (outputs, dicts))
    ours, theirs = (each[np.argsort(each.scores)] for each in (ours, theirs))
    for name in ("xyxy", "scores", "classes", "image_ids"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4)
    for call in (evaluate, Evaluator().update):
        with pytest.raises(InputError, match="padded"):
            call(processed(**PADDED), outputs)


def test_what_transformers_leaves_unclear_is_refused():
    torch = pytest.importorskip("torch")
    modeling = pytest.importorskip("transformers.models.owlvit.modeling_owlvit")
    outputs = modeling.OwlViTObjectDetectionOutput(
        logits=torch.zeros(2, 5, 3), pred_boxes=torch.zeros(2, 5, 4)
    )
    with pytest.raises(InputError, match="post_process_object_detection"):
        evaluate(processed(**STRETCHED), outputs)
    with pytest.raises(InputError, match="do_convert_annotations"):
        detkit.read_truth(processed(**STRETCHED, do_convert_annotations=False))


def test_the_trainer_recipe_logs_the_ap_of_the_original_annotations(tmp_path):
    torch, _, _ = map(pytest.importorskip, ("torch", "transformers", "accelerate"))
    recipe = runpy.run_path(str(ROOT / "docs/examples/hf_trainer.py"))
    trainer = recipe["make_trainer"](tmp_path)
    trainer.train()
    logs = [each for each in trainer.state.log_history if "eval_AP" in each]
    assert len(logs) == 2

    samples, found = trainer.eval_dataset, []
    for part in (samples[:4], samples[4:]):
        with torch.no_grad():
            outputs = trainer.model.eval()(**recipe["collate"](part))
        outputs.logits = outputs.logits.double()  # a new model's scores would tie in float32
        sizes = [(96, 128)] * len(part)
        found += recipe["PROCESSOR"].post_process_object_detection(outputs, 0, sizes)
    records = [own["annotations"][0] for _, own in samples]
    targets = [{"boxes": [each["bbox"]], "labels": [each["category_id"]]} for each in records]
    truth = detkit.read_truth(targets, box_format="xywh", names=["red", "green"])
    expected = evaluate(truth, found, check_conventions=False).to_dict("eval_", per_class=["AP"])
    assert expected["eval_AP"] > 0
    assert {key: logs[-1][key] for key in expected} == pytest.approx(expected)
