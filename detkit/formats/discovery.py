"""From a path to its label files and their format. Every file is accounted for on the way."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NoReturn

from detkit._core.errors import InputError, a_few, blaming, counted
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.xml import parse_xml
from detkit.formats.registry import FORMATS, format_names
from detkit.formats.sidecars.names import holds_rows, is_names_file
from detkit.formats.sources import ARCHIVE_SUFFIXES, Entry
from detkit.formats.split_files import of_one_split
from detkit.tables.image_names import IMAGE_SUFFIXES

NOTES = frozenset({"readme", "license", "licence", "changelog", "requirements", "notes"})
SYNTAX: dict[str, Callable[[bytes], object]] = {".json": parse_json, ".xml": parse_xml}
CHECKED_FOR_SYNTAX = 1 << 26  # bytes of an unknown file


def discover(request: Request, stated: Format | None) -> tuple[Format, Request]:
    """The format, and the request with its files."""
    for format in [stated] if stated else FORMATS.values():
        if format.locate and format.locate(request):
            return format, request
    if not request.root.is_folder():
        request.files = [request.root]
        if not request.start and request.root.suffix != ".txt":  # an image may have no rows
            raise InputError("the file is empty")
        return stated or _recognized(request) or _refuse_unknown(request), request

    everything = request.root.walk()
    labels = _label_files(everything, request)
    labels, everything = of_one_split(labels, everything, request)
    used = {file.path for file in labels}
    request.neighbors = [file for file in everything if file.path not in used]
    if archives := [
        file.below(request.root)
        for file in request.neighbors
        if file.name.lower().endswith(ARCHIVE_SUFFIXES)
    ]:
        request.warnings.append(f"Not read, as archives within it: {a_few(archives, 3)}.")
    if not labels and not request.is_truth and all(map(_is_quiet, everything)):
        return stated or FORMATS["yolo"], request  # a run that found nothing
    format, request = _of_one_format(labels, request, stated)
    if format.is_one_file and len(request.files) > 1:
        names = [file.below(request.root) for file in request.files]
        raise InputError(f"{format.title} is one file, but it holds {a_few(names)}: name one")
    return format, request


def _is_quiet(file: Entry) -> bool:
    return file.suffix in IMAGE_SUFFIXES or is_names_file(file.name.lower())


def _label_files(everything: list[Entry], request: Request) -> list[Entry]:
    """Without lists of classes or images, notes, and what another option names."""
    formats = FORMATS.values()
    suffixes = tuple({suffix for format in formats for suffix in format.suffixes})
    stems = NOTES.union(*(format.companion_stems for format in formats))
    folders = {
        name: sibling for format in formats for name, sibling in format.companion_folders.items()
    }
    given = {each.path for each in request.consulted}

    @cache
    def is_companion_folder(path: str) -> bool:
        if len(path) <= len(request.root.path):
            return False
        folder = Entry(request.root.store, path)
        if (sibling := folders.get(folder.name.lower())) is None:
            return is_companion_folder(folder.parent.path)
        return any(each.name.lower().startswith(sibling) for each in folder.parent.folders())

    def is_companion(file: Entry, name: str) -> bool:
        if is_companion_folder(file.path.rpartition("/")[0]) or file.path in given:
            return True
        has_such_name = name.partition(".")[0] in stems or is_names_file(name)
        return (
            has_such_name
            and name.endswith((".txt", "notes.json"))
            and bool(file.start(1))
            and not holds_rows(file)
        )

    named = ((file, file.name.lower()) for file in everything)
    return [
        file for file, name in named if name.endswith(suffixes) and not is_companion(file, name)
    ]


def _of_one_format(
    labels: list[Entry], request: Request, stated: Format | None
) -> tuple[Format, Request]:
    """Files of one suffix are of one format, and their reader checks each of them."""
    by_suffix: dict[str, list[Entry]] = {}
    for file in labels:
        by_suffix.setdefault(file.suffix, []).append(file)
    groups = [replace(request, files=files) for files in by_suffix.values()]
    if stated:
        known = [(stated, each) for each in groups if each.files[0].suffix in stated.suffixes]
    else:
        recognized = ((_recognized(each, is_alone=len(groups) == 1), each) for each in groups)
        known = [(format, each) for format, each in recognized if format]
        known = [(format, each) for format, each in known if each.start] or known
    if not known and groups and not stated:
        _refuse_unknown(max(groups, key=lambda each: len(each.files)))
    if not known:
        suffixes = {
            suffix
            for each in ([stated] if stated else FORMATS.values())
            for suffix in each.suffixes
        }
        raise InputError(f"there are no label files ({', '.join(sorted(suffixes))}) in it")
    if len(known) > 1:
        kinds = " and ".join(
            f"{format.name} ({counted(len(each.files), each.files[0].suffix + ' file')})"
            for format, each in known
        )
        raise InputError(
            f"it holds {kinds}. Name the file or folder of one, or choose with "
            f"{request.option('format')}"
        )
    format, chosen = known[0]
    if unread := [
        file.below(request.root) for each in groups if each is not chosen for file in each.files
    ]:
        notes = request.remarks if stated else request.warnings
        notes.append(f"Not read, as no {format.title} {request.side}: {a_few(unread, 3)}.")
    return format, chosen


def _fitting(request: Request, by_suffix: bool) -> list[Format]:
    formats = [
        format
        for format in FORMATS.values()
        if request.side in format.sides
        and (request.files[0].suffix in format.suffixes) == by_suffix
        and format.recognize(request)
    ]
    names = {format.name for format in formats}
    return [format for format in formats if names.isdisjoint(format.yields_to)]


def _recognized(request: Request, is_alone: bool = True) -> Format | None:
    """A file that the user has named is known by its content, whatever its suffix."""
    formats = _fitting(request, by_suffix=True)
    if not formats and is_alone and len(request.files) == 1:
        formats = _fitting(request, by_suffix=False)
    if len(formats) > 1:
        raise InputError(
            f"it fits {' and '.join(format.name for format in formats)}: choose with "
            f"{request.option('format')}"
        )
    return formats[0] if formats else None


def _refuse_unknown(request: Request) -> NoReturn:
    other_side = DETECTIONS if request.is_truth else TRUTH
    if formats := _fitting(replace(request, side=other_side), by_suffix=True):
        lack = "" if request.is_truth else ", which has no scores"
        raise InputError(
            f"this is {formats[0].title} {other_side}{lack}. The ground truth comes first, and "
            "the results file second"
        )
    file = next((each for each in request.files if each.start(1024).strip()), request.files[0])
    content = file.start(CHECKED_FOR_SYNTAX)
    with blaming(file.name if request.root.is_folder() else None):
        if len(content) < CHECKED_FOR_SYNTAX and file.suffix in SYNTAX:
            SYNTAX[file.suffix](content)
        start = " ".join(request.start[:400].split())[:80]
        raise InputError(
            f"unknown format, which starts {start!r}. The formats of {request.side} are: "
            f"{', '.join(format_names(request.side))}. If it is one of those, say which with "
            f"{request.option('format')}"
        )
