"""Segment with convolutional features and a random forest that classifies each pixel."""

import argparse

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import detkit
import shapes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--images", type=int, default=60)
parser.add_argument("--vgg16", action="store_true", help="download VGG16, and use its first block")
options = parser.parse_args()

torch.manual_seed(0)
if options.vgg16:
    import timm

    filters = timm.create_model("vgg16.tv_in1k", pretrained=True).features[:4]
else:  # even random filters see a pixel's surroundings
    filters = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.AvgPool2d(3, 1, 1))


def features_of(images):
    """A row for each pixel."""
    with torch.inference_mode():
        maps = filters((torch.from_numpy(images) - 0.45) / 0.225)
    return maps.permute(0, 2, 3, 1).flatten(end_dim=2).numpy()


images, labels = shapes.pictures(options.images, seed=0)
forest = RandomForestClassifier(30, max_samples=0.3, min_samples_leaf=2, n_jobs=-1, random_state=0)
forest.fit(features_of(images), labels.ravel())

images, labels = shapes.pictures(options.images, seed=1)
predicted = np.reshape(forest.predict(features_of(images)), labels.shape)
shapes.report(detkit.confusion_matrix(labels, predicted, len(shapes.NAMES)))
