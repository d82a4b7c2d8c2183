"""CVAT's own XML, for images and for video, of a job, a task or a project."""

import math
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from detkit._core.errors import InputError, blaming
from detkit.formats.annotations import Annotations, as_size
from detkit.formats.drawing import Drawing, check_painted_size, ellipse, rectangle, turned
from detkit.formats.faults import Faults, Place
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.frames import check_frame_count
from detkit.formats.parsing.numbers import number
from detkit.formats.parsing.xml import parse_xml
from detkit.tables.class_names import clean_name

CORNERS = ("xtl", "ytl", "xbr", "ybr")


def recognize(request: Request) -> bool:
    tags = ("<version", "<meta", "<image", "<track")
    return request.root_tag == "annotations" and any(tag in request.start.lower() for tag in tags)


def read(request: Request) -> Annotations:
    root, drawing = parse_xml(request.files[0].read()), Drawing()
    tasks = [
        *root.iterfind("meta/project/tasks/task"),
        *root.iterfind("meta/task"),
        *root.iterfind("meta/job"),
    ]
    images, tracks = root.findall("image"), root.findall("track")
    subsets = {each.get("subset", "") for each in images} or {
        each.findtext("subset") or "" for each in tasks
    }
    if len(subsets) > 1 or (request.split.wanted and any(subsets) and not request.split.chosen):
        subsets = set(request.split.choose(sorted(subsets)))
    frames = None
    if tracks and images:
        raise InputError("it has both images and tracks")
    if images:
        own = [each for each in images if each.get("subset", "") in subsets]
        _add_images(drawing, own, request.faults)
    else:
        frames = _add_videos(drawing, root, tasks, subsets)
    record = drawing.finished(image_ids=frames)
    listed = (
        clean_name(each.findtext("name") or "")
        for each in root.iterfind("meta/*/labels/label")
        if not each.findtext("parent")
    )
    record.class_names = {name: name for name in [*listed, *record.classes.tolist()] if name}
    return record


def _add_images(drawing: Drawing, images: list[Element], faults: Faults) -> None:
    names = [each.get("name") or each.get("id") or "" for each in images]
    if len(set(names)) < len(names):  # the tasks of a project may each have a frame_000000
        names = [
            f"{each.get('subset', '')}/{each.get('task_id', '')}/{name}".lstrip("/")
            for each, name in zip(images, names, strict=True)
        ]
    for image, name in zip(images, names, strict=True):
        with blaming(f"image {name!r}"):
            try:
                size = as_size(
                    *(number(image.get(side, "0"), side) for side in ("height", "width"))
                )
            except InputError as error:
                if not faults.reads_on:
                    raise
                faults.report("size", Place(), f"image {name!r}, {error}")
                size = 0, 0
            drawing.add_image(name, *size)
            regions = {_group(each) for each in image if each.tag in ("polygon", "mask", "ellipse")}
            boxes = Counter(_group(each) for each in image if each.tag == "box")
            for index, shape in enumerate(image):
                drawing.place = Place(None, f"image {name!r}, object", index)
                # A region's parts are one object, and so is one box that is grouped with them.
                group = _group(shape)
                if shape.tag != "box" or not (group and group in regions and boxes[group] == 1):
                    own = None if shape.tag == "box" else group
                    try:
                        _add_shape(drawing, shape, shape.get("label", ""), -1, own)
                    except InputError as error:
                        if not faults.reads_on:
                            raise
                        faults.report("malformed", drawing.place, str(error))


def _group(shape: Element) -> tuple[str, str] | None:
    group = shape.get("group_id", "0")
    return None if group == "0" else (shape.get("label", ""), group)


def _add_shape(
    drawing: Drawing, shape: Element, label: str, image: int, group: object = None
) -> None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), f"{shape.tag}, {name}") for name in names]

    def listed(name: str) -> list[float]:
        texts = shape.get(name, "").replace(";", ",").split(",")
        return [number(text, f"{shape.tag}, {name}") for text in texts]

    angle = math.radians(number(shape.get("rotation", "0"), "rotation"))
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers(*CORNERS)
        polygon = turned(rectangle(x1, y1, x2, y2), (x1 + x2) / 2, (y1 + y2) / 2, angle)
        drawing.add(label, polygon, group, image)
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        drawing.add(label, ellipse(x, y, across, down, angle), group, image)
    elif shape.tag == "polygon":
        drawing.add(label, listed("points"), group, image)
    elif shape.tag == "mask":  # runs along the rows of its own rectangle, background first
        size, runs = check_painted_size(*numbers("height", "width")), np.array(listed("rle"))
        if (
            (runs < 0).any()
            or (runs % 1).any()
            or runs.max() > size[0] * size[1]
            or runs.sum() != size[0] * size[1]
        ):
            raise InputError("mask, rle: the runs do not add up to its width times its height")
        pixels = (np.arange(len(runs)) % 2 == 1).repeat(runs.astype(int)).reshape(size)
        top, left = map(round, numbers("top", "left"))
        drawing.paint(label, pixels, (top, left), group, image)
    elif shape.tag != "tag":  # which is of the whole image
        drawing.skip(shape.tag)


def _add_videos(
    drawing: Drawing, root: Element, tasks: list[Element], subsets: set[str]
) -> np.ndarray | None:
    """Gives the frames' numbers, if there is one video."""
    tracks, offset, frames = root.findall("track"), 0, range(0)
    if len(tasks) > 1 and {each.get("task_id") for each in tracks} - {
        each.findtext("id") for each in tasks
    }:
        raise InputError("a track is of no task of the project")
    for task in tasks or [Element("task")]:
        own = [
            each for each in tracks if len(tasks) < 2 or each.get("task_id") == task.findtext("id")
        ]
        seen = [_frame(shape) for track in own for shape in track if "frame" in shape.attrib]
        frames = _frames_of(task, seen)
        # A project numbers its frames on from task to task.
        shift = offset if len(tasks) > 1 and min(seen, default=0) >= offset + frames.start else 0
        offset += len(frames)
        if len(tasks) > 1 and (task.findtext("subset") or "") not in subsets:
            continue
        if len(tasks) < 2:
            frames = range(frames.start, max(frames.stop, max(seen, default=-1) + 1), frames.step)
        check_frame_count(len(drawing.file_names) + len(frames))
        size = task.find("original_size")
        size = root.find("meta/original_size") if size is None else size
        sides = [
            0 if size is None else number(size.findtext(side), side) for side in ("height", "width")
        ]
        folder = f"{task.findtext('name') or task.findtext('id')}/" if len(tasks) > 1 else ""
        places = {
            frame + shift: drawing.add_image(f"{folder}frame_{frame:06}", *sides)
            for frame in frames
        }
        for track in own:
            with blaming(f"track {track.get('id')}"):
                for shape in _visible(track, frames.step):
                    if _frame(shape) not in places:
                        raise InputError(f"frame {_frame(shape)} is not among its video's")
                    _add_shape(drawing, shape, track.get("label", ""), places[_frame(shape)])
    return np.array(frames, np.int64) if len(tasks) < 2 else None


def _frame(shape: Element) -> int:
    check_frame_count(frame := number(shape.get("frame"), "frame"))
    return int(frame)


def _frames_of(task: Element, seen: list[int]) -> range:
    start = int(number(task.findtext("start_frame") or "0", "start_frame"))
    step = (task.findtext("frame_filter") or "").partition("step=")[2].strip() or "1"
    count = number(task.findtext("size") or str(max(seen, default=-1) + 1 - start), "size")
    check_frame_count(max(abs(start), abs(count), stride := max(abs(number(step, "step")), 1)))
    return range(start, start + int(count) * int(stride), int(stride))


def _visible(track: Element, step: int) -> Iterator[Element]:
    """Its shape in each frame. A box moves evenly between frames that are not adjacent."""
    shapes = sorted((each for each in track if "frame" in each.attrib), key=_frame)
    for shape, following in zip(shapes, [*shapes[1:], *shapes[-1:]], strict=True):
        if shape.get("outside") == "1":
            continue
        yield shape
        between = range(_frame(shape) + step, _frame(following), step)
        if between and shape.tag in ("polygon", "ellipse", "mask"):
            raise InputError(
                f"its {shape.tag} skips frames after {_frame(shape)}: export every frame"
            )
        if shape.tag == "box":
            yield from (_box_between(shape, following, frame) for frame in between)


def _box_between(first: Element, last: Element, frame: int) -> Element:
    share = (frame - _frame(first)) / (_frame(last) - _frame(first))
    values = {"frame": str(frame)}
    for name in (*CORNERS, "rotation"):
        start, stop = (number(each.get(name, "0"), name) for each in (first, last))
        change = (stop - start + 180) % 360 - 180 if name == "rotation" else stop - start
        values[name] = str(start + share * change)
    return Element("box", values)


FORMAT = Format("cvat", "CVAT XML", (TRUTH,), (".xml",), recognize, read, is_one_file=True)
