"""Run a model for a command, and say how it was run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from detkit._core.errors import blaming
from detkit.cli.console import note, step, track
from detkit.models.detector import Detector, pipeline_of
from detkit.models.pipeline import Pipeline
from detkit.models.prediction import PredictionRun


def load(path: Path, options: dict[str, Any], for_scoring: bool) -> Pipeline:
    with step(f"Loading {path}"):
        return pipeline_of(Detector.load(path, **options), for_scoring)


@contextmanager
def running(pipeline: Pipeline) -> Iterator[PredictionRun]:
    note(f"Model: {pipeline.description}")
    predictions = PredictionRun(pipeline, partial(track, description="Predicting"))
    with blaming(pipeline.file):
        yield predictions
    note(f"Time: {predictions.timing}")
