"""What a format's module provides, and what it is given to read."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from detkit._core.errors import option
from detkit.formats.annotations import Annotations
from detkit.formats.dataset import Dataset
from detkit.formats.faults import Faults
from detkit.formats.parsing.rows import NOT_A_ROW
from detkit.formats.sidecars.names import Names, files_of, find_names
from detkit.formats.sidecars.sizes import photos_in
from detkit.formats.sources import Entry
from detkit.formats.splits import Split
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id

START_BYTES = 1 << 16
SAMPLE_FILES, SAMPLE_LINES = 16, 25
TRUTH, DETECTIONS = "ground truth", "detections"


@dataclass
class Request:
    """Some files, what they are to be read as, and what the user has said of them."""

    root: Entry
    side: str
    files: list[Entry] = field(default_factory=list)
    neighbors: list[Entry] = field(default_factory=list)
    """The other files below the root that belong to the same split."""
    is_format_stated: bool = False
    box_format: str | None = None
    iou_type: str | None = None
    split: Split = field(default_factory=Split)
    class_field: str | None = None
    names: Names | None = None
    truth: GroundTruth | None = None
    """That the detections are of."""
    has_sizes: bool = False
    """Whether the user has given the images' sizes."""
    photos: list[Entry] | None = None
    unlabeled: list[str] = field(default_factory=list)
    """Where the data set lists its images: those that are there, and the names of any that have
    neither a file nor labels."""
    consulted: list[Entry] = field(default_factory=list)
    """Any further files that were read."""
    remarks: list[str] = field(default_factory=list)
    """For the description: what was chosen, and what was left."""
    warnings: list[str] = field(default_factory=list)
    faults: Faults = field(default_factory=Faults)

    @property
    def is_truth(self) -> bool:
        return self.side == TRUTH

    @property
    def is_whole_set(self) -> bool:
        """Not one image's file, so that an image without a file has no objects."""
        return self.photos is not None or self.root.is_folder()

    def option(self, keyword: str, value: object = ...) -> str:
        """For a message. A command has a flag for each side."""
        truth_flag = {"format": "truth-format", "names": "names", "class_field": "class-field"}[
            keyword
        ]
        flag = truth_flag if self.is_truth else f"detection-{keyword.replace('_', '-')}"
        return option(keyword, value, flag=flag)

    @cached_property
    def start(self) -> str:
        """Of the first file that holds anything."""
        return next(filter(None, map(_start_of, self.files)), "")

    def has_keys(self, *keys: str) -> bool:
        """Whether the files are JSON that starts with all of these keys in it."""
        is_json = self.start.startswith(("{", "["))
        return is_json and all(
            key in self.start and re.search(rf'"{key}"\s*:', self.start) for key in keys
        )

    @property
    def root_tag(self) -> str | None:
        """Of XML, in lower case."""
        match = re.search(r"<([A-Za-z][\w.-]*)", re.sub(r"(?s)<!--.*?-->", "", self.start[:4096]))
        return match[1].lower() if match and self.start.startswith("<") else None

    @cached_property
    def lines(self) -> list[str]:
        """Some whole rows of text, from files that are spread over all."""
        step, lines = len(self.files) // SAMPLE_FILES + 1, []
        for offset in range(step):  # many files may be empty
            for file in self.files[offset::step]:
                start = file.start(START_BYTES)
                own = _as_text(start).splitlines()
                own = own[:-1] if len(start) == START_BYTES and len(own) > 1 else own
                own = [line for line in map(str.strip, own) if line and not NOT_A_ROW.match(line)]
                lines += own[:SAMPLE_LINES]
            if lines:
                break
        return lines

    @cached_property
    def words(self) -> list[list[str]]:
        return [line.split() for line in self.lines]

    @cached_property
    def folder(self) -> Entry:
        """The deepest that holds all of the files."""
        folders = {file.path.rpartition("/")[0] for file in self.files}
        common = (
            posixpath.commonpath([each or "/" for each in folders]) if folders else self.root.path
        )
        return Entry(self.root.store, common)

    def image_names(self) -> list[str]:
        """For a file for each image: its path from `folder`, without its suffix."""
        folder = self.folder
        return [file.below(folder).removesuffix(file.name) + file.stem for file in self.files]

    def class_names(self) -> Names | None:
        """Those that the user gave, or else those that the data set declares."""
        if self.names is None:
            self.names = find_names(self.folder, self.root, self.neighbors, looks_up=self.is_truth)
            self.consulted += files_of(self.names)
        return self.names

    def photos_beside(self, *folders: str) -> list[Entry]:
        """In the labels' own folder or below it, or in a sibling of one of these names."""
        files = self.neighbors if self.root.is_folder() else self.folder.files()
        for name in folders:
            files = photos_in(files) or (self.folder.parent / name).walk()
        return photos_in(files)


def _start_of(file: Entry) -> str:
    """Reaching further, where it is nearly all white space."""
    length = START_BYTES
    while len(start := file.start(length)) == length:
        if len(start.translate(None, b" \t\r\n\0")) >= START_BYTES // 64:
            break
        length *= 8
    return _as_text(start).lstrip()


def _as_text(start: bytes) -> str:
    """Only to recognize it, so that text in another encoding gets its format's own message."""
    return start.replace(b"\0", b"").decode(errors="ignore").removeprefix("\ufeff")


def mostly(flags: Iterable[bool]) -> bool:
    """A few broken rows must not change what the files are taken for."""
    listed = list(flags)
    return bool(listed) and 2 * sum(listed) >= len(listed)


class Format(NamedTuple):
    name: str
    """As `format=` takes it."""
    title: str
    sides: tuple[str, ...]
    suffixes: tuple[str, ...]
    recognize: Callable[[Request], bool]
    read: Callable[[Request], Annotations]
    is_one_file: bool = False
    yields_to: tuple[str, ...] = ()
    """Formats that are a special case of this one, and so win where both fit."""
    companion_stems: tuple[str, ...] = ()
    companion_folders: Mapping[str, str] = {}
    """In lower case: the text files and the folders that come with its labels, and hold none. Such
    a folder has a sibling whose name starts with its value."""
    locate: Callable[[Request], bool] | None = None
    """Fills in the files, if the data set has a file that says where they are."""
    write_truth: Callable[[Dataset], Iterator[tuple[str, bytes]]] | None = None
    """Gives each file's path and content; the path is empty for a format of one file."""
    write_detections: Callable[[Detections, Mapping[Id, str]], Iterator[bytes]] | None = None
    holds: frozenset[str] = frozenset()
    """What it can be written with, of `dataset.FEATURES` and "fractions"."""
