"""Run a head's layout checks on every image of every call."""

import math
from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._kernels import screening as kernels
from detkit.heads.base import LayoutCheck, Screen
from detkit.postprocessing.decoding.tensors import Encoding, locate

SAMPLE_ROWS = 500  # a share of them is then known to within about 4 points
GOLDEN_RATIO = 0.618034  # its multiples spread evenly, and keep step with no grid's width
STATISTICS = {
    "sum": kernels.SUM,
    "greatest": kernels.GREATEST,
    "least": kernels.LEAST,
    "magnitude": kernels.MAGNITUDE,
    "evenness": kernels.EVENNESS,
    "shorter side": kernels.SHORTER_SIDE,
}


class Screener:
    """One check, for any outputs that are laid out like those it was made from."""

    def __init__(
        self, check: LayoutCheck, tensors: Sequence[Array], encodings: Sequence[Encoding]
    ) -> None:
        self.judge = check.judge
        self.sources = [locate(view, tensors, encodings, "check") for view in check.views]
        count = math.prod(check.views[0].shape[1:-1])
        self.sample_rows = np.linspace(0, count - 1, min(count, SAMPLE_ROWS)).astype(np.int32)
        self.screen = _located(check.screen, tensors, encodings)
        self.second = check.second_screen and _located(check.second_screen, tensors, encodings)

    def run(self, flats: Sequence[Array], image: int, end: int) -> None:
        tensor, arguments = self.screen
        while (image := kernels.first_suspect(flats[tensor], image, end, *arguments)) < end:
            self._examine(flats, image)
            image += 1

    def _examine(self, flats: Sequence[Array], image: int) -> None:
        if self.second:
            tensor, arguments = self.second
            if kernels.first_suspect(flats[tensor], image, image + 1, *arguments) > image:
                return
        starts = np.array([0, len(self.sample_rows)], np.int32)
        samples = [each.gather(flats, image, starts, self.sample_rows) for each in self.sources]
        if all(np.isfinite(sample).all() for sample in samples):  # the scan reports the rest
            with np.errstate(over="ignore", invalid="ignore"):
                problem = self.judge(*samples)
            if problem:
                raise InputError(problem)


def _located(
    screen: Screen, tensors: Sequence[Array], encodings: Sequence[Encoding]
) -> tuple[int, tuple[Array, int, Array, int, float, float, int]]:
    """Which output a screen reads, and the kernel's arguments."""
    tensor, table, field = locate(screen.view, tensors, encodings, "screen")
    shape = field.anchors, field.height, field.width
    places = np.arange(1, screen.row_count + 1) * GOLDEN_RATIO % 1
    anchor, y, x = np.unravel_index((places * math.prod(shape)).astype(int), shape)
    starts = field.offset + anchor * field.anchor_step + y * field.y_step + x * field.x_step
    return tensor, (
        table,
        field.image_step,
        starts[:, None] + np.arange(field.channels) * field.channel_step,
        STATISTICS[screen.statistic],
        float(screen.low),
        float(screen.high),
        screen.needed,
    )
