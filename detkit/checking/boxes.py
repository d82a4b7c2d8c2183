"""Faults of single boxes, and of boxes that lie on each other."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit.checking.findings import Finding
from detkit.checking.parts import Part
from detkit.formats.faults import Place

SAME_IOU = 0.95
LEAST_SIDE = 2  # pixels; Ultralytics' augmentation drops smaller boxes
MOST_ELONGATED = 20
# Rounding, and formats that count pixels from 1, put a box this far out.
PIXEL_MARGIN, FRACTION_MARGIN = 1.01, 0.005


def box_findings(part: Part) -> Iterator[Finding]:
    with np.errstate(all="ignore"):
        x1, y1, x2, y2 = columns = np.ascontiguousarray(part.boxes.T)
        width, height = x2 - x1, y2 - y1
        starts, extents = x1 + y1, width + height
    short, long = np.minimum(width, height), np.maximum(width, height)
    is_finite = (np.abs(columns) < MAX_COORDINATE).all(axis=0)
    is_sound = is_finite & (short > 0)
    margin, (right, bottom) = np.where(part.in_pixels, PIXEL_MARGIN, FRACTION_MARGIN), part.limits.T
    is_outside = (np.minimum(x1, y1) < -margin) | (x2 > right + margin) | (y2 > bottom + margin)
    is_measured = is_sound & part.in_pixels
    # The slack is for boxes that were stored as fractions.
    is_tiny = is_measured & (short < LEAST_SIDE - 0.01)
    is_thin = is_measured & ~is_tiny & (long / MOST_ELONGATED > short)
    areas = part.record.columns.get("areas")
    tests = [
        ("empty", ~is_finite, "the box is not finite, or is absurdly far out"),
        ("empty", is_finite & (short < 0), "the box is inverted: {size}"),
        ("empty", is_finite & (short == 0), "the box has no area: {size}"),
        ("empty", is_sound & (areas is not None and areas <= 0), "its stated area is not above 0"),
        ("outside", is_sound & is_outside, "the box {box} reaches beyond its image{image}"),
        ("tiny", is_tiny, "the box is {size} pixels"),
        ("thin", is_thin, "the box is {size} pixels"),
    ]
    for kind, is_odd, message in tests:
        for row in np.flatnonzero(is_odd).tolist():
            words = {
                "size": f"{width[row]:.4g} x {height[row]:.4g}",
                "box": f"({', '.join(f'{each:.5g}' for each in part.boxes[row].tolist())})",
                "image": f" of {right[row]:g} x {bottom[row]:g}" if part.is_sized[row] else "",
            }
            yield part.at_row(row, kind, message.format(**words))
    yield from _stacked(part, np.flatnonzero(is_sound), starts, extents)


def _stacked(part: Part, rows: Array, starts: Array, extents: Array) -> Iterator[Finding]:
    """Boxes this alike have nearly the same first corner, so they sort close to each other."""
    if not len(rows):
        return
    # By image and then by start, as one key: the second term stays between -0.5 and 0.5.
    rows = rows[np.argsort(part.image_of[rows] + np.arcsinh(starts[rows]) / 256, kind="stable")]
    keys, reach = starts[rows], (1 / SAME_IOU - 1) * extents[rows]
    images, partners = part.image_of[rows], dict[int, tuple[str, int]]()
    is_near = (images[1:] == images[:-1]) & (np.diff(keys) <= reach[1:])
    active, back = np.flatnonzero(is_near) + 1, 1
    while len(active):
        earlier = active - back
        is_near = (images[active] == images[earlier]) & (
            keys[active] - keys[earlier] <= reach[active]
        )
        active = active[is_near]
        own, others = rows[active], rows[active - back]
        is_same = _are_same(part, own, others)
        is_duplicate = is_same & (part.class_of[own] == part.class_of[others])
        for pair in np.flatnonzero(is_same).tolist():
            first, second = sorted((int(own[pair]), int(others[pair])))
            if is_duplicate[pair]:
                # If that one is reported already, the other is the box too many.
                is_taken = partners.get(second, ("",))[0] == "duplicate"
                partners[first if is_taken else second] = "duplicate", second if is_taken else first
            else:
                partners.setdefault(second, ("conflict", first))
        active, back = active[~is_duplicate & (active > back)], back + 1
    for row, (kind, partner) in sorted(partners.items()):
        other = part.at_row(partner, kind, "")
        place = part.record.where(partner)
        place = place._replace(file=None) if isinstance(place, Place) else place
        message = f"it lies on the {other.class_name!r} box of {place}"
        yield part.at_row(row, kind, message, other=other)


def _are_same(part: Part, rows: Array, others: Array) -> Array:
    a, b = part.boxes.take(rows, axis=0), part.boxes.take(others, axis=0)
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    sides = a[:, 2:] - a[:, :2]
    union = sides.prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1) - shared
    is_same: Array = shared > SAME_IOU * union
    if (crowd := part.record.columns.get("crowd")) is not None:
        is_same &= crowd[rows] == crowd[others]  # a crowd region is no second box of an object
    if part.corners is not None:  # two that cross have one upright box
        gaps = np.abs(part.corners[rows][:, :, None] - part.corners[others][:, None]).max(axis=3)
        is_same &= gaps.min(axis=2).max(axis=1, initial=0) <= 0.1 * sides.max(axis=1, initial=0)
    return is_same


def repeated_images(part: Part) -> Iterator[Finding]:
    if len(set(part.names)) == len(part.names):
        return
    seen: Counter[str] = Counter()
    for image, name in enumerate(part.names[: len(part.record.file_names or ())]):
        seen[name] += 1
        if seen[name] > 1:
            yield part.at_image(image, "id", f"the image {name!r} is listed twice")
