"""Run a model over many files, with flat memory and every core at work."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter

from detkit._core.arrays import Array
from detkit._core.errors import InputError, blaming, counted
from detkit._core.text import duration
from detkit._core.threads import Progress, ahead, get_num_threads
from detkit.formats.sidecars.photos import read_photo
from detkit.models.pipeline import STEPS, Pipeline, Prepared, Stopwatch
from detkit.models.runtimes import Runtime
from detkit.tables import Detections
from detkit.tables.ids import Id


class _Job:
    """One batch of files. Any thread may take it through its steps."""

    def __init__(self, pipeline: Pipeline, files: Mapping[Id, Path]) -> None:
        self.pipeline, self.files, self.watch = pipeline, files, Stopwatch()
        self.ids: list[Id] = []
        self.unreadable: dict[Id, str] = {}
        self.found: Detections | None = None
        self._images: list[Array] = []
        self._prepared: Prepared | None = None

    def decode(self) -> "_Job":
        with self.watch.timing("decoding"):
            for key, path in self.files.items():
                try:
                    exif = self.pipeline.recipe.exif
                    self._images.append(read_photo(path, exif=exif, for_display=False))
                    self.ids.append(key)
                except InputError as error:
                    self.unreadable[key] = f"{path}: {error}"
            if self.ids and not self.pipeline.tile:
                with blaming(self.files[self.ids[0]]):
                    self._prepared = self.pipeline.prepare(self._images, threads=False)
                self._images = []
        return self

    def detect(self, threads: int | None = None) -> "_Job":
        if self.ids:
            with blaming(f"on {self.files[self.ids[0]].name}"):
                if self._prepared:
                    self.found = self.pipeline.finish(self._prepared, self.ids, self.watch, threads)
                else:
                    self.found = self.pipeline.detect(self._images, self.ids, self.watch)
        self._images, self._prepared = [], None
        return self


class PredictionRun:
    """What a model has found so far. Whatever stops `add`, the finished images stay."""

    def __init__(self, pipeline: Pipeline, progress: Progress = iter) -> None:
        self.pipeline, self._progress = pipeline, progress
        self.files: dict[Id, Path] = {}
        """The images that the model has seen."""
        self.unreadable: dict[Id, str] = {}
        self._parts: list[Detections] = []
        self._seconds: Counter[str] = Counter()

    def add(self, files: Mapping[Id, Path]) -> None:
        pipeline, start = self.pipeline, perf_counter()
        items, size = list(files.items()), 1 if pipeline.tile else pipeline.batch_size
        batches = [dict(items[first : first + size]) for first in range(0, len(items), size)]
        # On a CPU, an image for each core goes further than all the cores on each image.
        infers_on_workers = isinstance(pipeline.run, Runtime) and pipeline.run.is_on_cpu
        infers_on_workers = infers_on_workers and not pipeline.tile

        def start_job(batch: Mapping[Id, Path]) -> _Job:
            job = _Job(pipeline, batch).decode()
            return job.detect(threads=1) if infers_on_workers else job

        workers = 1 if pipeline.tile else get_num_threads()  # images to be tiled are large
        jobs = ahead(start_job, batches, workers)
        for _, job in zip(self._progress(batches), jobs, strict=True):
            job = job if infers_on_workers else job.detect()
            self._parts += [] if job.found is None else [job.found]
            self.files |= {key: job.files[key] for key in job.ids}
            self.unreadable |= job.unreadable
            self._seconds.update(job.watch)
        self._seconds.update({"all": perf_counter() - start})

    def table(self) -> Detections:
        if not self.files:
            first = next(iter(self.unreadable.values()), "there is none")
            raise InputError(f"no image could be read: {first}")
        found = Detections.concatenate(self._parts)
        inputs = (*filter(None, [self.pipeline.file]), *self.files.values())
        notes = tuple(f"Left out: {each}" for each in self.unreadable.values())
        origin = found.origin._replace(
            description=self.pipeline.description,
            inputs=inputs,
            warnings=notes,
            unread_photos=len(notes),
        )
        return found.replace_unchecked(origin=origin)

    @property
    def times(self) -> dict[str, float]:
        """Seconds for an image in each step, on the thread that took it, and in "all"."""
        return {step: self._seconds[step] / max(len(self.files), 1) for step in (*STEPS, "all")}

    @property
    def timing(self) -> str:
        times = self.times
        steps = ", ".join(f"{step} {duration(times[step])}" for step in STEPS)
        return (
            f"{counted(len(self.files), 'image')} at {duration(times['all'])} each. Side by side "
            f"on threads, an image took: {steps}"
        )
