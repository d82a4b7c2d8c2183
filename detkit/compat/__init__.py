"""pycocotools' interface, on detkit's matcher: `from detkit.compat import COCO, COCOeval`."""

from detkit.compat.coco import COCO
from detkit.compat.cocoeval import COCOeval
from detkit.compat.params import Params


def install() -> None:
    """Make `pycocotools.coco` and `pycocotools.cocoeval` hand out these classes.

    Call it before importing the libraries that use them. `pycocotools.mask` stays as it is.
    """
    from pycocotools import coco, cocoeval

    coco.COCO, cocoeval.COCOeval, cocoeval.Params = COCO, COCOeval, Params


__all__ = ["COCO", "COCOeval", "Params", "install"]
