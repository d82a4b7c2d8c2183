"""Put two sets of boxes, of which neither is the truth, on common images, classes and units."""

from typing import NamedTuple

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array, is_text
from detkit._core.errors import InputError, a_few, blaming, check_choice, counted, option
from detkit.evaluation.join import Join, join
from detkit.formats.image_join import UPLOAD_PREFIX
from detkit.formats.read import read_detections
from detkit.formats.unpaired import Unpaired
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, are_names, find_ids, plain_id
from detkit.tables.image_names import find_names, stem_of

THINNEST = 1e-6  # a box that was clipped to no width must still match itself
FEWEST_TO_CHECK = 10  # boxes; what fewer have in common may be chance


class Alignment(NamedTuple):
    joined: Join
    """With a as its truth. Its images are numbered from 0: a's, and then those of b alone."""
    image_ids: list[Id]
    image_names: list[str]
    in_a: Array
    in_b: Array
    """Masks over the images."""
    images_by: str
    classes_by: str
    """Each is "name" or "id"."""
    warnings: list[str]


def align(a: Unpaired, b: Unpaired, join_images: str | None) -> Alignment:
    places, images_by = _places_in_a(a.images, b.images, join_images)
    count_a, is_own = len(a.images.listed_images), places < 0
    places[is_own] = count_a + np.arange(is_own.sum())
    numbers = np.arange(count_a + is_own.sum())
    shapes = np.zeros((2, len(numbers), 2), int)
    tables = []
    for side, own, own_shapes in zip((a, b), (numbers[:count_a], places), shapes, strict=True):
        tables.append(side.found.renamed(side.images.listed_images, own))
        if not side.images.is_normalized:
            own_shapes[own] = side.images.shapes_of(side.images.listed_images)
    in_a, in_b = numbers < count_a, np.isin(numbers, places)
    first, second = map(_without_flat_boxes, _in_one_unit((a, b), tables, shapes, in_a & in_b))

    def of_all(own_a: list[Id], own_b: list[Id]) -> list[Id]:
        return own_a + [own_b[place] for place in np.flatnonzero(is_own).tolist()]

    ids = of_all(a.images.listed_images.tolist(), b.images.listed_images.tolist())
    names = list(map(str, of_all([*_names(a.images)], [*_names(b.images)])))
    warnings = []
    resized = np.flatnonzero(shapes.all(axis=(0, 2)) & (shapes[0] != shapes[1]).any(axis=1))
    if len(resized):
        warnings.append(
            f"a and b give different sizes for {counted(len(resized), 'image')}, so their boxes "
            f"may be on different scales: {a_few([names[each] for each in resized], 3)}."
        )
    classes_by = _classes_by(first, second)
    fields = {name: value for name, value in vars(first).items() if name != "scores"}
    nothing = np.zeros(len(first), bool)
    truth = GroundTruth.unchecked(**fields, crowd=nothing, ignore=nothing, all_image_ids=numbers)
    with blaming("with a as the ground truth and b as the detections"):
        joined = join(truth, second)
    return Alignment(joined, ids, names, in_a, in_b, images_by, classes_by, warnings)


def _has_files(images: GroundTruth) -> bool:
    return images.image_names is not None and all(images.image_names.tolist())


def _names(images: GroundTruth) -> list[str]:
    """Its file names, or else its ids, which may be the files' stems."""
    names = images.image_names if _has_files(images) else None
    return list(map(str, (images.listed_images if names is None else names).tolist()))


def _places_in_a(a: GroundTruth, b: GroundTruth, by: str | None) -> tuple[Array, str]:
    """For each of b's images, its place among a's or -1; and what told so."""
    if by is not None:
        check_choice("join_images", by, ("id", "name"))
    ids = a.listed_images, b.listed_images
    if not all(map(len, ids)):
        return np.full(len(ids[1]), -1), by or "id"
    unnamed = [each.listed_images for each in (a, b) if not _has_files(each)]
    if by is None and len(unnamed) == 1:
        by = _name_or_id(a, b, unnamed[0])
    elif by is None:
        by = "name" if not unnamed or all(map(are_names, ids)) else "id"
    places = _by_id(a, b) if by == "id" else _by_name(a, b)
    if (places < 0).all():
        shown = [_names(each) if by == "name" else each.listed_images.tolist() for each in (a, b)]
        fits_ids = by == "name" and (_by_id(a, b) >= 0).any()
        raise InputError(
            f"a and b have no image in common: a has {a_few(shown[0], 3)}, and b has "
            f"{a_few(shown[1], 3)}. Check that both are of the same images"
            + (f". To go by their ids, pass {option('join_images', 'id')}" if fits_ids else "")
        )
    return places, by


def _by_id(a: GroundTruth, b: GroundTruth) -> Array:
    return find_ids(b.listed_images, a.listed_images, "image_ids")


def _by_name(a: GroundTruth, b: GroundTruth) -> Array:
    names = [_names(a), _names(b)]
    if not all(_has_files(each) or is_text(each.listed_images) for each in (a, b)):
        # A number that was made of a stem has lost its leading zeros.
        names = [[str(plain_id(stem_of(name))) for name in own] for own in names]
    elif set(map(stem_of, names[0])).isdisjoint(map(stem_of, names[1])):
        names = [[UPLOAD_PREFIX.sub("", stem_of(name)) for name in own] for own in names]
    places, back = find_names(names[1], names[0]), find_names(names[0], names[1])
    places[np.append(back, -1)[places] != np.arange(len(places))] = -1
    # A file that is left over on each side, with one stem, may or may not be one image.
    unplaced = {stem_of(names[0][each]) for each in np.setdiff1d(np.arange(len(back)), places)}
    if unsure := [
        name
        for name, place in zip(names[1], places.tolist(), strict=True)
        if place < 0 and stem_of(name) in unplaced
    ]:
        raise InputError(
            f"several images are called {a_few(unsure, 3)}, so a's and b's cannot be paired: give "
            "both sides the same file names, with their folders"
        )
    return places


def _name_or_id(a: GroundTruth, b: GroundTruth, ids: Array) -> str:
    """One side has only `ids`, which may be the other's ids or the stems of its files."""
    named = a if _has_files(a) else b
    if not {plain_id(stem_of(name)) for name in _names(named)}.intersection(
        plain_id(stem_of(str(each))) for each in ids.tolist()
    ):
        return "id"
    if is_text(ids) and any(text != str(plain_id(text)) for text in ids.tolist()):
        return "name"  # nobody pads an id with zeros
    by_id = _by_id(a, b)
    if is_text(named.listed_images) and not (by_id >= 0).any():
        return "name"
    by_name = _by_name(a, b)
    id_count, name_count = (np.count_nonzero(each >= 0) for each in (by_id, by_name))
    if not id_count or np.array_equal(by_id, by_name) or id_count < name_count == len(ids):
        return "name"
    if not name_count or name_count < id_count == len(ids):
        return "id"
    raise InputError(
        f"the image ids of {'b' if named is a else 'a'} could be the other side's ids, or the "
        f"stems of its file names, and those are different images. Choose with "
        f"{option('join_images', 'id')} or {option('join_images', 'name')}"
    )


def _in_one_unit(
    sides: tuple[Unpaired, Unpaired], tables: list[Detections], shapes: Array, is_shared: Array
) -> list[Detections]:
    """IoU is the same in fractions as in pixels, so sizes matter only if the two differ."""
    in_fractions = [each.boxes.max(initial=0) <= LARGEST_FRACTION for each in tables]
    if in_fractions[0] == in_fractions[1] or not all(map(len, tables)):
        return tables
    own = in_fractions.index(True)
    if not sides[own].images.is_normalized:
        if len(tables[own]) < FEWEST_TO_CHECK:
            return tables
        remedy = by_interface("normalized=True", f"--normalized-{'ab'[own]}")
        raise InputError(
            f"the boxes of {'ab'[own]} seem to be fractions of their images, and those of "
            f"{'ba'[own]} pixels: read them with {remedy}"
        )
    table, sizes = tables[own], shapes[1 - own]
    used = np.unique(table.image_ids)
    if not sizes[used[is_shared[used]]].all():
        raise InputError(
            f"the boxes of {'ab'[own]} are fractions of their images, and those of "
            f"{'ba'[own]} are pixels: "
            + by_interface(
                "read the fractions with the images' sizes first",
                "give --image-sizes, a folder of the images or a CSV file",
            )
        )
    images = GroundTruth([], all_image_ids=np.arange(len(sizes)), image_shapes=sizes.clip(1))
    scaled = read_detections(table, images, normalized=True, join_images="id")
    return [scaled if place == own else each for place, each in enumerate(tables)]


def _without_flat_boxes(table: Detections) -> Detections:
    boxes = table.xywh
    boxes[:, 2:] = boxes[:, 2:].clip(THINNEST)
    return table.replace_unchecked(boxes=boxes, box_format="xywh")


def _classes_by(a: Detections, b: Detections) -> str:
    """Refuses numbers that meet names alone, in the words of this task."""
    are_text = [is_text(each.classes) and are_names(np.unique(each.classes)) for each in (a, b)]
    are_named = [
        own or any(name != str(key) for key, name in (each.class_names or {}).items())
        for own, each in zip(are_text, (a, b), strict=True)
    ]
    for own, side in enumerate("ab"):
        if are_text[1 - own] and not are_named[own] and len((a, b)[own]):
            remedy = by_interface("class_names", f"--detection-names-{side}")
            raise InputError(
                f"the classes of {'ba'[own]} are names, but those of {side} are numbers: name "
                f"them with {remedy}"
            )
    return "name" if all(are_named) else "id"
