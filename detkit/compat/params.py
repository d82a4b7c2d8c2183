"""The settings of a `COCOeval`."""

import copy
from typing import Any

import numpy as np

from detkit._core.errors import InputError, check_choice
from detkit.evaluation.protocols import Protocol
from detkit.geometry.keypoints import COCO_SIGMAS

UNBOUNDED = 1e10  # how pycocotools spells "no upper limit"


class Params:
    """pycocotools' `Params`: the settings of a `COCOeval`.

    Args:
        iouType: What is compared: "segm", "bbox" or "keypoints".

    Attributes:
        imgIds: The ids of the images to score.
        catIds: The ids of the categories to score.
        iouThrs: The IoU thresholds.
        recThrs: The recalls at which precision is taken.
        maxDets: The caps on the detections of each image and category.
        areaRng: The [low, high] ranges of area, in square pixels.
        areaRngLbl: The name of each range.
        useCats: 0 treats all categories as one.
        useSegm: An older way to set `iouType`: 1 for "segm" and 0 for "bbox".
        kpt_oks_sigmas: For keypoints, the sigma of each.

    Raises:
        InputError: If `iouType` is unknown.
    """

    def __init__(self, iouType: str = "segm") -> None:
        check_choice("iouType", iouType, ("segm", "bbox", "keypoints"))
        if iouType == "keypoints":
            self.setKpParams()
        else:
            self.setDetParams()
        self.iouType = iouType
        self.useSegm: int | None = None

    def setDetParams(self) -> None:
        """Set COCO's defaults for boxes and masks."""
        coco = Protocol.named("coco")
        self.imgIds: list[Any] = []
        self.catIds: list[Any] = []
        self.iouThrs, self.recThrs = np.array(coco.iou_thresholds), np.array(coco.recall_points)
        self.maxDets = list(coco.max_detections)
        self.areaRng = [[0, UNBOUNDED], [0, 32**2], [32**2, 96**2], [96**2, UNBOUNDED]]
        self.areaRngLbl = ["all", "small", "medium", "large"]
        self.useCats = 1

    def setKpParams(self) -> None:
        """Set COCO's defaults for keypoints."""
        self.setDetParams()
        del self.areaRng[1], self.areaRngLbl[1]
        self.maxDets = [20]
        self.kpt_oks_sigmas = np.array(COCO_SIGMAS)


def snapshot(params: Params) -> Params:
    """As good as a deep copy, and far faster on thousands of ids."""
    copied = copy.copy(params)
    for name, value in vars(params).items():
        setattr(copied, name, list(value) if name in ("imgIds", "catIds") else copy.deepcopy(value))
    return copied


def limits(area_range: Any) -> tuple[float, float]:
    return area_range[0], np.inf if area_range[1] == UNBOUNDED else area_range[1]


def fits_a_protocol(params: Params) -> bool:
    """Whether the table matcher can follow these settings. The per-image steps follow any."""
    sigmas = params.kpt_oks_sigmas if params.iouType == "keypoints" else ()
    return bool(np.greater(params.iouThrs, 0).all() and np.less_equal(sigmas, 1).all())


def as_protocol(params: Params) -> tuple[Protocol, list[int]]:
    """The nearest valid settings, and which of the protocol's ranges each of `areaRng` is."""
    ranges = [limits(each) for each in params.areaRng]
    bounded = [each for each in ranges if each != (0, np.inf)]
    if not len(params.maxDets):
        raise InputError("maxDets needs at least one cap")
    protocol = Protocol(
        iou_type=params.iouType,
        iou_thresholds=np.clip(params.iouThrs, np.finfo(float).tiny, 1).tolist(),
        recall_points=np.sort(np.clip(params.recThrs, 0, 1)).tolist(),
        area_ranges={f"range {index}": each for index, each in enumerate(bounded)},
        max_detections=[cap or 1 for cap in params.maxDets],
        sigmas=np.minimum(getattr(params, "kpt_oks_sigmas", COCO_SIGMAS), 1).tolist(),
    )
    return protocol, [bounded.index(each) + 1 if each in bounded else 0 for each in ranges]
