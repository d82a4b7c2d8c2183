"""Pair labels with their photos, and decode each photo once."""

import struct
import warnings
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit.checking.findings import Finding
from detkit.checking.leaks import LUMA, SIDE
from detkit.checking.parts import Part
from detkit.formats.sidecars.photos import pixels_of
from detkit.formats.sidecars.sizes import ANY_SIZE, ORIENTATION, Sizes, image_shape
from detkit.formats.sources import Entry
from detkit.formats.splits import split_in
from detkit.formats.stores import DISK

DECODED_SIDE = 4 * SIDE  # a JPEG is decoded at a fraction of its size, down to this
PADDING_NOISE = 5  # levels of 255, as JPEG rings beside an edge
DRAWN_FROM = {"trainval": ("train", "val"), "minival": ("val",)}


class Look(NamedTuple):
    shape: Shape = (0, 0)
    thumbnail: Array | None = None
    fault: str = ""


def pair_photos(parts: Sequence[Part], given: Sequence[Entry], is_whole: bool) -> Iterator[Finding]:
    """Fills in each part's `photos`."""
    pools = [given or part.record.photos or part.nearby for part in parts]
    fitting = [
        _pair(part, pool if part.declares_photos and not given else _of_split(pool, part))
        for part, pool in zip(parts, pools, strict=True)
    ]
    if is_whole or given:
        taken = {photo.path for part in parts for photo in part.photos.values()}
        for index, part in enumerate(parts):
            fitting[index] = fitting[index] or _pair_in_shared_folder(part, pools[index], taken)
    has_photos = bool(given) or any(part.photos for part in parts)
    spare: dict[str, tuple[Part, Entry]] = {}
    for part, pool, candidates in zip(parts, pools, fitting, strict=True):
        if not (has_photos or part.declares_photos or part.record.photos):
            continue  # labels alone: any photos nearby are another data set's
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


def _of_split(photos: Sequence[Entry], part: Part) -> list[Entry]:
    """Without those in another split's folder, where the same names may recur, unless the labels
    name that folder."""
    if not (kind := split_in(part.split)):
        return list(photos)
    own = {kind, None, *DRAWN_FROM.get(kind, ())}
    kinds = _splits_of_folders(photos, part)
    named = {tuple(name.replace("\\", "/").split("/")[-3:]) for name in part.names}

    def is_named(photo: Entry) -> bool:
        steps = tuple(photo.path.split("/"))
        return steps[-3:] in named or (steps[-2:] in named and bool(split_in(steps[-2])))

    return [each for each in photos if kinds[each.parent.path] in own or is_named(each)]


def _splits_of_folders(photos: Sequence[Entry], part: Part) -> dict[str, str | None]:
    """A folder that holds the labels too says nothing, whatever it is called."""
    home = part.file.path.split("/") if part.file else []
    kinds = {}
    for path in {each.parent.path for each in photos}:
        steps = path.split("/")
        below = [step for at, step in enumerate(steps, 1) if steps[:at] != home[:at]]
        kinds[path] = split_in("/".join(reversed(below[-2:])))
    return kinds


def _pair_in_shared_folder(part: Part, photos: Sequence[Entry], taken: set[str]) -> Sequence[Entry]:
    """A split may be cut from another, and leave its photos in that one's folder. It then has no
    folder of its own, and most of its images are there and are no other split's."""
    if split_in(part.split) in _splits_of_folders(photos, part).values():
        return []
    _pair(part, photos)
    if 2 * sum(each.path not in taken for each in part.photos.values()) < len(part.names):
        part.photos.clear()
    return photos if part.photos else []


def _pair(part: Part, photos: Sequence[Entry]) -> Sequence[Entry]:
    """The photos, if any of them fits."""
    sizes, names = Sizes.of_photos(photos), part.names
    if part.declares_photos:  # a split of several folders names its images by their label files
        names = [name.replace("/labels/", "/images/") for name in names]
    named = [name.replace("\\", "/").rpartition("/")[0].rpartition("/")[2] for name in names]
    named_folders, folders = set(named), {each.parent.name for each in photos}
    for image, place in enumerate(sizes.find(names).tolist() if photos else ()):
        if place < 0:
            continue
        own = sizes.photos_at(place)
        photo = next((each for each in own if names[image].endswith(each.name)), own[0])
        # cam2/1.jpg is not cam1/1.jpg. A folder that only one side knows says nothing.
        wanted, actual = named[image], photo.parent.name
        if wanted in ("", actual) or not (wanted in folders or actual in named_folders):
            part.photos[image] = photo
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


def _without_padding(pixels: Array) -> Array:
    """A letterbox is two equal bars of one color. A plain background on all sides is kept, so that
    an object that has moved on it makes another photo."""
    color = pixels[0, 0].astype(np.float32)

    def bar(lines: Array) -> int:
        is_plain = (np.abs((line - color) @ LUMA).mean() <= PADDING_NOISE for line in lines)
        return sum(takewhile(bool, is_plain))

    columns = pixels.swapaxes(0, 1)
    top, bottom, left, right = map(bar, (pixels, pixels[::-1], columns, columns[::-1]))
    is_wide, is_tall = (
        min(pair) > 0 and max(pair) - min(pair) <= 2 for pair in ((top, bottom), (left, right))
    )
    if is_wide and not (left or right):
        return pixels[top:-bottom]
    return pixels[:, left:-right] if is_tall and not (top or bottom) else pixels


def _look(photo: Entry) -> Look:
    from PIL import Image

    shape = 0, 0
    try:
        shape = image_shape(photo)
        with photo.opened(ANY_SIZE) as (stream, _), Image.open(stream) as image:
            drafted = image.draft("RGB", (DECODED_SIDE, DECODED_SIDE))
            is_upright = image.getexif().get(ORIENTATION, 1) == 1
            whole = drafted[1] if drafted and is_upright else None  # its last pixels are partial
            pixels = pixels_of(image)
        if _without_padding(pixels).size < pixels.size:  # its edges must be found to the pixel
            with photo.opened(ANY_SIZE) as (stream, _), Image.open(stream) as image:
                pixels, whole = _without_padding(pixels_of(image)), None
        small = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR, whole)
        return Look(shape, np.asarray(small))
    except Image.DecompressionBombError:  # a sound aerial photo, too large to decode
        return Look(shape)
    except InputError as error:
        return Look(shape, fault=str(error))
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        return Look(shape, fault=f"the photo cannot be decoded: {error}")
