"""Evaluate many pairs of files on a Dask cluster."""

from collections.abc import Iterable
from typing import Any

from detkit._core.errors import InputError
from detkit._core.files import PathLike
from detkit.evaluation.evaluate import as_tables
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result
from detkit.evaluation.streaming.evaluator import Evaluator


def evaluate_shards(
    shards: Iterable[tuple[PathLike, PathLike]], client: Any, protocol: Protocol | str | None = None
) -> Result:
    """Compute mAP over many files on a Dask cluster.

    Only the outcomes of matching travel, and Dask repeats the shards of a worker that is lost.

    Args:
        shards: Pairs of paths: (ground truth, detections). Each holds whole images, under ids of
            its own.
        client: A `dask.distributed.Client` whose workers can read the paths.
        protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed",
            "openimages", "ultralytics" or "ultralytics-8.4.277". By default "coco", unless the
            ground truth has the fields of LVIS or Open Images.

    Returns:
        The result of all shards together, as an `Evaluator` gives it.

    Raises:
        InputError: If `shards` holds no pairs of paths, or a shard cannot be read or merged.
    """
    pairs, whole = list(shards), Evaluator(protocol)
    if not pairs or any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
        raise InputError("shards must be one or more pairs of paths: (truth, detections)")
    # Not pure: the same path may hold other detections by the next call.
    futures = [client.submit(_evaluate_shard, *pair, protocol, pure=False) for pair in pairs]
    for part in client.gather(futures):
        whole.merge(part)
    return whole.compute()


def _evaluate_shard(truth: PathLike, found: PathLike, protocol: Protocol | str | None) -> Evaluator:
    evaluator = Evaluator(protocol)
    evaluator.update(*as_tables(truth, found, evaluator.protocol))
    return evaluator
