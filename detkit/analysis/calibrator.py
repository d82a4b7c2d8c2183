"""A fitted mapping of scores, with its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.errors import InputError, a_few, counted, warn
from detkit._core.files import PathLike, check_output, check_suffix
from detkit._kernels.grouping import group_rows
from detkit.analysis.calibration import check_scores
from detkit.analysis.score_maps import mapped
from detkit.formats.sidecars.calibrators import (
    CalibratorFile,
    ClassSteps,
    Steps,
    read_calibrator,
    write_calibrator,
)
from detkit.geometry.ids import number_ids
from detkit.tables import Detections
from detkit.tables.class_names import clean_name
from detkit.tables.ids import Id, plain_id

DROPPED = -1.0


@dataclass(frozen=True, repr=False)
class Calibrator:
    """Drops low scores, maps the rest, and drops again. `fit_calibrator` or `load` makes one."""

    parameters: CalibratorFile
    """What its file holds: `target`, the `pooled` steps, and those of the `classes`."""
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    """The files that it came from, which `save` spares."""

    def __repr__(self) -> str:
        return f"<Calibrator: scores predict {self.parameters.target}>"

    @staticmethod
    def load(path: PathLike) -> "Calibrator":
        """Read a calibrator from a file.

        Args:
            path: The JSON file that `save` wrote.

        Returns:
            The calibrator.

        Raises:
            InputError: If the file cannot be read, or holds no calibrator.
        """
        return Calibrator(read_calibrator(Path(path)))

    def save(self, path: PathLike) -> None:
        """Write the calibrator to a file, with every digit.

        Args:
            path: A .json file.

        Raises:
            InputError: If the path has another suffix, cannot be written, or is one of `inputs`.
        """
        check_calibrator_name(Path(path))
        check_output(Path(path), self.inputs)
        write_calibrator(self.parameters, Path(path))

    def apply(self, found: Detections) -> Detections:
        """Calibrate detections of the model that it was fitted for.

        Args:
            found: With the ground truth's classes: by name if both sides have names, else by id.

        Returns:
            Those that pass both thresholds, in their order, with calibrated scores.

        Raises:
            InputError: If a score is outside 0 to 1, or none of the classes is the calibrator's.
        """
        if not isinstance(found, Detections):
            raise InputError(f"found must be Detections, not {type(found).__name__}")
        check_scores(found.scores)
        labels, first_rows = number_ids(found.classes)
        keys = found.classes[first_rows]
        steps = self._steps_of(keys.tolist(), found.class_names or {})
        unknown = [key for key, own in zip(keys.tolist(), steps, strict=True) if own is None]
        if unknown and (known := [each.name for each in self.parameters.classes]):
            if len(unknown) == len(steps):
                raise InputError(
                    f"the calibrator is for classes {a_few(known)}, but the detections have "
                    f"{a_few(unknown)}: give them the ground truth's classes"
                )
            which = f"{counted(len(unknown), 'class')}: {a_few(unknown)}"
            warn([f"The calibrator has nothing of its own for {which}."])
        pooled = self.parameters.pooled
        scores = calibrated(found.scores, labels, [each or pooled for each in steps], pooled)
        return found.replace_unchecked(scores=scores)[np.flatnonzero(scores != DROPPED)]

    def _steps_of(self, keys: list[Id], names: dict[Id, str]) -> list[ClassSteps | None]:
        by_id = {plain_id(each.id): each for each in self.parameters.classes}
        by_name = {
            clean_name(each.name): each
            for each in self.parameters.classes
            if each.name != str(plain_id(each.id)) or isinstance(plain_id(each.id), str)
        }

        def find(key: Id) -> ClassSteps | None:
            name, own = clean_name(names.get(key, str(key))), by_id.get(plain_id(key))
            is_unnamed = not by_name or name == str(key)
            if own and (is_unnamed or clean_name(own.name) == name):
                return own
            return by_name.get(name)

        return list(map(find, keys))


def check_calibrator_name(path: Path) -> None:
    check_suffix(path, [".json"])


def calibrated(scores: Array, labels: Array, steps: Sequence[Steps], pooled: Steps) -> Array:
    """The new scores, or DROPPED. `labels` has the place of each one's class in `steps`."""
    rows, starts = group_rows(
        np.arange(len(scores), dtype=np.int32), labels.astype(np.int32), len(steps)
    )
    new_scores = np.full(len(scores), DROPPED)
    for own, start, stop in zip(steps, starts, starts[1:], strict=False):
        part = rows[start:stop]
        part = part[scores[part] >= scores.dtype.type(own.min_score_before)]
        values = mapped(own.mapping or pooled.mapping, scores[part].astype(FLOAT64))
        new_scores[part] = np.where(values >= own.min_score_after, values, DROPPED)
    return new_scores
