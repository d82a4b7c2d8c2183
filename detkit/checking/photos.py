"""Pair labels with their photos, and decode each photo once."""

import struct
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit.checking.findings import Finding
from detkit.checking.leaks import SIDE
from detkit.checking.parts import Part
from detkit.formats.sidecars.photos import pixels_of
from detkit.formats.sidecars.sizes import ANY_SIZE, ORIENTATION, Sizes, image_shape
from detkit.formats.sources import DISK, Entry
from detkit.formats.splits import split_in

DECODED_SIDE = 4 * SIDE  # a JPEG is decoded at a fraction of its size, down to this


class Look(NamedTuple):
    shape: Shape = (0, 0)
    thumbnail: Array | None = None
    fault: str = ""


def pair_photos(parts: Sequence[Part], given: Sequence[Entry], is_whole: bool) -> Iterator[Finding]:
    """Fills in each part's `photos`."""
    spare: dict[str, tuple[Part, Entry]] = {}
    for part in parts:
        own = given or part.record.photos
        if not (pool := own or part.nearby):
            continue
        candidates = _pair(part, _of_split(pool, part.split)) or _pair(part, pool)
        if not own and not part.photos:
            continue  # they are another data set's
        for image, name in enumerate(part.names):
            if image not in part.photos:
                yield part.at_image(image, "no-image", f"there is no photo for {name!r}")
        if part.record.photos and not given:
            spare |= {each.path: (part, each) for each in pool}
        elif is_whole:  # a folder that holds none of its photos may be a split without labels
            folders = {each.parent.path for each in part.photos.values()}
            spare |= {each.path: (part, each) for each in candidates if each.parent.path in folders}
    used = {photo.path for part in parts for photo in part.photos.values()}
    for path, (part, photo) in spare.items():
        if path not in used:
            part.add_image(photo)
            message = "no labels name this photo"
            yield part.at_photo(len(part.names) - 1, "no-labels", message)
    for part in parts:
        part.pad_shapes()


def _of_split(photos: Sequence[Entry], split: str) -> list[Entry]:
    """Without those in another split's folder, where the same names may recur."""
    kind = split_in(split)
    folders = {each.parent.path for each in photos}
    kinds = {path: split_in("/".join(reversed(path.split("/")[-2:]))) for path in folders}
    return [each for each in photos if not kind or kinds[each.parent.path] in (kind, None)]


def _pair(part: Part, photos: Sequence[Entry]) -> Sequence[Entry]:
    """The photos, if any of them fits."""
    sizes = Sizes.of_photos(photos)
    for image, place in enumerate(sizes.find(part.names).tolist() if photos else ()):
        if place >= 0:
            own = sizes.photos_at(place)
            part.photos[image] = next(
                (each for each in own if part.names[image].endswith(each.name)), own[0]
            )
    return photos if part.photos else []


def photo_findings(parts: Sequence[Part]) -> Iterator[Finding]:
    """Fills in each part's `thumbnails`, and the `shapes` that its labels lack."""
    photos = list({each.path: each for part in parts for each in part.photos.values()}.values())
    photos.sort(key=lambda each: each.store.position(each.path))
    with warnings.catch_warnings(action="ignore"):  # Pillow's, of metadata and of large images
        seen = thread_map(_look, photos, worthwhile=all(each.store is DISK for each in photos))
    looks = {photo.path: look for photo, look in zip(photos, seen, strict=True)}
    for part in parts:
        for image, photo in part.photos.items():
            shape, thumbnail, fault = looks[photo.path]
            stated = tuple(part.shapes[image].tolist())
            if fault:
                yield part.at_photo(image, "unreadable", fault)
            if thumbnail is not None:
                part.thumbnails[image] = thumbnail
            if not all(stated):
                part.shapes[image] = shape
            elif all(shape) and stated != shape:
                hint = ", as if its EXIF rotation was ignored" if stated == shape[::-1] else ""
                message = (
                    f"the labels say {stated[1]} x {stated[0]}, but {photo.name} is "
                    f"{shape[1]} x {shape[0]}{hint}"
                )
                yield part.at_image(image, "size", message)


def _look(photo: Entry) -> Look:
    from PIL import Image

    shape = 0, 0
    try:
        shape = image_shape(photo)
        with photo.opened(ANY_SIZE) as (stream, _), Image.open(stream) as image:
            drafted = image.draft("RGB", (DECODED_SIDE, DECODED_SIDE))
            is_upright = image.getexif().get(ORIENTATION, 1) == 1
            whole = drafted[1] if drafted and is_upright else None  # its last pixels are partial
            small = Image.fromarray(pixels_of(image)).resize(
                (SIDE, SIDE), Image.Resampling.BILINEAR, whole
            )
        return Look(shape, np.asarray(small))
    except Image.DecompressionBombError:  # a sound aerial photo, too large to decode
        return Look(shape)
    except (InputError, OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        return Look(
            shape,
            fault=str(error)
            if isinstance(error, InputError)
            else f"the photo cannot be decoded: {error}",
        )
