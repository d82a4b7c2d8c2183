"""Train a U-Net, and see how pixel accuracy hides a rare class."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import detkit
import shapes

VOID = 255


def block(inputs, outputs):
    def layer(channels):
        return nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()

    return nn.Sequential(*layer(inputs), *layer(outputs))


class UNet(nn.Module):
    def __init__(self, classes, widths=(8, 16, 32)):
        super().__init__()
        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.classify = nn.Conv2d(widths[0], classes, 1)

    def forward(self, features):
        skips = []
        for down in self.down[:-1]:
            skips.append(down(features))
            features = nn.functional.max_pool2d(skips[-1], 2)
        features = self.down[-1](features)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            features = up(torch.cat([enlarge(features), skips.pop()], dim=1))
        return self.classify(features)


def voc(folder, split, limit, size=(96, 96)):
    stems = (folder / f"ImageSets/Segmentation/{split}.txt").read_text().split()[:limit]
    images = [
        Image.open(folder / f"JPEGImages/{stem}.jpg").convert("RGB").resize(size) for stem in stems
    ]
    labels = [
        Image.open(folder / f"SegmentationClass/{stem}.png").resize(size, Image.NEAREST)
        for stem in stems
    ]
    return np.float32(images).transpose(0, 3, 1, 2) / 255, np.int64(labels)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--images", type=int, default=600)
parser.add_argument("--voc", type=Path, help="a VOC2012 folder, in place of generated shapes")
options = parser.parse_args()

if options.voc:
    names = [f"class {number}" for number in range(21)]
    train, test = (voc(options.voc, split, options.images) for split in ("train", "val"))
else:
    names = shapes.NAMES
    train, test = (
        shapes.pictures(options.images, seed=0),
        shapes.pictures(options.images // 3, seed=1),
    )

torch.manual_seed(0)
images, labels = map(torch.from_numpy, train)
model = UNet(len(names))
optimiser = torch.optim.Adam(model.parameters(), 0.005)
for _ in range(options.steps):
    batch = torch.randint(len(images), (16,))
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(images[batch]), labels[batch], ignore_index=VOID).backward()
    optimiser.step()

model.eval()
with torch.inference_mode():
    batches = zip(*(torch.from_numpy(each).split(32) for each in test), strict=True)
    matrix = sum(
        detkit.confusion_matrix(truth, model(pixels).argmax(dim=1), len(names), ignore_index=VOID)
        for pixels, truth in batches
    )
shapes.report(matrix, names)
