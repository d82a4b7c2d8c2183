"""Write ground truth and detections, whole or not at all, and never over what they came from."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from detkit._core.advice import by_interface
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, check_choice, option
from detkit._core.files import (
    PathLike,
    atomic_write,
    check_output,
    check_suffix,
    is_input,
    write_folder,
)
from detkit.formats.dataset import FEATURES, Dataset
from detkit.formats.registry import FORMATS
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id

TRUTH_WRITERS = {name: format for name, format in FORMATS.items() if format.write_truth}
DETECTION_WRITERS = {each.suffixes[0]: each for each in FORMATS.values() if each.write_detections}
SHAPES = {"masks": "masks", "keypoints": "keypoints", "polygons": "oriented boxes"}


@paused_collector()
def write_truth(
    truth: GroundTruth,
    path: PathLike,
    format: str | None = None,
    *,
    overwrite: bool = False,
) -> list[str]:
    """Write ground truth as COCO, CSV, YOLO or Pascal VOC.

    Args:
        truth: The table to write.
        path: A file for "coco" and "csv", or a folder for "yolo" and "voc".
        format: One of those four. By default the suffix of `path` tells.
        overwrite: Write over a path that exists. The table's own source is never written over.

    Returns:
        A sentence for each thing that the format cannot hold.

    Raises:
        InputError: If the format is unknown, the path is taken, or the format needs image sizes
            that the table lacks.
    """
    target = Path(path)
    by_suffix = {each.suffixes[0]: name for name, each in TRUTH_WRITERS.items() if each.is_one_file}
    format = (format or by_suffix.get(target.suffix.lower(), "")).lower()
    check_choice(by_interface("format", "--to"), format, TRUTH_WRITERS)
    writer, data = TRUTH_WRITERS[format], Dataset(truth)
    assert writer.write_truth
    if truth.is_normalized and "fractions" not in writer.holds:
        raise InputError(f"{format} holds pixels: read the labels with {option('image_sizes')}")
    files = dict(writer.write_truth(data))  # all is made before anything is written
    with blaming(path):
        is_taken = any(target.iterdir()) if target.is_dir() else target.exists()
        if is_taken and not overwrite:
            force = option("overwrite", True, flag="force")
            raise InputError(f"it exists already: to write over it, pass {force}")
        _refuse_sources(target, files, truth.origin.inputs)
        if not writer.is_one_file:
            _refuse_leftovers(target, files)
            write_folder(target, files)
    if writer.is_one_file:
        with atomic_write(target) as file:
            file.write(files[""])
    lost = [what for what, has in FEATURES.items() if what not in writer.holds and has(data)]
    return [f"{format.upper()} cannot hold the {what}." for what in lost] + data.losses


def _refuse_sources(target: Path, names: Iterable[str], inputs: tuple[Path, ...]) -> None:
    """A new file among the source's labels would be read as one of them, so that is refused too."""
    paths = [target / name for name in names]
    kinds = {(each.parent, each.suffix): each for each in paths}
    patterns = [each for each in inputs if each.name.startswith("*.")]
    present = [each for each in paths if each.exists()] if target.exists() else []
    if any(is_input(each, source) for each in kinds.values() for source in patterns) or any(
        is_input(each, source) for each in present for source in inputs
    ):
        raise InputError("it is, or lies in, the source: write somewhere else")
    for folder, _ in kinds:
        if target.is_dir() and not folder.resolve().is_relative_to(target.resolve()):
            raise InputError(f"{folder} is a link that leads out of the target")


def _refuse_leftovers(target: Path, names: Iterable[str]) -> None:
    """Older labels would be read as part of the new data set, and under its class names."""
    paths = {target / name for name in names}
    tops = {
        (target / name.partition("/")[0] if "/" in name else None, Path(name).suffix)
        for name in names
    }
    present = {
        each
        for folder, suffix in tops
        for each in (folder.rglob if folder else target.glob)(f"*{suffix}")
    }
    if leftovers := sorted(each.name for each in present - paths):
        raise InputError(f"it holds other labels, {a_few(leftovers)}: move them away first")


@paused_collector()
def write_detections(
    found: Detections, path: PathLike, *, file_names: Mapping[Id, str] | None = None
) -> list[str]:
    """Write detections with every digit, so that the file's mAP is the table's.

    Args:
        found: The table to write.
        path: A .json file for COCO results, or a .csv or .parquet file.
        file_names: By image id. With it, each row also names its image's file.

    Returns:
        A sentence for each thing that the format cannot hold.

    Raises:
        InputError: If the path has another suffix, cannot be written, or is one of the table's
            sources.
    """
    check_detections_name(target := Path(path))
    check_output(target, found.origin.inputs)
    writer = DETECTION_WRITERS.get(target.suffix.lower(), DETECTION_WRITERS[".json"])
    assert writer.write_detections
    with atomic_write(path) as file:
        file.writelines(writer.write_detections(found, file_names or {}))
    lost = [
        what for column, what in SHAPES.items() if found.has(column) and what not in writer.holds
    ]
    return [f"{writer.title} cannot hold the {what}." for what in lost]


def check_writer(path: Path) -> None:
    """Fail now, and not after a long run, if the format's library is missing."""
    writer = DETECTION_WRITERS[path.suffix.lower()].write_detections
    assert writer
    with blaming(path):
        list(writer(Detections([], []), {}))


def check_detections_name(path: Path) -> None:
    """The suffix of another format would mislead whatever reads the file."""
    if any(path.suffix.lower() in each.suffixes for each in FORMATS.values()):
        check_suffix(path, DETECTION_WRITERS)
