"""Tell a format from its content, and call its reader."""

import codecs
from collections.abc import Sequence
from pathlib import Path

from detkit._core.errors import InputError, check_choice
from detkit._core.files import check_input
from detkit.formats import markup, text_rows
from detkit.formats.columns import read_csv_labels
from detkit.formats.labels import Labels
from detkit.formats.sources import is_collection, label_files, one_file
from detkit.formats.yolo_layout import YAML_SUFFIXES

TRUTH_FORMATS = ("coco", "voc", "yolo", "cvat", "labelme", "dota", "csv", "text")
DETECTION_FORMATS = ("coco", "npy", "yolo", "text", "per-class", "csv")
SNIFF_BYTES = 4096


class Source:
    """The files at a path, and what they are. For text, `rows` tells the dialects apart."""

    def __init__(self, path: Path, stated: str | None, choices: Sequence[str]) -> None:
        if stated is not None:
            check_choice("the format", stated := stated.lower(), choices)
        self.path = self.folder = path
        self.stated, self.is_folder = stated, is_collection(path)
        if self.is_folder:
            self.files, self.folder = label_files(path)
            if len(self.files) == 1 and self.folder.is_dir():  # such as Roboflow's one COCO file
                self.path = self.folder / self.files[0].name
        else:
            if path.suffix.lower() != ".txt" or not path.is_file():  # an image may have no rows
                check_input(path)
            self.files = [one_file(path)]
        self.kind = stated or self._recognise()
        if self.kind in ("coco", "csv", "cvat", "npy") and (
            len(self.files) != 1 or not self.path.is_file()
        ):
            raise InputError(
                f"{self.kind} is one file, not a folder or an archive of {len(self.files)}: name it"
            )

    def _recognise(self) -> str:
        if not self.files:
            return "rows"
        if self.path.is_file() and not is_collection(self.path):
            with self.path.open("rb") as stream:
                start = stream.read(SNIFF_BYTES)
        else:
            start = self.files[0].read()[:SNIFF_BYTES]
        if start.startswith(b"\x93NUMPY"):
            return "npy"
        start = start.replace(b"\0", b"").lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b" \t\r\n")
        suffix = Path(self.files[0].name).suffix.lower()
        if suffix in YAML_SUFFIXES:
            return "yolo"
        if start.startswith(b"<") or suffix == ".xml":
            return "cvat" if b"<annotations" in start else "voc"
        if start.startswith((b"{", b"[")) or suffix == ".json":
            is_labelme = b'"shapes"' in start or b'"imagePath"' in start
            return "labelme" if is_labelme or len(self.files) > 1 else "coco"
        is_table = suffix != ".txt" or (
            not self.is_folder and b"class" in start.lower().partition(b"\n")[0]
        )
        return "csv" if is_table else "rows"

    def truth_labels(self, keypoint_shape: Sequence[int] | None) -> Labels:
        if not self.files:
            raise InputError("there are no label files (.xml, .json, .txt or .csv) in it")
        if self.kind == "voc":
            return markup.read_voc(self.files)
        if self.kind == "labelme":
            return markup.read_labelme(self.files)
        if self.kind == "cvat":
            return markup.read_cvat(markup.parse_xml(self.files[0].read()))
        if self.kind == "csv":
            return read_csv_labels(self.path, has_scores=False)
        if self.kind == "npy":
            raise InputError("this is an array, like a results file. The ground truth comes first")
        rows = text_rows.Rows(self.files)
        dialect = self.stated or text_rows.truth_dialect(rows)
        if dialect == "yolo":
            return text_rows.read_yolo(rows, False, keypoint_shape)
        return text_rows.read_dota(rows) if dialect == "dota" else text_rows.read_plain(rows, False)

    def detection_labels(
        self,
        known_images: set[str] | None,
        box_format: str | None,
        keypoint_shape: Sequence[int] | None,
    ) -> Labels:
        if self.kind == "csv":
            return read_csv_labels(self.path, has_scores=True)
        if self.kind not in ("rows", *DETECTION_FORMATS):
            raise InputError(
                f"this is {self.kind} ground truth, which has no scores. The ground truth comes "
                "first"
            )
        rows = text_rows.Rows(self.files)
        dialect = self.stated or text_rows.detection_dialect(rows, known_images, box_format)
        if dialect == "yolo":
            return text_rows.read_yolo(rows, True, keypoint_shape)
        return (
            text_rows.read_per_class(rows)
            if dialect == "per-class"
            else text_rows.read_plain(rows, True)
        )
