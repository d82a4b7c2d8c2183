"""Slow, obvious twins of the kernels."""

import math

import numpy as np


def overlap(a, b, kind="iou"):
    """Of two boxes, in the precision of their numbers."""
    area_a, area_b = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    common = width * height if width > 0 and height > 0 else 0
    union = area_a + area_b - common
    iou = common / union if common else 0
    if kind == "iou":
        return iou
    if kind == "ioa":
        return common / area_b if common else 0
    hull = max(a[2], b[2]) - min(a[0], b[0]), max(a[3], b[3]) - min(a[1], b[1])
    if kind == "giou":
        return iou - (1 - union / math.prod(hull) if math.prod(hull) else 0)
    centres = [((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) for box in (a, b)]
    diou = iou - ((math.dist(*centres) / math.hypot(*hull)) ** 2 if any(hull) else 0)
    if kind == "diou":
        return diou
    angles = [math.atan2(box[2] - box[0], box[3] - box[1]) for box in (a, b)]
    mismatch = 4 / math.pi**2 * (angles[0] - angles[1]) ** 2
    return diou - (mismatch**2 / (1 - iou + mismatch) if mismatch else 0)


def nms(boxes, scores, threshold, classes=None):
    classes = np.zeros(len(boxes)) if classes is None else np.asarray(classes)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    dropped, keep = np.zeros(len(boxes), bool), []
    for best in np.argsort(-np.asarray(scores), kind="stable"):
        if not dropped[best]:
            keep.append(int(best))
            sides = np.minimum(boxes[best, 2:], boxes[:, 2:]) - np.maximum(
                boxes[best, :2], boxes[:, :2]
            )
            common = sides.clip(0).prod(axis=1)
            with np.errstate(invalid="ignore"):
                ious = common / (areas[best] + areas - common)
            dropped |= (ious > boxes.dtype.type(threshold)) & (classes == classes[best])
    return keep


def sigmoid(values):
    return (1 / (1 + np.exp(-values.astype(float)))).astype(np.float32)


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def anchor_rows(maps, anchors, strides, spread, size_of):
    """Boxes and class scores of one image's (anchors * channels, y, x) maps."""
    boxes, scores = [], []
    for feature_map, level_anchors, stride in zip(maps, anchors, strides, strict=True):
        volume = feature_map.reshape(len(level_anchors), -1, *feature_map.shape[1:])
        for anchor, y, x in np.ndindex(len(level_anchors), *feature_map.shape[1:]):
            row = volume[anchor, :, y, x]
            centre = (spread * sigmoid(row[:2]) - (spread - 1) / 2 + (x, y)) * stride
            boxes.append(corners(centre, size_of(row[2:4]) * level_anchors[anchor]))
            scores.append(sigmoid(row[4:5]) * sigmoid(row[5:]))
    return np.array(boxes), np.array(scores)


def distribution_rows(maps, strides):
    boxes, scores = [], []
    for feature_map, stride in zip(maps, strides, strict=True):
        for y, x in np.ndindex(feature_map.shape[1:]):
            weights = np.exp(feature_map[:64, y, x].astype(float)).reshape(4, 16)
            left, top, right, bottom = weights @ np.arange(16) / weights.sum(axis=1)
            boxes.append((np.array([x - left, y - top, x + right, y + bottom]) + 0.5) * stride)
            scores.append(sigmoid(feature_map[64:, y, x]))
    return np.array(boxes), np.array(scores)


def candidates(boxes, scores, threshold, multi_label):
    """Rows of x1, y1, x2, y2, score, class."""
    rows = [
        [*boxes[row], scores[row, label], label]
        for row in range(len(boxes))
        for label in (range(scores.shape[1]) if multi_label else [scores[row].argmax()])
        if scores[row, label] > np.float32(threshold)
    ]
    return np.array(rows).reshape(-1, 6)


def match(truth, found, threshold):
    """For each detection, the row of the object that COCO's rule gives it, or -1."""
    partners, taken = [-1] * len(found), set()
    truth_boxes, found_boxes = truth.xyxy.astype(float), found.xyxy.astype(float)
    for row in np.argsort(-found.scores, kind="stable"):
        options = []
        for target in np.flatnonzero(
            (truth.image_ids == found.image_ids[row]) & (truth.classes == found.classes[row])
        ):
            crowd = truth.crowd[target]
            iou = overlap(truth_boxes[target], found_boxes[row], "ioa" if crowd else "iou")
            if iou >= threshold and (crowd or target not in taken):
                options.append((not (crowd or truth.ignore[target]), iou, target))
        if options:
            partners[row] = max(options)[2]
            taken.add(partners[row])
    return np.array(partners, int)


def greedy(rivalries, scores, threshold, classes=None):
    """NMS on any (N, N) measure of overlap."""
    classes, keep = np.zeros(len(scores)) if classes is None else classes, []
    for row in np.argsort(-scores, kind="stable"):
        if not ((rivalries[row, keep] > threshold) & (classes[keep] == classes[row])).any():
            keep.append(int(row))
    return keep


def soft_nms(boxes, scores, decay, floor, classes):
    left, kept = dict(enumerate(scores)), []
    while left and max(left.values()) > floor:
        best = max(left, key=left.get)
        kept.append((best, left.pop(best)))
        for row in left:
            if classes[row] == classes[best]:
                left[row] *= decay(overlap(boxes[best], boxes[row]))
    return kept


def polygon_iou(a, b):
    from shapely import Polygon

    a, b = Polygon(a), Polygon(b)
    common = a.intersection(b).area if a.area and b.area else 0
    return common and common / (a.area + b.area - common)


def mask_ious(a, b):
    common = (a[:, None] & b).sum(axis=(2, 3))
    return common / np.maximum((a[:, None] | b).sum(axis=(2, 3)), 1)


def fuse(boxes, scores, threshold, model_count):
    """Rows of corners and score, for one image and class."""
    clusters = []

    def mean(rows):
        return np.average(boxes[rows], axis=0, weights=scores[rows])

    for row in np.argsort(-scores, kind="stable"):
        ious = [overlap(mean(rows), boxes[row]) for rows in clusters]
        if max(ious, default=0) > threshold:
            clusters[np.argmax(ious)].append(row)
        else:
            clusters.append([row])
    return [
        [*mean(rows), scores[rows].mean() * min(len(rows) / model_count, 1)] for rows in clusters
    ]


def voc_ap(truth, found, similarity, eleven_points, threshold=0.5):
    """The devkit's AP of each class that has objects. `similarity` takes a row of each table."""
    figures, skipped = {}, truth.crowd | truth.ignore
    for label in np.unique(truth.classes[~skipped]):
        taken, hits = set(), []
        for row in np.lexsort([found.image_ids, -found.scores]):
            if found.classes[row] != label:
                continue
            objects = np.flatnonzero(
                (truth.image_ids == found.image_ids[row]) & (truth.classes == label)
            )
            best = max(objects, key=lambda target: similarity(row, target), default=None)
            if best is None or similarity(row, best) < threshold:
                hits.append(False)
            elif not skipped[best]:
                hits.append(best not in taken)
                taken.add(best)
        recall = np.cumsum(hits) / np.sum((truth.classes == label) & ~skipped)
        precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        if eleven_points:
            figures[label] = np.mean(
                [precision[recall >= at].max(initial=0) for at in np.arange(0, 1.1, 0.1)]
            )
        else:
            steps = np.diff(recall, prepend=0)
            figures[label] = sum(step * precision[index:].max() for index, step in enumerate(steps))
    return figures


def ultralytics_ap(truth, found, threshold):
    truth, figures = truth[~(truth.crowd | truth.ignore)], {}
    a, b = found.xyxy.astype("f4"), truth.xyxy.astype("f4")
    for label in np.unique(truth.classes):
        taken, hits = set(), []
        for row in np.lexsort([found.image_ids, -found.scores]):
            if found.classes[row] == label:
                own = (truth.image_ids == found.image_ids[row]) & (truth.classes == label)
                ious = [overlap(a[row], b[j]) * (own[j] and j not in taken) for j in range(len(b))]
                hits.append(max(ious) >= np.float32(threshold))
                taken |= {np.argmax(ious)} if hits[-1] else set()
        recall = np.cumsum([0, *hits]) / np.sum(truth.classes == label)
        precision = [1, *(np.cumsum(hits) / np.arange(1, len(hits) + 1)), 0, 0]
        envelope, points = np.maximum.accumulate(precision[::-1])[::-1], np.linspace(0, 1, 101)
        figures[label] = np.trapezoid(np.interp(points, [*recall, recall[-1], 1], envelope), points)
    return figures
