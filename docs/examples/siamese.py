"""Train a Siamese network to tell whether two handwritten digits are the same."""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn

import detkit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1500)
options = parser.parse_args()

torch.manual_seed(0)
digits = load_digits()
images, labels = torch.tensor(digits.images / 16).float()[:, None], torch.tensor(digits.target)
train, validation, test = torch.arange(len(labels)).tensor_split([1000, 1400])  # no image is shared
embed = nn.Sequential(
    nn.Conv2d(1, 16, 3),
    nn.ReLU(),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(512, 16),
)


def pairs_of(rows):
    """For every pair of these images: whether they are the same digit, and their distance."""
    first, second = torch.triu_indices(len(rows), len(rows), offset=1)
    return labels[rows][first] == labels[rows][second], torch.pdist(embed(images[rows]))


optimiser = torch.optim.Adam(embed.parameters(), 0.002)
for _ in range(options.steps):
    same, distances = pairs_of(train[torch.randperm(len(train))[:64]])
    contrastive = distances[same].square().mean() + (1 - distances[~same]).relu().square().mean()
    optimiser.zero_grad()
    contrastive.backward()
    optimiser.step()

threshold = detkit.roc(*pairs_of(validation), distances=True).choose_threshold("youden")
curve = detkit.roc(*pairs_of(test), distances=True)
counts = curve.at(threshold)
print(f"chosen on validation pairs: distance < {threshold}")
print(f"on test pairs: TPR {counts.tpr:.3f}, TNR {counts.tnr:.3f}, AUC {curve.auc:.3f}")
