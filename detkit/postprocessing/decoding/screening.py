"""Run a head's layout checks on every image of every call."""

import math
from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._kernels import screening as kernels
from detkit.heads.base import LayoutCheck
from detkit.postprocessing.decoding.tensors import Encoding, locate

SAMPLE_ROWS = 500  # a share of them is then known to within about 4 points
GOLDEN_RATIO = 0.618034  # its multiples spread evenly, and keep step with no grid's width
STATISTICS = {
    "sum": kernels.SUM,
    "greatest": kernels.GREATEST,
    "least": kernels.LEAST,
    "magnitude": kernels.MAGNITUDE,
    "shorter side": kernels.SHORTER_SIDE,
}


class Screener:
    """One check, for any outputs that are laid out like those it was made from."""

    def __init__(
        self, check: LayoutCheck, tensors: Sequence[Array], encodings: Sequence[Encoding]
    ) -> None:
        screen, self.judge = check.screen, check.judge
        self.sources = [locate(view, tensors, encodings, "check") for view in check.views]
        count = math.prod(screen.view.shape[1:-1])
        self.sample_rows = np.linspace(0, count - 1, min(count, SAMPLE_ROWS)).astype(np.int32)

        self.tensor, self.table, field = locate(screen.view, tensors, encodings, "screen")
        rows = (np.arange(1, screen.row_count + 1) * GOLDEN_RATIO % 1 * count).astype(int)
        anchor, y, x = np.unravel_index(rows, (field.anchors, field.height, field.width))
        starts = field.offset + anchor * field.anchor_step + y * field.y_step + x * field.x_step
        self.arguments = (
            field.image_step,
            starts[:, None] + np.arange(field.channels) * field.channel_step,
            STATISTICS[screen.statistic],
            float(screen.low),
            float(screen.high),
            screen.needed,
        )

    def run(self, flats: Sequence[Array], image: int, end: int) -> None:
        flat = flats[self.tensor]
        while (image := kernels.first_suspect(flat, self.table, image, end, *self.arguments)) < end:
            starts = np.array([0, len(self.sample_rows)], np.int32)
            samples = [each.gather(flats, image, starts, self.sample_rows) for each in self.sources]
            if all(np.isfinite(sample).all() for sample in samples):  # the scan reports the rest
                with np.errstate(over="ignore", invalid="ignore"):
                    problem = self.judge(*samples)
                if problem:
                    raise InputError(problem)
            image += 1
