import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import Detector, InputError
from detkit.models.prediction import ahead
from toy_models import METADATA, save_model, save_photos

SCORE = ("eval", "truth.json", "model.onnx", "--photos", "photos")


@pytest.fixture
def truth(here):
    return save_photos(Path())


@pytest.fixture
def model(truth):
    return save_model(Path("model.onnx"))


def cells(tensor):
    """The toy model, in NumPy."""
    colors = tensor.reshape(-1, 3, 4, 16, 4, 16).mean(axis=(3, 5)).reshape(-1, 3, 16)
    y, x = np.indices((4, 4)).reshape(2, 16) * 16 + 8
    boxes = np.float32([[x, y, [16] * 16, [16] * 16]] * len(tensor))
    return np.hstack([boxes, (colors[:, ::2] - colors[:, 1:2]).clip(0, 1)])


def toy(run=cells, **options):
    return Detector(run, "yolov8", input_shape=64, class_names=["red", "blue"], **options)


def test_a_callable_gives_boxes_in_the_images_pixels(truth):
    found = toy()("photos/3.png")
    expected = sorted(each["bbox"] for each in truth["annotations"] if each["image_id"] == 3)
    assert sorted(found.xywh.tolist()) == expected
    assert found.class_names == {0: "red", 1: "blue"}
    for image in (Image.open("photos/3.png"), np.asarray(Image.open("photos/3.png"))):
        assert toy()(image).scores.tolist() == found.scores.tolist()
    assert len(toy()("photos/3.png", score_threshold=1.0)) == 0


def test_a_pillow_image_is_read_as_its_file_is(truth):
    exif = Image.Exif()
    exif[274] = 6
    Image.open("photos/3.png").save("turned.png", exif=exif)
    assert toy()(Image.open("turned.png")).xyxy.tolist() == toy()("turned.png").xyxy.tolist()
    assert toy()("turned.png").xyxy.tolist() != toy()("photos/3.png").xyxy.tolist()
    with pytest.raises(InputError, match="32 bits"):
        toy()(Image.new("F", (9, 9)))


def test_a_tiled_image_is_only_sliced(truth):
    pixels = np.asarray(Image.open("photos/3.png"))

    class OnDisk:
        shape = pixels.shape

        def __getitem__(self, window):
            return pixels[window]

    assert toy(tile=64)(OnDisk()).xyxy.tolist() == toy(tile=64)(pixels).xyxy.tolist() != []


def test_options_that_would_be_ignored_or_guessed_are_refused():
    def rows(_):
        return np.float32([[[0, 0, 9, 9, 0.9, 0]]])

    with pytest.raises(InputError, match="would change nothing"):
        Detector(rows, "end2end", input_shape=64, iou_threshold=0.1)
    with pytest.raises(InputError, match="different recipes"):
        Detector(rows, detkit.heads.named("rf-detr"), input_shape=64)
    assert Detector(rows, "yolov7-nms", input_shape=64, batch_size=2).head.batch_size == 2


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_callable_stays_on_its_thread_and_gets_full_batches(truth, batch_size):
    calls = set()

    def run(tensor):
        calls.add((threading.get_ident(), len(tensor)))
        return cells(tensor)

    result = toy(run, batch_size=batch_size).evaluate("truth.json", "photos")
    assert calls == {(threading.get_ident(), batch_size)}
    assert result.metrics["AP"] == pytest.approx(1)
    assert result.detection_count == 24


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"channel_order": "bgr"}, "channel_order='rgb'"),
        ({"resize": "stretch"}, "resize='letterbox'"),
    ],
)
def test_a_wrong_recipe_is_named(truth, mistake, advice):
    def picky(tensor):
        """It was trained on letterboxes, and sees nothing without gray at the top."""
        return cells(tensor * np.isclose(tensor[0, 0, 0, 0], 114 / 255))

    with pytest.raises(InputError, match=f"the recipe seems wrong.*{advice}"):
        toy(picky, **mistake).evaluate("truth.json", "photos")
    unchecked = toy(picky, **mistake).evaluate("truth.json", "photos", check_conventions=False)
    assert unchecked.metrics["AP"] < 0.2


def test_classes_in_another_order_and_a_head_that_finds_nothing_are_named(truth):
    swapped = Detector(cells, "yolov8", input_shape=64, class_names=["cat", "dog"])
    with pytest.raises(InputError, match="classes seem to be in another order.*class_names="):
        swapped.evaluate("truth.json", "photos")

    def undecoded(tensor):
        """Silent on pixels from 0 to 1, and on others its boxes are in cells."""
        return cells(tensor / 255) * (tensor.max() > 9) / np.float32([[64]] * 4 + [[1]] * 2)

    with pytest.raises(InputError, match="finds nothing on 8 images.*With scale=1"):
        toy(undecoded).evaluate("truth.json", "photos")


def test_a_model_that_is_merely_bad_is_scored(truth):
    blind = toy(lambda tensor: cells(np.zeros_like(tensor)))
    assert blind.evaluate("truth.json", "photos").metrics["AP"] == 0


def test_scoring_keeps_low_scores_unless_the_user_says_otherwise(truth):
    faint = toy(lambda tensor: cells(tensor / 100))
    assert len(faint("photos/0.png")) == 0
    assert faint.evaluate("truth.json", "photos").metrics["AP"] == pytest.approx(1)
    cut = faint.replace(score_threshold=0.5)
    assert cut.evaluate("truth.json", "photos", check_conventions=False).metrics["AP"] == 0


def test_photos_are_turned_as_their_tag_says(truth):
    tags = Image.Exif()
    tags[274] = 6
    upright = toy()("photos/0.png").xyxy.tolist()
    Image.open("photos/0.png").rotate(90, expand=True).save("photos/0.png", exif=tags)
    assert toy()("photos/0.png").xyxy.tolist() == upright
    with pytest.raises(InputError, match="64 x 128, but its labels are for 128 x 64.*exif=True"):
        toy(exif=False).evaluate("truth.json", "photos")


def test_missing_and_resized_photos_stop_it_before_the_model_runs(truth):
    never = toy(lambda tensor: pytest.fail("the model ran"))
    Image.new("RGB", (64, 32)).save("photos/11.png")
    with pytest.raises(InputError, match="11.png: the photo is 64 x 32"):
        never.evaluate("truth.json", "photos")
    Path("photos/11.png").unlink()
    with pytest.raises(InputError, match="no photo, or several, for 1 of 12 images: '11.png'"):
        never.evaluate("truth.json", "photos")


def test_tiles_find_what_is_too_small_for_the_whole_image():
    image = np.zeros((256, 256, 3), np.uint8)
    image[96:112, 192:208, 2] = 255
    assert len(toy()(image)) == 0
    found = toy(tile=64, overlap=0.25, batch_size=4)(image)
    assert found.xyxy.tolist() == [[192, 96, 208, 112]]


def test_threads_stay_only_a_few_items_ahead():
    started = []
    for taken, item in enumerate(ahead(lambda each: started.append(each) or each, range(99), 2)):
        assert item == taken
        assert len(started) <= taken + 4


def test_unknown_options_and_an_open_size_are_named():
    with pytest.raises(InputError, match="no option scor for this head.*score_threshold"):
        toy(scor=0.5)
    with pytest.raises(InputError, match="give input_shape="):
        Detector(cells, "yolov8")
    with pytest.raises(InputError, match="over the limit of 8192"):
        Detector(cells, "yolov8", input_shape=10**5)(np.zeros((9, 9, 3), np.uint8))


def test_a_missing_runtime_names_the_install_command(here, monkeypatch):
    for name, module, package in (
        ("a.onnx", "onnxruntime", "onnxruntime"),
        ("a.tflite", "ai_edge_litert.interpreter", "ai-edge-litert"),
    ):
        monkeypatch.setitem(sys.modules, module, None)
        Path(name).write_bytes(b"x")
        with pytest.raises(InputError, match=f"pip install {package}$"):
            Detector.load(name)


@pytest.mark.peers
class TestFiles:
    @pytest.mark.parametrize("batch", [1, 5])
    def test_metadata_leaves_nothing_to_say(self, truth, cli, batch):
        save_model(Path("model.onnx"), batch=batch)
        outcome = cli(*SCORE, "--json")
        assert outcome.json["metrics"]["AP"] == pytest.approx(1)
        assert "letterbox to 64x64 with fill 114, RGB, scale 1/255" in outcome.err
        assert all(step in outcome.err for step in ("decoding", "inference", "post-processing"))

    def test_a_file_without_metadata_needs_a_head(self, truth, cli):
        save_model(Path("model.onnx"), metadata={})
        assert "(1, 6, 16) mean: give --head" in cli(*SCORE).error
        outcome = cli(*SCORE, "--head", "yolo11", "--class-map", "0:7,1:3", "--json")
        assert outcome.json["metrics"]["AP"] == pytest.approx(1)

    def test_metadata_is_never_evaluated(self, truth):
        save_model(Path("model.onnx"), METADATA | {"names": "open('marker', 'w')"})
        with pytest.raises(InputError, match="names in its metadata is not a plain value"):
            Detector.load("model.onnx")
        assert not Path("marker").exists()

    @pytest.mark.parametrize("name", ["bad.onnx", "bad.tflite", "bad.pt"])
    def test_a_bad_file_gets_one_error(self, truth, cli, name):
        Path(name).write_bytes(b"this is no model" * 9)
        assert cli("predict", name, "photos").error.startswith(f"Error: {name}: ")

    def test_the_advice_for_a_recipe_works(self, model, cli):
        error = cli(*SCORE, "--scale", "0.000001").error
        assert "with --scale 1/255. Pass that" in error or "with --scale 1. Pass that" in error
        assert cli(*SCORE, "--scale", "1/255", "--json").json["metrics"]["AP"] == pytest.approx(1)

    def test_a_data_yaml_says_where_the_photos_are(self, model, truth, cli):
        Path("labels").mkdir()
        for each in truth["annotations"]:
            x, y = each["bbox"][:2]
            with Path(f"labels/{each['image_id']}.txt").open("a") as file:
                number = int(each["category_id"] == 7)
                file.write(f"{number} {(x + 16) / 128} {(y + 16) / 64} 0.25 0.5\n")
        Path("photos").rename("images")
        Path("data.yaml").write_text("val: images\nnames: [blue, red]\n")
        assert cli("eval", "data.yaml", model, "--json").json["metrics"]["AP"] == pytest.approx(1)

    def test_an_unreadable_image_loses_nothing_else(self, model, cli):
        assert cli("predict", model, "photos", "-o", "all.json").status == 0
        Path("photos/5.png").write_bytes(Path("photos/5.png").read_bytes()[:90])
        outcome = cli("predict", model, "photos", "-o", "found.json")
        assert outcome.status == 2
        assert "5.png: the photo cannot be read" in outcome.err
        seen = {each["image_id"] for each in json.loads(Path("found.json").read_text())}
        assert seen == set(range(12)) - {5}
        scored = cli(*SCORE, "--json").json
        assert scored["metrics"]["AP"] == pytest.approx(1)
        assert any("5.png" in each for each in scored["warnings"])
        sides = "all.json", model, "--class-map-a", "0:7,1:3"
        compare = "compare", "truth.json", *sides, *SCORE[3:]
        assert cli(*compare, "--json").json["difference"] == 0
        for gate in ((*compare, "--max-drop", 0.01), (*SCORE, "--fail-under", "AP=0.5")):
            outcome = cli(*gate)
            assert (outcome.status, "AP" in outcome.out, "passed" in outcome.out) == (
                2,
                True,
                False,
            )
            assert "no verdict, as 1 photo could not be read" in outcome.err

    def test_a_filter_holds_for_both_sides(self, model, cli):
        only_red = cli(*SCORE, "--classes", 0, "--json").json
        assert (only_red["objects"], only_red["metrics"]["AP"]) == (12, pytest.approx(1))
        cli("predict", model, "photos", "-o", "all.csv")
        error = cli("compare", "truth.json", model, "all.csv", *SCORE[3:], "--classes", 0).error
        assert "would filter only the model's" in error

    @pytest.mark.parametrize(
        "command",
        [
            (*SCORE, "--fail-under", "recal=0.5"),
            (*SCORE, "--slices", "absent.csv"),
            ("compare", *SCORE[1:], "model.onnx", "--metric", "recal"),
            ("compare", *SCORE[1:], "absent.json"),
            ("agree", *SCORE[2:], "absent.json"),
            ("predict", "model.onnx", "photos", "-o", "found.parquet"),
        ],
    )
    def test_a_mistake_is_found_before_the_model_runs(self, model, cli, command, monkeypatch):
        monkeypatch.setitem(sys.modules, "pyarrow", None)
        assert "Model:" not in cli(*command).error

    def test_tuning_starts_from_the_models_own_threshold(self, model, cli):
        assert "Keep the default, greedy, IoU 0.7" in cli("tune", *SCORE[1:]).out

    def test_an_interrupted_run_keeps_what_it_finished(self, model, cli, monkeypatch):
        def interrupting(items, description):
            yield from items[:3]
            raise KeyboardInterrupt

        monkeypatch.setattr("detkit.cli.models.track", interrupting)
        assert cli("predict", model, "photos", "-o", "found.json").status == 130
        assert not Path("found.json").exists()
        assert len(detkit.read_detections("found.partial.json")) == 6

    def test_every_scoring_command_takes_a_model(self, model, cli):
        assert cli("errors", *SCORE[1:], "--json").json["AP"] == pytest.approx(1)
        for command in ("thresholds", "tune"):
            assert cli(command, *SCORE[1:]).status == 0
        save_model(Path("faint.onnx"), gain=0.1)
        same = cli("agree", model, model, *SCORE[3:], "--json").json
        faded = cli("agree", model, "faint.onnx", *SCORE[3:], "--json").json
        assert (same["kept"], same["lost"], faded["kept"], faded["lost"]) == (24, 0, 0, 24)
        gate = "compare", "truth.json", model, "faint.onnx", *SCORE[3:], "--max-drop", 0.02
        assert (cli(*gate).status, cli(*gate, "--metric", "recall").status) == (0, 1)

    def test_options_for_a_model_are_refused_for_a_file(self, model, cli):
        cli("predict", model, "photos", "-o", "found.csv")
        error = cli("eval", "truth.json", "found.csv", "--nms-iou", 0.5).error
        assert "--nms-iou is for a model" in error

    def test_no_output_replaces_a_photo(self, model, cli):
        Path("link.json").symlink_to("photos/0.png")
        assert "also an input" in cli("predict", model, "photos", "-o", "link.json").error
