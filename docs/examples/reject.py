"""Two simple classifiers of handwritten digits that may decline to answer."""

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import detkit

images, labels = load_digits(return_X_y=True)
train, test = slice(1000), slice(1000, None)

neighbors = KNeighborsClassifier(7).fit(images[train], labels[train])
means = np.array([images[train][labels[train] == digit].mean(axis=0) for digit in range(10)])
distances = np.linalg.norm(images[test, None] - means, axis=2)

for name, probabilities in [
    ("7 nearest neighbors", neighbors.predict_proba(images[test])),
    ("nearest class mean", softmax(-distances / 2, axis=1)),
]:
    print(name)
    for margin in (None, 0.3, 0.8):
        matrix = detkit.confusion_matrix(labels[test], probabilities, min_margin=margin)
        print(
            f"  margin above {margin}: answers {matrix.coverage:.1%}, "
            f"of which {matrix.accepted_accuracy:.1%} are right"
        )
