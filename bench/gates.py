"""Print the table on the release gate in docs/reference/decisions.md: `python bench/gates.py`."""

import warnings

import numpy as np

import detkit
from worlds import World

SEED = 2027


def compared(world, rng, metric, advantage, draws=50):
    models = world.rivals(rng, advantage)
    return detkit.compare(*models, metric=metric, draws=draws, check_conventions=False)


def gate_trials(world, metric, trials, advantage=-0.3, seed=SEED):
    """How often a drop right at the limit passes; the median of the images said to be needed where
    the limit is further off; and how often that many images then settle it.

    The estimate is for a true change that is the measured one. So each sample's limit lies as far
    from its own change as the later limit does from the true one.
    """
    rng = np.random.default_rng(seed)
    drop = -compared(world._replace(images=20_000), rng, metric, advantage, 20).difference
    samples = [compared(world, rng, metric, advantage) for _ in range(trials)]
    passed = np.mean([each.gate(drop).passed for each in samples])
    room = np.median([each.interval[1] - each.difference for each in samples]) / 2
    gates = [each.gate(room - each.difference) for each in samples if each.difference < room]
    needed = int(np.median([each.images_needed for each in gates if each.images_needed]))
    larger = [
        compared(world._replace(images=needed), rng, metric, advantage) for _ in range(trials)
    ]
    return passed, needed, np.mean([each.gate(drop + room).passed for each in larger])


def gates(trials=200):
    print("| Data | Metric | A drop at the limit passes | Images asked for | They settle it |")
    print("| --- | --- | ---: | ---: | ---: |")
    for world in (World(images=20), World(images=60, classes=10), World(images=20, classes=80)):
        for metric in ("AP", "recall"):
            passed, needed, settled = gate_trials(world, metric, trials)
            classes = "1 class" if world.classes == 1 else f"{world.classes} classes"
            data = f"{world.images} images, {classes}"
            print(f"| {data} | {metric} | **{passed:.1%}** | {needed:,} | **{settled:.0%}** |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", detkit.DetkitWarning)
    gates()
