"""Read every split with the formats' own readers, and go on past their faults."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from detkit._core.errors import InputError
from detkit.checking.findings import Finding
from detkit.checking.parts import Part, Source
from detkit.formats.annotations import Annotations
from detkit.formats.discovery import discover
from detkit.formats.faults import Fault, Faults, Place, RowError
from detkit.formats.format import Format, Request
from detkit.formats.read import inputs_of
from detkit.formats.sidecars.sizes import photos_in
from detkit.formats.sources import Entry
from detkit.formats.split_files import check_split_was_read
from detkit.formats.splits import Split, split_in
from detkit.formats.tabulation import named_classes
from detkit.formats.yolo.layout import IMAGE_FOLDERS

NOT_CHECKED = "were not checked"  # of a whole split, and so said for each


@dataclass
class Reading:
    source: Source
    parts: list[Part] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)
    split_of: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By the paths of its label files."""
    title: str = "a table"
    is_whole: bool = True
    """Whether every split and file was read, so that a photo that none names has no labels."""
    _places: dict[Finding, int] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        """A file of several splits is read once for each. A fault that they all meet is of none."""
        key = finding if finding.message.endswith(NOT_CHECKED) else finding._replace(split=None)
        if (place := self._places.setdefault(key, len(self.findings))) < len(self.findings):
            self.findings[place] = key
        else:
            self.findings.append(finding)


def read_splits(
    source: Source, asked: Request, stated: Format | None, split: str | None
) -> Reading:
    """Raises only if there is nothing to check: no format that is known, or no such split."""
    reading = Reading(source)
    first = Split(None if Split(split).is_all else split, in_turn=True)
    _read_split(reading, replace(asked, split=first), stated, is_first=True)
    if not split or Split(split).is_all:
        for name in [each for each in first.present if each not in first.chosen]:
            _read_split(reading, replace(asked, split=Split(name, in_turn=True)), stated)
    elif len(first.present) > 1:
        reading.is_whole = False
    return reading


def _read_split(
    reading: Reading, request: Request, stated: Format | None, is_first: bool = False
) -> None:
    faults, split, wanted = Faults(reads_on=True), request.split, request.split.wanted
    request = replace(
        request, faults=faults, warnings=[], unlabeled=[], consulted=list(request.consulted)
    )
    record, format = None, None
    try:
        format, request = discover(request, stated)
        reading.title = format.title
        unconfirmed = _read_past_faults(format, request)
        check_split_was_read(request)
        record = unconfirmed
    except (InputError, OSError) as error:
        is_absent = bool(split.wanted and not split.chosen and split.present)
        is_unknown = format is None and not split.present
        if is_first and (is_unknown or (wanted and not split.chosen)):
            raise
        reading.is_whole = False
        whole = "split" if split.present else "data set"
        cause = f"the split {split.wanted!r} is not there" if is_absent else error
        problem = f"{cause}. The labels of this {whole} {NOT_CHECKED}"
        faults.found.append(Fault("unchecked", Place(), problem))
    name = split.chosen[0] if split.chosen else split.wanted or ""
    only = request.files[0] if len(request.files) == 1 else request.root
    for kind, place, problem in dict.fromkeys(faults.found):
        own = place._replace(file=place.file or only)
        reading.add(reading.source.finding(kind, problem, own, split=name or None))
    reading.inputs += inputs_of(request)
    if record is not None and request.photos == [] and request.files:
        # A data.yaml whose folders are elsewhere may lead every split to the only labels.
        paths = tuple(file.path for file in request.files)
        if (first := reading.split_of.setdefault(paths, name)) != name:
            problem = f"the splits {first} and {name} lead to the same label files"
            reading.findings.append(
                reading.source.finding("leak", problem, Place(only), split=name)
            )
            return
    if record is not None:
        record.box_format = request.box_format or record.box_format
        given = request.names and request.names.classes
        record.classes, record.class_names = named_classes(record, given)
        nearby = [] if record.photos else _photos_near(request)
        is_declared = request.photos is not None
        reading.parts.append(Part(name, record, reading.source, only, nearby, is_declared))
        reading.warnings += [*request.warnings, *record.warnings]


def _read_past_faults(format: Format, request: Request) -> Annotations:
    present = request.split.present
    while True:
        try:
            return format.read(request)
        except RowError as error:
            if not request.faults.skip(error):
                raise
            request.split.present = present  # the reader will choose again


def _photos_near(request: Request) -> list[Entry]:
    """Among the labels, or in the folders where data sets usually have them."""
    if found := photos_in(request.neighbors) or photos_in(request.folder.files()):
        # Masks, such as VOC's, lie in other folders under the photos' names.
        usual = set(IMAGE_FOLDERS)
        return [each for each in found if usual & {*each.below(request.root).split("/")}] or found
    homes = [request.folder]
    if request.folder.name.lower().startswith(("annotation", "label")):
        homes.append(request.folder.parent)
    stems = [file.stem for file in request.files[:1] if split_in(file.stem)]
    names = [*(stem.rpartition("_")[2] for stem in stems), *IMAGE_FOLDERS]
    folders = (photos_in((home / name).walk()) for home in homes for name in names)
    return next(filter(None, folders), [])
