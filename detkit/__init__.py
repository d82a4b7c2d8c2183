"""Post-process object-detector outputs, score them against ground truth, and benchmark NMS."""

import re
from importlib import import_module
from pathlib import Path

__version__ = "0.1.0"

# The stub lists the public names. Each is imported when it is first used, so that a command loads
# only what it needs.
_STUB = Path(__file__).with_suffix(".pyi").read_text("utf-8")
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import [(\s]*(\w+) as", _STUB)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'detkit' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"{__name__}.{name}")
    return globals().setdefault(name, getattr(import_module(_HOMES[name]), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
