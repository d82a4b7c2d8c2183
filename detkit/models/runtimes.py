"""Model files, on the libraries that run them."""

import importlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, a_few, option
from detkit._core.files import check_input
from detkit._core.threads import get_num_threads

ONNX_TYPES = {"float": "float32", "double": "float64"}  # the others have NumPy's names
MAX_BATCH_SIZE = 1024


class ModelInput(NamedTuple):
    """What a file says of its image input. None is a size that it leaves open."""

    batch_size: int | None
    channels: int
    shape: Shape | None
    layout: str
    dtype: np.dtype[Any]
    quantization: tuple[float, int] | None

    @classmethod
    def of(
        cls, dimensions: Sequence[Any], dtype: Any, quantization: tuple[float, int] | None = None
    ) -> "ModelInput":
        sizes = [each if isinstance(each, int) and each > 0 else None for each in dimensions]
        if len(sizes) != 4 or not {sizes[1], sizes[3]} & {1, 3}:
            raise InputError(
                f"its input has shape {list(dimensions)}, and detkit runs models that take a batch "
                "of images with 1 or 3 channels"
            )
        if (sizes[0] or 1) > MAX_BATCH_SIZE:
            raise InputError(f"its batch of {sizes[0]:,} is over the limit of {MAX_BATCH_SIZE:,}")
        is_last = sizes[3] == 3 or sizes[1] not in (1, 3)
        height, width, channels = sizes[1:] if is_last else (*sizes[2:], sizes[1])
        shape = (height, width) if height and width else None
        layout = "nhwc" if is_last else "nchw"
        return cls(sizes[0], channels or 3, shape, layout, np.dtype(dtype), quantization)


class Runtime(ABC):
    """A model that is ready to run. It may be called from several threads."""

    title: str
    input: ModelInput
    quantization: list[tuple[float, int] | None] | None = None
    """Of each output, if any holds integers."""
    is_on_cpu = True

    @abstractmethod
    def __call__(self, tensor: Array, threads: int | None = None) -> Any:
        """The outputs, by name or in order, computed on so many threads."""


class Onnx(Runtime):
    def __init__(self, path: Path, providers: Sequence[Any] | None) -> None:
        self._library, self._path = _imported("onnxruntime", "onnxruntime"), path
        self._providers = [self._provider(each) for each in providers or ["cpu"]]
        self.is_on_cpu = self._providers == ["CPUExecutionProvider"]
        self._sessions: dict[int, Any] = {}
        session = self._session(1)
        first = self._providers[0] if isinstance(self._providers[0], str) else self._providers[0][0]
        if first not in session.get_providers():  # it would fall back to the CPU
            raise InputError(f"onnxruntime could not start {first}")
        self.title = f"onnxruntime ({first.removesuffix('ExecutionProvider')})"
        self.properties: dict[str, str] = session.get_modelmeta().custom_metadata_map
        inputs = sorted(session.get_inputs(), key=lambda each: len(each.shape) != 4)
        if not inputs:
            raise InputError("the model has no input")
        self._image, self._others = inputs[0].name, inputs[1:]
        self.input = ModelInput.of(inputs[0].shape, _onnx_dtype(inputs[0]))
        self._outputs = [each.name for each in session.get_outputs()]

    def _provider(self, given: Any) -> Any:
        """In full, also from `cuda`. A pair has the provider's own options."""
        if isinstance(given, tuple):
            return self._provider(given[0]), *given[1:]
        known = self._library.get_available_providers()
        for name in known:
            if str(given).lower() in (name.lower(), name.lower().removesuffix("executionprovider")):
                return name
        raise InputError(f"this onnxruntime has no provider {given!r}, only {', '.join(known)}")

    def _session(self, threads: int) -> Any:
        threads = threads if self.is_on_cpu else 1  # one copy on an accelerator
        if threads not in self._sessions:
            with _failing("onnxruntime cannot load it"):
                self._sessions[threads] = self._new_session(threads)
        return self._sessions[threads]

    def _new_session(self, threads: int) -> Any:
        settings = self._library.SessionOptions()
        settings.intra_op_num_threads = threads if self.is_on_cpu else 0
        settings.log_severity_level = 4  # its errors are raised too
        # On x86 without VNNI its usual int8 kernels overflow, and AP would depend on the machine.
        settings.add_session_config_entry("session.x64quantprecision", "1")
        try:
            return self._library.InferenceSession(str(self._path), settings, self._providers)
        except Exception as error:
            if "replace the existing tensor" not in str(error):
                raise
        # That setting fails in fused layers that share a zero point. Unfused, they are exact too.
        settings.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_ENABLE_BASIC
        return self._library.InferenceSession(str(self._path), settings, self._providers)

    def __call__(self, tensor: Array, threads: int | None = None) -> Any:
        session = self._session(threads or get_num_threads())
        shape = tensor.shape[2:] if self.input.layout == "nchw" else tensor.shape[1:3]
        feeds = {each.name: _side_input(each, len(tensor), shape) for each in self._others}
        with _failing(f"the model fails on an input of shape {tensor.shape}"):
            outputs = session.run(None, {self._image: tensor, **feeds})
        return dict(zip(self._outputs, outputs, strict=True))


def _onnx_dtype(node: Any) -> np.dtype[Any]:
    name = node.type.removeprefix("tensor(").removesuffix(")")
    with _failing(f"its input {node.name!r} is of type {node.type}"):
        return np.dtype(ONNX_TYPES.get(name, name))


def _side_input(node: Any, batch_size: int, shape: tuple[int, ...]) -> Array:
    """The value with which an export gives its boxes in the input's own pixels."""
    if node.name == "pixel_mask":  # transformers' DETR, whose export may fix a smaller size
        sides = (own if isinstance(own, int) else side for own, side in zip(node.shape[1:], shape))  # noqa: B905
        return np.ones((batch_size, *sides), _onnx_dtype(node))
    values = {"orig_target_sizes": shape[::-1], "im_shape": shape, "scale_factor": (1, 1)}
    if node.name not in values:
        raise InputError(
            f"besides the image it takes {node.name!r}, and detkit can fill only pixel_mask, "
            f"{', '.join(values)}. In Python, give `Detector` a function that runs the model"
        )
    return np.tile(np.array(values[node.name], _onnx_dtype(node)), (batch_size, 1))


class LiteRt(Runtime):
    title = "LiteRT"

    def __init__(self, path: Path, providers: Sequence[Any] | None) -> None:
        if providers:
            raise InputError(f"{option('providers', flag='provider')} is for ONNX models")
        self._library, self._path = _imported("ai_edge_litert.interpreter", "ai-edge-litert"), path
        self._idle: dict[int, list[Any]] = {}  # an interpreter serves one call at a time
        self._lock = threading.Lock()
        interpreter = self._interpreter(1)
        inputs = interpreter.get_input_details()
        if len(inputs) != 1:
            names = a_few([each["name"] for each in inputs])
            raise InputError(f"detkit runs TFLite models with one input, and this has {names}")
        (image,) = inputs
        self.input = ModelInput.of(image["shape_signature"].tolist(), image["dtype"], _pair(image))
        self.stored_input = ModelInput.of(image["shape"].tolist(), image["dtype"])
        """With the sizes that it was saved with, where it leaves them open."""
        pairs = list(map(_pair, interpreter.get_output_details()))
        self.quantization = pairs if any(pairs) else None
        self._idle[1] = [interpreter]

    def _interpreter(self, threads: int) -> Any:
        with self._lock, _failing("LiteRT cannot load it"):
            return self._library.Interpreter(str(self._path), num_threads=threads)

    def __call__(self, tensor: Array, threads: int | None = None) -> Any:
        threads = threads or get_num_threads()
        idle = self._idle.setdefault(threads, [])
        with self._lock:
            interpreter = idle.pop() if idle else None
        interpreter = interpreter or self._interpreter(threads)
        with _failing(f"the model fails on an input of shape {tensor.shape}"):
            (image,) = interpreter.get_input_details()
            if tuple(image["shape"]) != tensor.shape:
                interpreter.resize_tensor_input(image["index"], tensor.shape)
            interpreter.allocate_tensors()  # it does nothing the second time
            interpreter.set_tensor(image["index"], tensor)
            interpreter.invoke()
            details = interpreter.get_output_details()
            outputs = [interpreter.get_tensor(each["index"]) for each in details]
        idle.append(interpreter)
        return outputs


def _pair(details: dict[str, Any]) -> tuple[float, int] | None:
    scale, zero_point = details["quantization"]
    dtype = np.dtype(details["dtype"])
    return (scale, zero_point) if scale and dtype.kind in "iu" and dtype.itemsize <= 2 else None


def open_model(path: Path, providers: Sequence[Any] | str | None) -> Runtime:
    check_input(path)
    if (kind := {".onnx": Onnx, ".ort": Onnx, ".tflite": LiteRt}.get(path.suffix.lower())) is None:
        raise InputError(
            "detkit runs .onnx and .tflite files: export the model to one of those. In Python, "
            "`Detector` also takes any function that runs it"
        )
    return kind(path, [providers] if isinstance(providers, str) else providers)


def _imported(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"running it needs {package}: pip install {package}") from None


@contextmanager
def _failing(what: str) -> Iterator[None]:
    """The runtimes' errors share no base class."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{what}: {' '.join(str(error).split())[:400]}") from None
