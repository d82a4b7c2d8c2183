"""Paint on uint8 (height, width, 3) pixels. Whatever lies outside them is cut off."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

DARK_BELOW = 120  # the brightness under which white reads better than black


@helper
def _mix(behind: int, front: int, opacity: int) -> np.int64:
    """`opacity` is out of 256."""
    return behind + ((np.int64(front) - behind) * opacity >> 8)


@helper
def _blend(pixels: Array, y: int, x: int, color: Array, opacity: int) -> None:
    for channel in range(3):
        pixels[y, x, channel] = _mix(pixels[y, x, channel], color[channel], opacity)


@helper
def _fill(pixels: Array, left: int, top: int, right: int, bottom: int, color: Array) -> None:
    red, green, blue = color[0], color[1], color[2]
    for y in range(max(top, 0), min(bottom, len(pixels))):
        line = pixels[y, max(left, 0) : max(right, 0)]
        for x in range(len(line)):
            line[x, 0], line[x, 1], line[x, 2] = red, green, blue


@kernel
def paint_boxes(pixels: Array, boxes: Array, colors: Array, width: int) -> None:
    """Lines centered on the sides of whole-numbered corners."""
    for row in range(len(boxes)):
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        left, top = min(x1, x2) - width // 2, min(y1, y2) - width // 2
        right, bottom = left + abs(x2 - x1), top + abs(y2 - y1)
        for x in (left, right):
            _fill(pixels, x, top, x + width, bottom + width, colors[row])
        for y in (top, bottom):
            _fill(pixels, left, y, right + width, y + width, colors[row])


@kernel
def paint_strokes(pixels: Array, strokes: Array, colors: Array, radius: float) -> None:
    """Smooth lines from (x, y) to (x, y), with round ends. One without length is a dot."""
    reach = radius + 0.5
    for row in range(len(strokes)):
        x0, y0, x1, y1 = strokes[row, 0], strokes[row, 1], strokes[row, 2], strokes[row, 3]
        dx, dy = x1 - x0, y1 - y0
        per_length = 1 / max(dx * dx + dy * dy, 1e-12)
        top, bottom = int(min(y0, y1) - reach), int(max(y0, y1) + reach)
        for y in range(max(top, 0), min(bottom + 1, len(pixels))):
            enters, leaves = 0.0, 1.0  # the part of the stroke that is within reach of this row
            if abs(dy) > 1:
                enters = min(max((y - reach - y0) / dy, 0.0), 1.0)
                leaves = min(max((y + reach - y0) / dy, 0.0), 1.0)
            left = int(x0 + min(enters * dx, leaves * dx) - reach)
            right = int(x0 + max(enters * dx, leaves * dx) + reach)
            for x in range(max(left, 0), min(right + 1, pixels.shape[1])):
                along = min(max(((x - x0) * dx + (y - y0) * dy) * per_length, 0.0), 1.0)
                distance = np.sqrt((x - x0 - along * dx) ** 2 + (y - y0 - along * dy) ** 2)
                if distance < reach:
                    _blend(pixels, y, x, colors[row], int(256 * min(reach - distance, 1.0)))


@kernel
def tint_masks(pixels: Array, spans: Array, bounds: Array, colors: Array) -> None:
    height = len(pixels)
    for row in range(len(bounds)):
        for span in range(bounds[row, 0], bounds[row, 1]):
            x, y = spans[span, 0] // height, spans[span, 0] % height
            for _ in range(spans[span, 1] - spans[span, 0]):
                _blend(pixels, y, x, colors[row], 128)
                x, y = (x, y + 1) if y + 1 < height else (x + 1, 0)


@kernel
def paint_labels(pixels: Array, boxes: Array, colors: Array, ink: Array, words: Array) -> None:
    """In black or white on each color, above each box but always within the picture.

    `words` is (label, word, 2): the columns of the (height, any) `ink` where each starts and stops.
    """
    for row in range(len(boxes)):
        length = 0
        for word in range(words.shape[1]):
            length += words[row, word, 1] - words[row, word, 0]
        left = max(min(boxes[row, 0], pixels.shape[1] - length), 0)
        top = max(min(boxes[row, 1], len(pixels)) - len(ink), 0)
        red, green, blue = colors[row, 0], colors[row, 1], colors[row, 2]
        text = 255 if 0.3 * red + 0.59 * green + 0.11 * blue < DARK_BELOW else 0
        for word in range(words.shape[1]):
            start, stop = words[row, word, 0], words[row, word, 1]
            for y in range(min(len(ink), len(pixels) - top)):
                line, opacities = pixels[top + y, left:], ink[y, start:stop]
                for x in range(min(len(line), len(opacities))):
                    line[x, 0] = _mix(red, text, opacities[x])
                    line[x, 1] = _mix(green, text, opacities[x])
                    line[x, 2] = _mix(blue, text, opacities[x])
            left += stop - start
