"""MOTChallenge, and CVAT's export of it: `frame,track,left,top,width,height,score,...` in a file
for each sequence. Each frame is an image, and the tracks mean nothing here."""

import re
from dataclasses import replace

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids
from detkit._core.errors import InputError, blaming, option
from detkit.formats.annotations import Annotations, as_size
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request, mostly
from detkit.formats.frames import check_frame_count, frames_of
from detkit.formats.parsing.numbers import comma_numbers, number
from detkit.formats.parsing.rows import Rows
from detkit.formats.sources import Entry
from detkit.tables.ids import Id, as_class_names

FIELDS = ("left", "top", "width", "height", "score")
CLASS = 7  # its column, in rows of eight or nine; in rows of ten that is a place in the world
NAMES: dict[Id, str] = dict(
    enumerate(
        (
            *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "other vehicle"),
            *("static person", "distractor", "occluder", "occluder on the ground", "full occluder"),
            *("reflection", "crowd"),
        ),
        start=1,
    )
)
PEDESTRIAN, DISTRACTORS = 1, (2, 7, 8, 12)


def recognize(request: Request) -> bool:
    rows = (
        comma_numbers(line)
        for line in request.lines
        if not line.endswith(",") or line.count(",") > 7
    )
    return mostly(7 <= len(row) <= 10 and row[0] % 1 == row[1] % 1 == 0 for row in rows)


def read(request: Request) -> Annotations:
    # A sequence's folder has both sides.
    own, other = ("gt", "det") if request.is_truth else ("det", "gt")
    files = [file for file in request.files if file.stem == own]
    files = files or [file for file in request.files if file.stem != other] or request.files
    if len(files) < len(request.files):
        request.remarks.append(f"{own}.txt alone" if files[0].stem == own else f"not {other}.txt")
    rows, infos = (
        Rows(files, request.faults, commas=True),
        [_sequence_info(file, request) for file in files],
    )
    rows.refuse(rows.widths < 7, f"frame, track, {', '.join(FIELDS)}")
    values = rows.numbers(2, FIELDS)
    lengths = [int(info.get("seqlength", 0)) for info in infos]
    sequences = [_home(file).name if file.stem in (own, other) else file.stem for file in files]
    names, image_of = frames_of(rows, sequences, 1, lengths)
    record = Annotations(
        image_of, [], values[:, :4], "xywh", file_names=names, are_frames=True, where=rows.where
    )
    has_class = (rows.widths > CLASS) & (rows.widths < 10)
    classes = np.where(has_class, rows.numbers(np.where(has_class, CLASS, 0), ["class"])[:, 0], -1)
    rows.refuse((classes % 1 != 0) | (np.abs(classes) > 2**31), "a whole number for the class")
    if not request.is_truth:
        if len(rows) and (values[:, 4] == -1).all():
            raise InputError("every score is -1, so these are tracks without scores")
        rows.refuse((classes < 0) & (classes > 0).any(), "a class, as other rows have")
        record.scores = values[:, 4]
        _classify_detections(record, classes.astype(np.int64), request)
        return record
    rows.refuse(
        ~np.isin(values[:, 4], (0, 1, -1)), "0 or 1 after the box. The ground truth comes first"
    )
    sizes = {
        name: as_size(info.get("imheight", 0), info.get("imwidth", 0))
        for name, info in zip(sequences, infos, strict=True)
    }
    record.image_shapes = [sizes[name.rpartition("/")[0]] for name in names]
    if len(files) == 1:
        record.image_ids = np.array([int(name.rpartition("/")[2]) for name in names], np.int64)
    _classify_objects(
        record, classes.astype(np.int64), values[:, 4] == 0, request, files, any(infos)
    )
    return record


def _home(file: Entry) -> Entry:
    return file.parent.parent if file.parent.name in ("gt", "det") else file.parent


def _sequence_info(file: Entry, request: Request) -> dict[str, float]:
    if not (info := _home(file) / "seqinfo.ini").is_file():
        return {}
    request.consulted.append(info)
    with blaming(info.name):
        pairs = re.findall(r"(?im)^\s*(seqlength|imwidth|imheight)\s*=(.*)$", info.text())
        values = {key.lower(): number(text, key) for key, text in pairs}
        check_frame_count(abs(values.get("seqlength", 0)))
    return values


def _classify_objects(
    record: Annotations,
    classes: Array,
    is_ignored: Array,
    request: Request,
    files: list[Entry],
    is_official: bool,
) -> None:
    classes = np.where(classes < 0, PEDESTRIAN, classes)
    declared = replace(request, files=files).class_names()
    if declared and declared.classes:  # CVAT numbers the lines of labels.txt from 1
        request.consulted += [declared.file] if declared.file else []
        listed = as_class_names(declared.classes, classes[:0]) or {}
        record.class_names = {int(key) + (0 in listed): name for key, name in listed.items()}
        record.has_own_names = True
    elif (is_official or is_ignored[classes != PEDESTRIAN].all()) and np.isin(
        classes, list(NAMES)
    ).all():
        # Only pedestrians count, and a detection of something like one is neither right nor wrong.
        is_ignored = is_ignored | (classes != PEDESTRIAN)
        classes = np.where(np.isin(classes, DISTRACTORS), PEDESTRIAN, classes)
        record.class_names = {key: NAMES[key] for key in np.union1d(classes, [PEDESTRIAN]).tolist()}
    else:
        raise InputError(
            "its classes could be MOTChallenge's, of which only pedestrians count, or its own. For "
            f"the first, put its seqinfo.ini beside the folder gt; for its own, give "
            f"{option('names')}"
        )
    record.classes, record.columns["ignore"] = classes, is_ignored


def _classify_detections(record: Annotations, classes: Array, request: Request) -> None:
    """Most files have no class, and then all rows are of the one that the truth counts."""
    truth = request.truth
    record.classes = classes
    if (classes > 0).any() or not len(classes):
        return
    counted: ArrayLike = (
        np.unique(truth.classes[~(truth.ignore | truth.crowd)]) if truth is not None else []
    )
    if len(counted) > 1 and (classes < 0).all():
        raise InputError(f"these rows have no class, and the ground truth has {len(counted)}")
    if len(counted) < 2:
        record.classes = as_ids(list(counted) or [PEDESTRIAN], "classes").repeat(len(classes))


FORMAT = Format(
    "mot", "MOT", (TRUTH, DETECTIONS), (".txt",), recognize, read, yields_to=("visdrone",)
)
