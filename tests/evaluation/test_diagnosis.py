"""A systematic mistake is named, its advice can be followed, and a bad model is scored."""

import re
import shlex
import warnings
from dataclasses import fields

import numpy as np
import pytest

import detkit
from detkit import Detections, DetkitWarning, Evaluator, GroundTruth, InputError, Resize, evaluate
from detkit._core.errors import PER_SIDE_FLAGS
from detkit.cli.inputs import DetectionOptions
from detkit.cli.sides import for_one_model
from false_alarms import false_alarms, jittered, world


def scene(images=40, class_count=5, sides=(0.08, 0.4)):
    rng = np.random.default_rng(0)
    truth = world(rng, images, class_count, 3, sides)
    truth = truth.replace(class_names={key: f"c{key}" for key in range(class_count)})
    scores = rng.random(len(truth))
    return truth, Detections(
        jittered(rng, truth.xyxy, 0.02), scores, truth.classes, truth.image_ids
    )


def per_image(move):
    def mistake(truth, boxes):
        shapes = truth.shapes_of(truth.image_ids).tolist()
        return np.vstack(
            [move(tuple(shape), box[None]) for shape, box in zip(shapes, boxes, strict=True)]
        )

    return mistake


def there_and_back(there, back):
    return per_image(
        lambda shape, box: back(shape).to_image(there(shape, 640).to_input(box), clip=False)
    )


MISTAKES = {
    "xywh": lambda _, boxes: detkit.convert_boxes(boxes, "xyxy", "xywh"),
    "cxcywh": lambda _, boxes: detkit.convert_boxes(boxes, "xyxy", "cxcywh"),
    "swapped": lambda _, boxes: boxes[:, [1, 0, 3, 2]],
    "scale:2": lambda _, boxes: boxes * 2,
    "scale": lambda _, boxes: boxes * [0.77, 1.3, 0.77, 1.3],
    "normalized": per_image(lambda shape, box: box / np.tile(shape[::-1], 2)),
    "normalized.*swapped": per_image(lambda shape, box: box[:, [1, 0, 3, 2]] / np.tile(shape, 2)),
    "stretch:1000": per_image(lambda shape, box: Resize.stretch(shape, 1000).to_input(box)),
    "stretch:384x640": per_image(
        lambda shape, box: Resize.stretch(shape, (384, 640)).to_input(box)
    ),
    "letterbox:640": per_image(lambda shape, box: Resize.letterbox(shape, 640).to_input(box)),
    "top-left:416": per_image(
        lambda shape, box: Resize.letterbox(shape, 416, centered=False).to_input(box)
    ),
    "rect:640": per_image(lambda shape, box: Resize.letterbox(shape, 640, stride=32).to_input(box)),
    "keep-ratio:800x1333": per_image(
        lambda shape, box: box * min(800 / min(shape), 1333 / max(shape))
    ),
    "stretch-exchanged": there_and_back(
        Resize.stretch, lambda shape: Resize.stretch(shape[::-1], 640)
    ),
    "letterbox-exchanged": there_and_back(
        Resize.letterbox, lambda shape: Resize.letterbox(shape[::-1], 640)
    ),
    "letterbox-as-stretch": there_and_back(
        Resize.letterbox, lambda shape: Resize.stretch(shape, 640)
    ),
    "stretch-as-letterbox": there_and_back(
        Resize.stretch, lambda shape: Resize.letterbox(shape, 640)
    ),
}


def advice(call, cause):
    with pytest.raises(InputError, match=cause) as error:
        call()
    return re.search(r"Read (?:them|it) with (.*?)\. (?:To|Leave)", str(error.value))[1]


def keywords(text):
    return eval(f"dict({text})")


def streamed(truth, found):
    evaluator = Evaluator()
    for images in np.array_split(truth.all_image_ids, 7):
        evaluator.update(truth.for_images(images), found.for_images(images))
    return evaluator.compute()


@pytest.mark.parametrize("score", [evaluate, streamed])
@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_in_the_boxes_is_named_and_undone(cause, score):
    truth, found = scene()
    wrong = found.replace(boxes=MISTAKES[cause](truth, found.xyxy))
    mended = detkit.read_detections(
        wrong, truth, **keywords(advice(lambda: score(truth, wrong), cause))
    )
    assert score(truth, mended).metrics["AP"] == pytest.approx(
        evaluate(truth, found).metrics["AP"], abs=0.03
    )


@pytest.mark.parametrize(
    "cause",
    [
        "normalized",
        "swapped",
        "scale:2",
        "letterbox:640",
        "top-left:416",
        "stretch:384x640",
        "xyxy",
    ],
)
def test_a_mistake_in_the_ground_truth(cause):
    truth, found = scene()
    wrong = (
        truth.replace(box_format="xywh")
        if cause == "xyxy"
        else truth.replace(boxes=MISTAKES[cause](truth, truth.xyxy))
    )
    options = keywords(advice(lambda: evaluate(wrong, found), f"ground truth seems.*{cause}"))
    assert evaluate(detkit.read_truth(wrong, **options), found).metrics["AP"] > 0.8


@pytest.mark.parametrize("score", [evaluate, streamed])
@pytest.mark.parametrize("is_truth", [False, True])
def test_a_resize_that_leaves_most_images_alone(score, is_truth):
    truth, found = scene(90)
    kept = truth.all_image_ids[truth.image_shapes[:, 1] < 1000]
    truth, found = truth.for_images(kept), found.for_images(kept)
    gains = 640 / truth.shapes_of(truth.image_ids).max(axis=1, keepdims=True)
    if is_truth:
        truth = truth.replace(boxes=truth.xyxy * gains)
    else:
        found = found.replace(boxes=found.xyxy * gains)
    side = "ground truth seems" if is_truth else "detections seem"
    assert advice(lambda: score(truth, found), side) == "undo='top-left:640'"


def test_a_measured_scale_is_rounded_and_laid_to_the_right_side():
    truth, found = scene()
    leaning = found.replace(boxes=found.xyxy * [1.98, 2.02, 1.98, 2.02])
    assert advice(lambda: evaluate(truth, leaning), "detections seem") == "undo='scale:2'"
    halved = truth.replace(boxes=truth.xyxy / 2)
    assert advice(lambda: evaluate(halved, found), "ground truth seems") == "undo='scale:0.5'"


@pytest.mark.parametrize("score", [evaluate, streamed])
def test_another_order_of_many_classes_that_are_each_seen_a_few_times(score):
    truth, found = scene(48, 80)
    order = np.random.default_rng(0).permutation(80)
    with pytest.raises(InputError, match="another order"):
        score(truth, found.replace(classes=order[found.classes]))


def test_ground_truth_with_one_class_or_without_cocos_gaps():
    truth, found = scene(60, 80)
    ids = np.setdiff1d(np.arange(1, 91), [12, 26, 29, 30, 45, 66, 68, 69, 71, 83])
    found = found.replace(classes=ids[found.classes])
    for classes in (truth.classes + 1, truth.classes * 0):
        own = truth.replace(classes=classes, class_names=None)
        options = keywords(advice(lambda own=own: evaluate(own, found), "class_map"))
        assert detkit.read_detections(found, own, **options).classes.tolist() == classes.tolist()


def test_corners_as_sizes_on_both_sides_and_on_large_objects():
    truth, found = scene(sides=(0.8, 0.95))
    with pytest.raises(InputError, match="detections seem.*xyxy"):
        evaluate(truth, found.replace(box_format="xywh"))
    truth, found = scene()
    with pytest.raises(InputError, match="ground truth seems.*xyxy"):
        evaluate(truth.replace(box_format="xywh"), found.replace(box_format="xywh"))


def test_a_letterbox_shows_without_the_images_sizes():
    truth, found = scene()
    wrong = found.replace(boxes=MISTAKES["letterbox:640"](truth, found.xyxy))
    with pytest.raises(InputError, match="letterbox"):
        streamed(truth.replace(image_shapes=None), wrong)
    assert evaluate(truth, wrong, check_conventions=False).metrics["AP"] < 0.3


@pytest.mark.parametrize("score", [evaluate, streamed])
@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ([1, 2, 3, 4, 5], "off by 1"),
        ([7, 8, 9, 10, 11], "off by 7"),
        ([1, 2, 3, 4, 0], "order"),
        ([0, 1, 3, 2, 4], "order"),
    ],
)
def test_a_mistake_in_the_classes_is_named_and_undone(order, cause, score):
    truth, found = scene(60)
    wrong = found.replace(classes=np.array(order)[found.classes])
    mended = detkit.read_detections(
        wrong, truth, **keywords(advice(lambda: score(truth, wrong), cause))
    )
    assert mended.classes.tolist() == found.classes.tolist()


def test_classes_under_other_names_or_without_their_gaps():
    truth, found = scene()
    wrong = found.replace(class_names=["c0", "c1", "c2", "c3", "motorbike"])
    assert advice(lambda: evaluate(truth, wrong), "other names") == "class_map={'motorbike': 'c4'}"
    mended = detkit.read_detections(wrong, truth, class_map={"motorbike": "c4"})
    assert evaluate(truth, mended).counts() == evaluate(truth, found).counts()
    gapped = truth.replace(classes=truth.classes * 10, class_names=None)
    assert keywords(advice(lambda: evaluate(gapped, found), "gaps"))["class_map"][4] == 40


def test_advice_on_the_command_line(tmp_path, cli):
    truth, found = scene(60)
    paths = [tmp_path / name for name in ("truth.json", "wrong.json", "right.json")]
    wrong = found.replace(
        boxes=MISTAKES["letterbox:640"](truth, found.xyxy), classes=4 - found.classes
    )
    (
        detkit.write_truth(truth, paths[0]),
        detkit.write_detections(wrong, paths[1]),
        detkit.write_detections(found, paths[2]),
    )
    flags = shlex.split(re.search(r"with (--.*)\. To", cli("compare", *paths).error)[1])
    assert flags[::2] == ["--undo-a", "--class-map-a"]
    assert abs(cli("compare", *paths, *flags, "--draws", 20, "--json").json["difference"]) < 0.01
    for stated, remedy in (
        (["--normalized"], "Leave out --normalized"),
        (["--class-offset", "1"], "--class-offset 0"),
        (["--box-format", "cxcywh"], "--box-format xywh"),
        (["--undo", "scale:3", "--swap-axes"], "Leave out --undo and --swap-axes"),
    ):
        assert remedy in cli("eval", paths[0], paths[2], *stated).error


def test_a_bad_model_is_scored():
    assert false_alarms([*range(400), 30602, 31802, 70282, 71474]) == []


@pytest.mark.slow
def test_no_false_alarm_on_two_thousand_bad_models():
    assert false_alarms(range(60_000, 62_000)) == []


@pytest.mark.parametrize("factor", [1.04, 0.96])
def test_a_slight_scale_is_named_though_ap_looks_sound(factor):
    truth, found = scene(100)
    found = found.replace(boxes=found.boxes * factor)
    assert evaluate(truth, found, check_conventions=False).metrics["AP"] > 0.3
    for score in (evaluate, streamed):
        with pytest.raises(InputError, match=f"scale:{factor}"):
            score(truth, found)


def test_corners_as_sizes_on_both_sides_show_in_a_few_overruns():
    truth, found = (
        each.replace(boxes=each.xyxy * 0.7, box_format="xywh")
        for each in scene(100, sides=(0.03, 0.1))
    )
    for score in (evaluate, streamed):
        with pytest.raises(InputError, match="xyxy, not xywh"):
            score(truth, found)


@pytest.mark.parametrize("box_format", ["xywh", "cxcywh"])
def test_corners_as_sizes_on_both_sides_show_without_the_images_sizes(box_format):
    truth, found = scene()
    truth = truth.replace(image_shapes=None, box_format=box_format)
    for score in (evaluate, streamed):
        with pytest.raises(InputError, match=f"xyxy, not {box_format}"):
            score(truth, found.replace(box_format=box_format))


def test_large_objects_are_no_corners_without_the_images_sizes():
    truth, found = scene(100, sides=(0.6, 0.95))
    truth = truth.replace(image_shapes=None, boxes=truth.xywh, box_format="xywh")
    assert evaluate(truth, found).metrics["AP50"] > 0.9


def test_results_for_most_of_the_images_get_a_warning(shared):
    folder = shared / "corpus/coco_val2017_yolact"
    truth = detkit.read_truth(folder / "gt_boxes.json")
    found = detkit.read_detections(folder / "yolact_base.json", truth)
    assert evaluate(truth, found).warnings == []
    (warning,) = evaluate(truth, found.for_images(truth.listed_images[:70])).warnings
    assert "no detection in 30 of 100" in warning


def test_each_models_flag_is_named_for_its_side():
    flags = {name.replace("_", "-") for name in vars(DetectionOptions())}
    offered = {each.name[:-2].replace("_", "-") for each in fields(for_one_model("a"))}
    assert flags <= set(PER_SIDE_FLAGS) <= offered


def test_a_good_models_mistakes_may_repeat_in_every_frame():
    truth, found = scene(12, class_count=30)
    is_wrong = np.isin(found.classes, range(8, 30))
    found = found.replace(classes=np.where(is_wrong, found.classes % 3, found.classes))
    assert 0.15 < is_wrong.mean() < 0.45
    truths, founds = (
        [
            type(each)(each.boxes, *scores, each.classes, each.image_ids + 100 * frame)
            for frame in range(20)
        ]
        for each, scores in ((truth, ()), (found, (found.scores,)))
    )
    result = evaluate(GroundTruth.concatenate(truths), Detections.concatenate(founds))
    assert result.metrics["AP"] > 0.1


def test_a_mistake_is_named_in_crowded_images():
    rng = np.random.default_rng(0)
    truth = world(rng, 10, 5, 200, (0.02, 0.06))
    boxes = MISTAKES["stretch:1000"](truth, jittered(rng, truth.xyxy, 0.02))
    with pytest.raises(InputError, match="stretch:1000"):
        evaluate(truth, Detections(boxes, rng.random(len(truth)), truth.classes, truth.image_ids))


def test_sizes_are_undefined_for_fractions():
    truth, found = (each.replace(boxes=each.boxes / 2000) for each in scene())
    for score in (evaluate, streamed):
        metrics = score(truth, found).metrics
        assert metrics["AP"] > 0.8
        assert np.isnan([metrics["APs"], metrics["ARs"]]).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda truth, found: (truth, found[found.scores > 0.25]), "below 0.25"),
        (lambda truth, found: (truth, found.replace(scores=found.scores * 100)), "percent"),
        (lambda truth, found: (truth, found.for_images(range(20))), "no detection in 80 of 100"),
        (lambda truth, found: (truth, found[found.classes != 2]), "50 objects or more: 'c2'"),
        (lambda truth, found: (truth, Detections.concatenate([found, found])), "occurs twice"),
        (lambda truth, found: (truth[[0, *range(len(truth))]], found), "repeats 1 object"),
        (
            lambda truth, found: (
                truth.replace(boxes=np.vstack([[5, 5, 5, 9], truth.xyxy[1:]])),
                found,
            ),
            "without any area",
        ),
        (
            lambda truth, found: (
                truth.replace(boxes=np.vstack([[5e3, 5, 6e3, 9], truth.xyxy[1:]])),
                found,
            ),
            "outside",
        ),
    ],
)
def test_what_misleads_is_a_warning_once(change, words):
    tables, evaluator = change(*scene(100)), Evaluator()
    with warnings.catch_warnings(record=True, action="always") as seen:
        assert evaluate(*scene(100)).warnings == []
        result = evaluate(*tables)
        for _ in range(2):
            evaluator.reset(), evaluator.update(*tables), evaluator.compute()
    assert [(each.category, each.filename, words in str(each.message)) for each in seen] == [
        (DetkitWarning, __file__, True)
    ] * 2
    assert result.warnings == [str(seen[0].message)]


def test_the_data_settles_what_was_not_stated():
    crossing = [[[50, 50, 80, 8, angle]] for angle in (np.pi / 4, -np.pi / 4)]
    truth, found = (
        GroundTruth(None, polygons=crossing[0], all_image_ids=[0]),
        Detections(None, [1], polygons=crossing[1]),
    )
    assert [
        each.counts().tp for each in (evaluate(truth, found), evaluate(truth, found, "voc12"))
    ] == [0, 0]
    assert (
        streamed(truth, found).counts().tp,
        evaluate(truth, found, iou_type="bbox").counts().tp,
    ) == (0, 1)
    federated = GroundTruth([[0, 0, 9, 9]], all_image_ids=[0], absent_classes={0: []})
    found = Detections([[0, 0, 9, 9]], [1])
    assert [
        each.protocol.name
        for each in (
            evaluate(federated, found),
            streamed(federated, found),
            evaluate(federated, found, "coco"),
        )
    ] == ["lvis", "lvis", "coco"]
    tables = (
        GroundTruth(None, masks=np.ones((1, 9, 9))),
        Detections(None, [1], masks=np.ones((1, 9, 9))),
    )
    assert "iou_type='segm'" in evaluate(*tables).warnings[0]
    assert evaluate(*tables, iou_type="bbox").warnings == []


def test_a_repeat_from_another_process_may_differ_in_its_detections():
    def evaluator(score, label=1):
        own = Evaluator()
        own.update(
            [{"boxes": [[0, 0, 9, 9]], "labels": [label]}],
            [{"boxes": [[0, 0, 9, 9]], "labels": [1], "scores": [score]}],
            [7],
        )
        return own

    assert evaluator(0.9).merge(evaluator(0.8999)).compute().counts() == detkit.Counts(1, 0, 0)
    with pytest.raises(InputError, match="ground truth"):
        evaluator(0.9).merge(evaluator(0.9, label=2))
    with pytest.raises(InputError, match="reset"):
        evaluator(0.9).update(
            GroundTruth([[0, 0, 9, 9]], 1, 7), Detections([[0, 0, 9, 9]], [0.3], 1, 7)
        )


def test_right_boxes_in_wrong_classes_get_a_warning_where_no_map_shows():
    boxes, count = np.tile([10, 10, 50, 60], (30, 1)), np.arange(30)
    truth = detkit.GroundTruth(boxes, count, count)
    found = detkit.Detections(boxes, np.ones(30), 29 - count, count)
    assert "30 of 30 boxes that sit on an object" in " ".join(
        detkit.evaluate(truth, found).warnings
    )
