"""Reading folders of labels."""

import tempfile
from pathlib import Path

import globox
import hotcoco
import supervision
from PIL import Image

import detkit
from detkit._core.timer import race
from harness import row
from scoring import data_set


def written(folder, images):
    """VOC and YOLO forms of one data set, with a small image for each."""
    truth = data_set(images)[0]
    truth = truth[~truth.crowd]._replace(image_names=truth.all_image_ids.astype(str) + ".png")
    for name in ("voc", "yolo"):
        detkit.write_truth(truth, folder / name, name)
    (folder / "yolo/images").mkdir()
    Image.new("1", (640, 480)).save(folder / "blank.png")
    for name in truth.image_names:
        (folder / "yolo/images" / name).write_bytes((folder / "blank.png").read_bytes())
    return folder / "voc", folder / "yolo"


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        voc, yolo = written(Path(small), 5000)
        images, labels, settings = (str(yolo / name) for name in ("images", "labels", "data.yaml"))
        flat = Path(small, "flat")  # hotcoco wants its data.yaml among the labels
        flat.mkdir()
        for path in Path(labels).iterdir():
            (flat / path.name).hardlink_to(path)
        names = detkit.read_truth(settings).class_names.values()
        (flat / "data.yaml").write_text(f"nc: {len(names)}\nnames: [{', '.join(names)}]\n")

        def in_supervision(data):
            return sum(map(len, data.annotations.values()))

        sets = supervision.DetectionDataset
        for name, path, peers in [
            (
                "VOC",
                voc,
                {
                    "hotcoco": lambda: len(hotcoco.COCO.from_voc(str(voc)).get_ann_ids()),
                    "globox": lambda: globox.AnnotationSet.from_pascal_voc(voc).nb_boxes(),
                    "supervision": lambda: in_supervision(sets.from_pascal_voc(images, str(voc))),
                },
            ),
            (
                "YOLO",
                labels,
                {
                    "hotcoco": lambda: len(
                        hotcoco.COCO.from_yolo(str(flat), images_dir=images).get_ann_ids()
                    ),
                    "globox": lambda: globox.AnnotationSet.from_yolo_darknet(
                        labels, image_folder=images, image_extension=".png"
                    ).nb_boxes(),
                    "supervision": lambda: in_supervision(sets.from_yolo(images, labels, settings)),
                },
            ),
        ]:
            row(
                f"Reading 5,000 {name} files",
                lambda path=path: len(detkit.read_truth(path)),
                peers,
                lambda a, b: a == b,
                0.1,
            )

        for name, few, many in zip(
            ("VOC", "YOLO"), (voc, yolo), written(Path(large), 50_000), strict=True
        ):
            times = race(
                {path: lambda path=path: detkit.read_truth(path) for path in (few, many)}, 0.1
            )
            print(
                f"| Reading 50,000 {name} files | | | | {times[many] / times[few]:.1f} times as "
                "long as 5,000 |"
            )
