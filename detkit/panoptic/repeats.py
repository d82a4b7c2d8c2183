"""An image that is sent again, as by a padded sampler, counts once."""

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

from detkit._core.errors import InputError, a_few
from detkit._kernels.segments import IOU
from detkit.panoptic.matching import ImageSums, Segmentation
from detkit.tables.ids import Id, plain_id

IOU_ROUNDING = 0.05  # relative: another process may round a few pixels to another segment
UNLIKE_REPEATS = (
    "Two evaluators have clearly different predictions for the same image. Only the first one's "
    "are scored."
)


class SentImage(NamedTuple):
    sums: ImageSums
    truth_hash: bytes
    predicted_hash: bytes


Sent = dict[Id, SentImage]


def hash_of(side: Segmentation) -> bytes:
    segments = [(each.id, each.category_id, each.iscrowd == 1) for each in side.segments]
    digest = hashlib.sha256(repr((side.runs.shape, segments)).encode())
    digest.update(side.runs.values.tobytes())
    digest.update(side.runs.ends.tobytes())
    return digest.digest()


def new_in_batch(earlier: Sent, images: Iterable[SentImage]) -> Sent:
    """Of images with ids. One evaluator's repeats must be exact."""
    new: Sent = {}
    for image in images:
        assert image.sums.image_id is not None
        key = plain_id(image.sums.image_id)
        first = earlier.get(key) or new.setdefault(key, image)
        _check_same_truth(key, first, image)
        if first.predicted_hash != image.predicted_hash:
            raise InputError(
                f"image {key!r} was sent before with another prediction. Call reset() between "
                "epochs, and give each image an id of its own"
            )
    return new


def has_unlike_repeats(earlier: Sent, other: Sent) -> bool:
    """Another process may round otherwise. But padding is a few images, and never most of them."""
    unlike = []
    for key, image in other.items():
        first = earlier.get(key, image)
        _check_same_truth(key, first, image)
        if first.predicted_hash != image.predicted_hash and not _are_close(first.sums, image.sums):
            unlike.append(key)
    if len(unlike) > max(1, len(other) / 2):
        raise InputError(
            f"two evaluators have other predictions for the same images ({a_few(unlike)}). Give "
            "each its own images, and call reset() between epochs"
        )
    return bool(unlike)


def _are_close(first: ImageSums, second: ImageSums) -> bool:
    return math.isclose(first.sums[:, IOU].sum(), second.sums[:, IOU].sum(), rel_tol=IOU_ROUNDING)


def _check_same_truth(key: Id, first: SentImage, image: SentImage) -> None:
    if first.truth_hash != image.truth_hash:
        raise InputError(
            f"image {key!r} was sent before with other ground truth. Give each image an id of its "
            "own"
        )
