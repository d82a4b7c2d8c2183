"""Read files of raw outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, blaming
from detkit.cli.console import track
from detkit.cli.model_options import HeadOptions
from detkit.cli.options import HEAD, Option
from detkit.formats.parsing.arrays import read_arrays
from detkit.heads import Detr, Head, RtDetr, named
from detkit.models.families import family_of
from detkit.postprocessing.batch import BatchSizeError, first_decoder
from detkit.postprocessing.resize import Resize
from detkit.tables import Detections
from detkit.tables.ids import Id, plain_id

Arrays = Annotated[
    str | None, Option(help="Which arrays of an .npz to use, such as p8,p16,p32.", heading=HEAD)
]


class TensorReader(NamedTuple):
    options: HeadOptions
    arrays: str | None

    def describe(self, name: str, normalized: bool) -> Head:
        return named(name, **self.options.for_head(normalized))

    def resizes(self, name: str, head: Head, shapes: list[Shape] | None) -> list[Resize] | None:
        if shapes is None:
            if self.options.resize:
                raise InputError("--resize needs --image-sizes")
            return None
        usual = family_of(name).family.recipe.for_input(head.input_shape)
        recipe = replace(usual, resize=self.options.resize or usual.resize)
        takes_any_size = recipe.resize == "pad" or isinstance(head, Detr | RtDetr)
        if head.input_shape is None and not takes_any_size:
            raise InputError(
                "mapping boxes to the images needs --input-shape, the size that the network was "
                "given"
            )
        return list(map(recipe.fit, shapes))

    def class_range(self, head: Head, path: Path, resize: Resize | None) -> range | None:
        """The model's class numbers; None where its rows name their own."""
        scales = self.options.for_decoding().get("quantization")
        with self._advising(path) as tensors:
            return first_decoder(tensors, head, resize, scales).classes

    def run(
        self,
        detect: Callable[..., Detections],
        head: Head,
        files: dict[Id, Path],
        resizes: list[Resize] | None,
        **options: Any,
    ) -> Detections:
        """`postprocess` or `decode`, on each file."""
        options |= self.options.for_decoding()
        parts = []
        for index, (image, path) in enumerate(track(list(files.items()), "Decoding")):
            with self._advising(path) as tensors:
                resize = resizes[index] if resizes else None
                parts.append(detect(tensors, head, resize=resize, image_ids=[image], **options))
        return Detections.concatenate(parts)

    @contextmanager
    def _advising(self, path: Path) -> Iterator[dict[str, Array]]:
        """The file's arrays. An error from the library gets what it means for a file."""
        with blaming(path):
            tensors = read_arrays(path, self.arrays.split(",") if self.arrays else None)
            try:
                yield tensors
            except BatchSizeError as error:
                raise InputError(f"{error}. Save each image in a file of its own") from None
            except InputError as error:
                if len(tensors) == 1 or self.arrays:
                    raise
                raise InputError(
                    f"{error}. The file holds {', '.join(tensors)}: pick the model's outputs "
                    "with --arrays"
                ) from None


def files_by_image(paths: list[Path]) -> dict[Id, Path]:
    files = []
    for path in paths:
        with blaming(path):
            listed = sorted(path.glob("[!.]*.[nN][pP][yYzZ]")) if path.is_dir() else [path]
            if not listed:
                raise InputError("the folder has no .npy or .npz files")
        files += listed
    ids = [plain_id(file.stem) for file in files]
    if not all(isinstance(image_id, int) for image_id in ids):
        ids = [file.stem for file in files]
    by_image: dict[Id, Path] = {}
    for image_id, file in zip(ids, files, strict=True):
        if by_image.setdefault(image_id, file) != file:
            raise InputError(f"{by_image[image_id]} and {file} are both image {image_id!r}")
    return by_image
