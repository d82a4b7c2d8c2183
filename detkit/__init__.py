"""Post-process object-detector outputs, score them against ground truth, and benchmark NMS."""

from importlib import import_module

__version__ = "0.2.0"

# The stub lists the public names. Each is imported when it is first used, so that a command loads
# only what it needs.
with open(f"{__file__}i", encoding="utf-8") as _stub:  # noqa: PTH123 - pathlib is slow to import
    _IMPORTS = [each.replace("(", " ").split() for each in _stub.read().split("\nfrom ")[1:]]
_HOMES = {name: home for home, _import, name, *_ in _IMPORTS}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'detkit' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"{__name__}.{name}")
    return globals().setdefault(name, getattr(import_module(_HOMES[name]), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
