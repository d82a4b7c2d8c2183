"""Which of the ground truth's images each detection is on. File names come before ids, which
differ between exports."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array, as_texts, is_text
from detkit._core.errors import InputError, a_few, option
from detkit.formats.annotations import Annotations
from detkit.formats.frames import is_other_sequence
from detkit.geometry.boxes import convert_boxes
from detkit.geometry.iou import box_iou
from detkit.tables import GroundTruth
from detkit.tables.ids import find_ids, plain_id
from detkit.tables.image_names import as_truth_ids, find_names, places_by_name, stem_of

UPLOAD_PREFIX = re.compile(r"^(?:[0-9a-f]{8}-)+")  # Label Studio puts it before a file's name
SAMPLE_IMAGES = 50


def join_images(record: Annotations, used: Array, truth: GroundTruth, by: str | None) -> Array:
    """For the record's images that are `used`, their places in `truth.listed_images`.

    Open Images' rules score nothing on an image without labels: beside known ones, it gets -1.
    """
    ids = None if record.image_ids is None else record.image_ids[used]
    names = record.file_names and [record.file_names[each] for each in used.tolist()]
    if names and all(names) and (by != "id" or ids is None):
        places = _by_names(names, ids, truth, record.are_frames, by)
    elif ids is None:
        return used
    else:
        places, names = _by_ids(record, used, truth, by), None
    labels = names or (ids.tolist() if ids is not None else [])
    may_lack = truth.verified_classes is not None and (places >= 0).any()
    if (places < 0).any() and not may_lack:
        row = np.isin(record.image_of, used[places < 0]).argmax()
        field = "file_name" if names and ids is not None else "image"
        strays = [labels[each] for each in np.flatnonzero(places < 0).tolist()]
        advice = (
            f". To go by image_id alone, pass {option('join_images', 'id')}"
            if field == "file_name"
            else ""
        )
        raise InputError(
            f"{record.where(int(row))}, {field}: {_no_such_images(strays, truth)}{advice}"
        )
    if (counts := np.bincount(places[places >= 0])).max(initial=0) > 1:
        twins = [labels[each] for each in np.flatnonzero(places == counts.argmax()).tolist()]
        raise InputError(
            f"the images {a_few(twins)} would all be the ground truth's image "
            f"{truth.listed_images.tolist()[counts.argmax()]!r}: keep one of them"
        )
    return places


def places_of_names(names: list[str], truth: GroundTruth) -> Array:
    """For text that may be ids or file names."""
    if all(isinstance(plain_id(name), int) for name in names):
        places = find_ids(as_truth_ids(as_texts(names), truth), truth.listed_images, "images")
    else:
        places = _by_names(names, None, truth)
    if (places < 0).any():
        raise InputError(
            _no_such_images([names[each] for each in np.flatnonzero(places < 0)], truth)
        )
    return places


def _truth_names(truth: GroundTruth) -> list[str]:
    return [] if truth.image_names is None else truth.image_names.tolist()


def _by_names(
    names: list[str],
    ids: Array | None,
    truth: GroundTruth,
    are_frames: bool = False,
    by: str | None = None,
) -> Array:
    theirs = _truth_names(truth)
    places = find_names(names, theirs)
    if (places < 0).any():
        bare = [[UPLOAD_PREFIX.sub("", stem_of(each)) for each in side] for side in (names, theirs)]
        places = np.where(places < 0, find_names(*bare), places)
    if are_frames:
        pairs = zip(names, places.tolist(), strict=True)
        places[
            [place >= 0 and is_other_sequence(name, theirs[place]) for name, place in pairs]
        ] = -1
    if (known := places >= 0).all() or are_frames or by == "name":
        return places
    # A stem may be an id, if the names that are known do not contradict that. Another id stands in
    # only where the ground truth has no names.
    stems = as_texts([stem_of(name) for name in names])
    by_id = find_ids(stems if ids is None or any(theirs) else ids, truth.listed_images, "image_id")
    if ids is not None and any(theirs):
        own = find_ids(ids, truth.listed_images, "image_id")
        is_shared = Counter(map(stem_of, theirs))  # then the id tells which of them is meant
        fits = [
            place >= 0 and is_shared[stem] > 1 and stem_of(theirs[place]) == stem
            for place, stem in zip(own.tolist(), stems.tolist(), strict=True)
        ]
        return (
            np.where(known, places, np.where(fits | (by_id == own), own, -1))
            if (own == places)[known].all()
            else places
        )
    return by_id if (by_id == places)[known].all() else places


def _by_ids(record: Annotations, used: Array, truth: GroundTruth, by: str | None) -> Array:
    assert record.image_ids is not None
    ids, listed = record.image_ids[used], truth.listed_images
    if is_text(ids):
        if by == "name":
            return places_by_name(ids.tolist(), truth)
        return find_ids(ids if by else as_truth_ids(ids, truth), listed, "image_id")
    by_id = find_ids(ids, listed, "image_id")
    if by == "id" or (by is None and (by_id >= 0).all() and not _has_other_numbers(truth)):
        return by_id
    # Ultralytics, and many scripts, make an id of a file's stem.
    stems = [str(plain_id(stem_of(name))) for name in _truth_names(truth)]
    if by is None and not set(stems).issuperset(map(str, ids.tolist())):
        return by_id
    by_stem = find_names([str(each) for each in ids.tolist()], stems)
    if by == "name" or ((by_stem >= 0).all() and (by_id < 0).any()):
        return by_stem
    if (by_stem >= 0).all() and (differs := by_stem != by_id).any():
        sample = np.flatnonzero(differs)[:: int(differs.sum()) // SAMPLE_IMAGES + 1]
        as_ids, as_stems = (
            _hits(record, used[sample], each[sample], truth) for each in (by_id, by_stem)
        )
        if as_stems > as_ids:
            raise InputError(
                f"each image_id is both an id of the ground truth and the stem of a file name, "
                f"but not of the same image. As stems they find {as_stems} sampled objects, and as "
                f"ids {as_ids}. Choose with {option('join_images', 'name')} or "
                f"{option('join_images', 'id')}"
            )
    return by_id


def _has_other_numbers(truth: GroundTruth) -> bool:
    """Whether files seem to be numbered otherwise than their images. A few tell."""
    if truth.image_names is None:
        return False
    step = len(truth.image_names) // SAMPLE_IMAGES + 1
    pairs = zip(
        truth.image_names[::step].tolist(), truth.listed_images[::step].tolist(), strict=True
    )
    numbers = ((plain_id(stem_of(name)), plain_id(key)) for name, key in pairs)
    return any(isinstance(stem, int) and stem != key for stem, key in numbers)


def _hits(record: Annotations, images: Array, places: Array, truth: GroundTruth) -> int:
    """How many objects some detection sits closely on, if those images are at these places."""
    if record.boxes is None:
        return 0
    hits, boxes = 0, np.asarray(record.boxes, float).reshape(-1, 4)
    for image, key in zip(images.tolist(), truth.listed_images[places].tolist(), strict=True):
        own = convert_boxes(boxes[np.equal(record.image_of, image)], record.box_format, "xyxy")
        own = (
            own * np.tile(truth.shapes_of(np.array([key]))[0, ::-1], 2)
            if record.normalized
            else own
        )
        own = own[(own[:, 2:] >= own[:, :2]).all(axis=1)]
        objects = truth.boxes_only().for_image(key).xyxy
        hits += int((box_iou(objects, own).max(axis=1, initial=0) >= 0.7).sum())
    return hits


def _no_such_images(strays: Sequence[object], truth: GroundTruth) -> str:
    return (
        f"the ground truth has no image {a_few(strays)}, or has several of that name. Its images "
        f"are {a_few(truth.listed_images.tolist(), 3)}. Check that both are of one data set and "
        f"split; {option('image_sizes')} adds the images that have no label file"
    )
