"""Panoptic quality, a batch at a time."""

from typing import Any, Self

from detkit._core.arrays import ArrayLike, as_ids
from detkit._core.errors import InputError, blaming, counted, warn
from detkit._core.threads import thread_map
from detkit.panoptic.arrays import as_segmentation, images_of
from detkit.panoptic.classes import Classes, ClassIds
from detkit.panoptic.matching import ImageSums, match_image
from detkit.panoptic.repeats import (
    UNLIKE_REPEATS,
    Sent,
    SentImage,
    has_unlike_repeats,
    hash_of,
    new_in_batch,
)
from detkit.panoptic.result import PanopticResult, result_of
from detkit.tables.ids import plain_id


class PanopticEvaluator:
    """Compute panoptic quality (PQ) batch by batch, as in a training loop.

    It keeps a few sums for each image, and no pixels. It can be pickled.

    Args:
        things: The ids of the classes that have instances, or their names by id.
        stuff: The same for the other classes.
        allow_unknown_categories: In predicted (category, instance) arrays, take any other category
            for void. In the truth it always is.

    Raises:
        InputError: If there is no class, or one is in both.
    """

    def __init__(
        self, things: ClassIds = (), stuff: ClassIds = (), *, allow_unknown_categories: bool = False
    ) -> None:
        self._classes = Classes.of_ids(things, stuff)
        self._allow_unknown = allow_unknown_categories
        self.reset()

    def reset(self) -> None:
        """Forget every image."""
        self._images: list[ImageSums] = []
        self._sent: Sent = {}
        self._has_unlike_repeats = False

    def update(self, truth: Any, predicted: Any, image_ids: ArrayLike | None = None) -> None:
        """Add a batch. If it is refused, nothing of it is added.

        Args:
            truth: A list of images, or an (images, height, width, 2) array of (category, instance).
                An image is one such array, `(ids, segments_info)`, or a dict as transformers and
                detectron2 give it.
            predicted: The same images, in any of those forms.
            image_ids: An id for each image. One that comes again, as a distributed sampler's
                padding does, counts once, and must have the same content.

        Raises:
            InputError: If the sides differ in size, a class is unknown, a prediction's map and its
                `segments_info` have different ids, or an image was sent before with other content.
        """
        sides = images_of(truth), images_of(predicted)
        count = len(sides[0])
        if len(sides[1]) != count:
            raise InputError(
                f"the truth has {counted(count, 'image')}, but the predictions {len(sides[1])}"
            )
        ids = (
            [None] * count if image_ids is None else as_ids(image_ids, "image_ids").ravel().tolist()
        )
        if len(ids) != count:
            raise InputError(f"there are {counted(count, 'image')}, but {len(ids)} image_ids")

        def match(at: int) -> SentImage:
            with blaming(f"image {at} of the batch" if ids[at] is None else f"image {ids[at]!r}"):
                with blaming("the truth"):
                    true = as_segmentation(sides[0][at], self._classes, unknown_is_void=True)
                with blaming("the prediction"):
                    found = as_segmentation(
                        sides[1][at], self._classes, unknown_is_void=self._allow_unknown
                    )
                sums = match_image(ids[at], true, found, self._classes)
            return SentImage(sums, hash_of(true), hash_of(found))

        images = list(thread_map(match, range(count)))
        if image_ids is not None:
            new = new_in_batch(self._sent, images)
            self._sent |= new
            images = list(new.values())
        self._images += [each.sums for each in images]

    def merge(self, *others: "PanopticEvaluator") -> Self:
        """Add the images of other evaluators, such as other processes'.

        Args:
            *others: Evaluators with the same things and stuff. They are left as they are.

        Returns:
            This evaluator.

        Raises:
            InputError: If one is this evaluator, or has other classes, other ground truth for
                an image, or other predictions for most of its images.
        """
        if any(each is self or getattr(each, "_classes", None) != self._classes for each in others):
            raise InputError(
                "only another PanopticEvaluator with the same things and stuff can be merged"
            )
        sent, images, is_unlike = dict(self._sent), list(self._images), self._has_unlike_repeats
        for other in others:
            is_unlike |= has_unlike_repeats(sent, other._sent) or other._has_unlike_repeats
            images += [
                each
                for each in other._images
                if each.image_id is None or plain_id(each.image_id) not in sent
            ]
            sent = other._sent | sent
        self._sent, self._images, self._has_unlike_repeats = sent, images, is_unlike
        return self

    def compute(self) -> PanopticResult:
        """Score the images so far. More may follow.

        Returns:
            The result. Its `warnings` are also raised, as `DetkitWarning`.
        """
        notes = [UNLIKE_REPEATS] if self._has_unlike_repeats else []
        result = result_of(self._images, self._classes, notes)
        warn(result.warnings)
        return result
