"""The same photo in two splits, also resized or saved again.

Photos are hashed by the signs of their lowest frequencies. Each is compared with a fixed number of
others that share a band of those bits, so that time stays linear even for frames of one video.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from detkit._core.arrays import Array
from detkit.checking.findings import Finding
from detkit.checking.parts import Part

SIDE = 24  # of a thumbnail
FREQUENCIES, BANDS, BAND_BITS = 8, 24, 18
# Between the thumbnails of two copies, in levels of 255. The first lets a small object that has
# moved tell two frames apart, and the last two photos that are nearly blank.
MOST_DIFFERENCE, MOST_RMS, MOST_RMS_OF_CONTRAST = 12, 3.0, 0.25
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # JPEG keeps it far better than color
AT_ONCE = 4096


def leaks(parts: Sequence[Part]) -> Iterator[Finding]:
    for earlier, later in combinations(parts, 2):
        if not earlier.split or not later.split:
            continue
        if not (earlier.thumbnails and later.thumbnails):
            yield from _same_labels(earlier, later)
            continue
        images, others = list(later.thumbnails), list(earlier.thumbnails)
        pairs = copies(*(np.stack(list(each.thumbnails.values())) for each in (later, earlier)))
        for own, other in pairs:
            twin = earlier.at_photo(others[other], "leak", "")
            message = f"the same photo is in {earlier.split}, as {twin.file}"
            yield later.at_photo(images[own], "leak", message, other=twin)


def copies(thumbnails: Array, others: Array) -> list[tuple[int, int]]:
    """For each of the thumbnails that has a copy among the others: its place, and the copy's."""
    (keys, ranks), (other_keys, other_ranks) = _hashes(thumbnails), _hashes(others)
    candidates = []
    for band, other_band in zip(keys, other_keys, strict=True):
        order = np.argsort(other_band + other_ranks)
        after = np.searchsorted((other_band + other_ranks)[order], band + ranks)
        for step in (-1, 0):
            near = order[(after + step).clip(0, len(order) - 1)]
            own = np.flatnonzero(other_band[near] == band)
            candidates.append(own * len(others) + near[own])
    pairs, best = np.unique(np.concatenate(candidates)), dict[int, tuple[float, int]]()
    for start in range(0, len(pairs), AT_ONCE):
        own, near = np.divmod(pairs[start : start + AT_ONCE], len(others))
        pixels = thumbnails[own].astype(np.float32)
        gaps = (pixels - others[near]).reshape(len(own), -1, 3)
        rms = np.sqrt(np.square(gaps).mean(axis=(1, 2)))
        is_copy = (np.abs(gaps @ LUMA).max(axis=1) <= MOST_DIFFERENCE) & (rms <= MOST_RMS)
        for pair in np.flatnonzero(is_copy).tolist():
            if rms[pair] <= MOST_RMS_OF_CONTRAST * pixels[pair].std(axis=(0, 1)).max():
                found = float(rms[pair]), int(near[pair])
                best[int(own[pair])] = min(found, best.get(int(own[pair]), found))
    return [(own, near) for own, (_, near) in best.items()]


def _hashes(thumbnails: Array) -> tuple[Array, Array]:
    """By band, a whole number for each thumbnail; and a fraction that orders equal ones."""
    waves = np.cos(np.pi * np.outer(np.arange(FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE)
    gray = thumbnails.sum(axis=3, dtype=np.uint16)
    chunks = (gray[start : start + AT_ONCE] for start in range(0, len(gray), AT_ONCE))
    spectra = np.concatenate([waves @ each @ waves.T for each in chunks]).reshape(len(gray), -1)
    rng = np.random.default_rng(0)
    # Mixed, since a symmetric photo has frequencies at zero, whose signs are noise.
    bits = (
        spectra[:, 1:] @ rng.normal(size=(FREQUENCIES**2 - 1, BANDS * BAND_BITS)).astype(np.float32)
        > 0
    )
    keys = bits.reshape(-1, BANDS, BAND_BITS) @ 2 ** np.arange(BAND_BITS)
    ranks = spectra @ rng.normal(size=FREQUENCIES**2)
    return keys.T, 0.5 + np.arctan(ranks / 1e5) / np.pi


def _same_labels(earlier: Part, later: Part) -> Iterator[Finding]:
    """Without photos: a name alone proves nothing, as splits may each count from 1."""
    shared = set(earlier.names) & set(later.names)
    known = {key: image for image, key in _labels(earlier, shared).items()}
    for image, key in _labels(later, shared).items():
        if key in known:
            message = f"an image of the same name and boxes is in {earlier.split}"
            yield later.at_image(
                image, "leak", message, other=earlier.at_image(known[key], "leak", "")
            )


def _labels(part: Part, names: set[str]) -> dict[int, tuple[str, frozenset[bytes]]]:
    is_wanted = np.array([name in names for name in part.names], bool)
    boxes: dict[int, list[bytes]] = {}
    for row in np.flatnonzero(is_wanted[part.image_of]).tolist():
        boxes.setdefault(int(part.image_of[row]), []).append(part.boxes[row].tobytes())
    return {image: (part.names[image], frozenset(own)) for image, own in boxes.items()}
