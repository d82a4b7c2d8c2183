"""The boxes that NMS has kept, in buckets: chains of blocks one vector instruction wide."""

from typing import Any, TypeAlias

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import ZERO, Box, Real, box_at, empty_aligned, intersection
from detkit._kernels.jit import allocating_helper, helper
from detkit._kernels.polygons import frame_of, may_share
from detkit._kernels.shapes import POLYGONS, ROUNDING, Shapes, rivalry

BLOCK = 16
BLOCK_SIZE = 5 * BLOCK  # x1, y1, x2, y2, area
THIN = 8  # frames pay where the polygons' boxes have this many times their area
FRAME_FIELDS = 7  # a frame, and the part that its polygon must share with a rival
SAMPLES = 48
SCRAMBLE = 2_654_435_761  # a prime whose multiples follow no pattern that data might have
LENIENCE = 0.9999  # on a threshold, to allow for rounding in the IoU
FIRST_BLOCK, NEXT_SLOT = range(2)
Kept: TypeAlias = tuple[Array, Array, Array, Array, Array, Array]
"""The blocks; the block that follows each; the buckets; for shapes, each slot's row; and for thin
polygons, the frames of all rows and those of the blocks."""


@helper
def overlaps_beyond(box: Box, other: Box, threshold: Real) -> bool:
    common = min(intersection(box, other), min(box[4], other[4]))  # a shape may not fill its box
    return bool(common / (box[4] + other[4] - common) > threshold)  # 0 / 0 exceeds nothing


@helper
def exceeds(box: Box, blocks: Array, at: Any, threshold: Real) -> bool:
    other = (
        blocks[np.uint64(at)],
        blocks[np.uint64(at + BLOCK)],
        blocks[np.uint64(at + 2 * BLOCK)],
        blocks[np.uint64(at + 3 * BLOCK)],
        blocks[np.uint64(at + 4 * BLOCK)],
    )
    return overlaps_beyond(box, other, threshold)


@helper
def _frames_meet(frames: Array, row: int, framed: Array, block: int, lane: int) -> bool:
    at, own = block * FRAME_FIELDS * BLOCK + lane, np.uint32(row)
    other = (
        framed[np.uint64(at)],
        framed[np.uint64(at + BLOCK)],
        framed[np.uint64(at + 2 * BLOCK)],
        framed[np.uint64(at + 3 * BLOCK)],
        framed[np.uint64(at + 4 * BLOCK)],
        framed[np.uint64(at + 5 * BLOCK)],
    )
    frame = (
        frames[own, 0],
        frames[own, 1],
        frames[own, 2],
        frames[own, 3],
        frames[own, 4],
        frames[own, 5],
    )
    return may_share(frame, other, frames[own, 6] + framed[np.uint64(at + 6 * BLOCK)])


@helper
def beaten_in(
    bucket: int, kept: Kept, box: Box, shapes: Shapes | None, row: int, threshold: Real
) -> tuple[bool, int]:
    """Also gives the number of blocks that it looked at."""
    blocks, following, buckets, kept_rows, frames, framed = kept
    block, looks = buckets[np.uint64(bucket), FIRST_BLOCK], 0
    while block >= 0:
        at, beaten = block * BLOCK_SIZE, False
        for lane in range(BLOCK):
            beaten |= exceeds(box, blocks, at + lane, threshold)
        looks += 1
        if shapes is not None and beaten and len(frames):
            beaten = False
            for lane in range(BLOCK):
                beaten |= _frames_meet(frames, row, framed, block, lane)
        if beaten:
            if shapes is None:
                return True, looks
            for lane in range(BLOCK):
                if (
                    exceeds(box, blocks, at + lane, threshold)
                    and (not len(frames) or _frames_meet(frames, row, framed, block, lane))
                    and (rivalry(shapes, row, kept_rows[block * BLOCK + lane]) > threshold)
                ):
                    return True, looks
        block = following[np.uint32(block)]
    return False, looks


@helper
def store(
    bucket: int, kept: Kept, box: Box, shapes: Shapes | None, row: int, blocks_used: int
) -> int:
    """Gives the number of blocks now in use."""
    blocks, following, buckets, kept_rows, frames, framed = kept
    slot = buckets[np.uint64(bucket), NEXT_SLOT]
    if slot % BLOCK == 0:  # the bucket's last block is full, or it has none
        if slot:
            following[np.uint32(slot // BLOCK - 1)] = blocks_used
        else:
            buckets[np.uint64(bucket), FIRST_BLOCK] = blocks_used
        following[np.uint32(blocks_used)], slot = -1, blocks_used * BLOCK
        for offset in range(BLOCK_SIZE):  # empty boxes, which beat nothing
            blocks[np.uint64(blocks_used * BLOCK_SIZE + offset)] = ZERO
        if shapes is not None and len(frames):
            for offset in range(FRAME_FIELDS * BLOCK):  # frames that meet nothing
                framed[blocks_used * FRAME_FIELDS * BLOCK + offset] = np.nan
        blocks_used += 1
    for field in range(5):
        blocks[np.uint64(slot // BLOCK * BLOCK_SIZE + field * BLOCK + slot % BLOCK)] = box[field]
    if shapes is not None:
        kept_rows[slot] = row
        for field in range(FRAME_FIELDS if len(frames) else 0):
            framed[(slot // BLOCK * FRAME_FIELDS + field) * BLOCK + slot % BLOCK] = frames[
                row, field
            ]
    buckets[np.uint64(bucket), NEXT_SLOT] = slot + 1
    return blocks_used


@allocating_helper
def plan_frames(shapes: Shapes, rows: Array, threshold: float) -> Array:
    """None at all, unless the shapes are thin polygons."""
    excess = 0.0
    for sample in range(min(len(rows), SAMPLES) if shapes.kind == POLYGONS else 0):
        row = rows[sample * SCRAMBLE % len(rows)]
        excess += box_at(shapes.boxes, row)[4] - THIN * shapes.areas[row]
    frames = np.empty((len(shapes.areas) if excess > 0 else 0, FRAME_FIELDS))
    # An IoU above t needs t / (1 + t) of both areas in common, less what `_settled` rounds up.
    part = threshold / (1 + threshold) * LENIENCE
    for row in rows[: len(frames)]:
        frame = frame_of(shapes.edges, row)
        for field in range(6):
            frames[row, field] = frame[field]
        frames[row, 6] = part * shapes.areas[row] - 4 * ROUNDING * box_at(shapes.boxes, row)[4]
    return frames


@allocating_helper
def nothing_kept(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    threshold: float,
    bucket_count: int,
    entries: int,
) -> Kept:
    block_count = entries // BLOCK + min(bucket_count, entries)
    buckets = np.empty((bucket_count, 2), np.int32)
    for bucket in range(bucket_count):
        buckets[bucket, FIRST_BLOCK], buckets[bucket, NEXT_SLOT] = -1, 0
    blocks = empty_aligned(block_count * BLOCK_SIZE, boxes.dtype)
    kept_rows, frames, framed = rows, boxes, blocks  # stand-ins that nothing reads
    if shapes is not None:
        kept_rows = np.empty(block_count * BLOCK, np.int32)
        frames = plan_frames(shapes, rows, threshold)
        if len(frames):
            framed = empty_aligned(block_count * BLOCK * FRAME_FIELDS, boxes.dtype)
    return blocks, np.empty(block_count, np.int32), buckets, kept_rows, frames, framed
