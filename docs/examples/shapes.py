"""Generated pictures for the segmentation examples."""

import numpy as np

NAMES = ["background", "disc", "bar", "speck"]


def pictures(count, seed, side=48):
    """(count, 3, side, side) noisy images and their labels. Specks are small, rare and faint."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    labels = np.zeros((count, side, side), np.int64)
    for label in labels:
        disc, bar, speck = rng.uniform(6, side - 6, (3, 2))
        label[np.hypot(y - disc[0], x - disc[1]) < rng.uniform(6, 11)] = 1
        label[(np.abs(y - bar[0]) < 3) & (np.abs(x - bar[1]) < 14)] = 2
        label[np.hypot(y - speck[0], x - speck[1]) < 2] = 3
    colors = np.array([[0.4, 0.4, 0.4], [0.8, 0.3, 0.3], [0.3, 0.4, 0.8], [0.4, 0.62, 0.4]])
    images = colors[labels].transpose(0, 3, 1, 2) + rng.normal(0, 0.2, (count, 3, side, side))
    return images.astype(np.float32), labels


def report(matrix, names=NAMES):
    print(f"pixel accuracy {matrix.accuracy:.3f}, mean IoU {matrix.mean_iou:.3f}")
    for name, iou, pixels in zip(names, matrix.iou, matrix.support, strict=True):
        print(f"{name:>12}: IoU {iou:.3f} on {pixels / matrix.total:.2%} of the pixels")
