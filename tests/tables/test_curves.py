"""The best F1 from the head of a curve is that of the whole curve."""

import numpy as np
import pytest

from detkit.tables.curves import best_f1_of, curve_of


@pytest.mark.parametrize("seed", range(40))
def test_the_head_gives_the_best_f1_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(30_000).round(rng.choice([1, 2, 9])).astype(rng.choice(["f4", "f8"]))
    chances = scores ** rng.choice([0, 5, 50]) if seed % 4 else 1.0 * (scores < 0.05)
    is_true = rng.random(len(scores)) < chances * rng.choice([0.01, 0.1, 0.9])
    is_false = ~is_true & (rng.random(len(scores)) < rng.choice([0.05, 0.99]))
    outcomes = scores, is_true, is_false, int(is_true.sum() * rng.uniform(1, 2))
    assert best_f1_of(*outcomes) == curve_of(*outcomes).best_f1()
