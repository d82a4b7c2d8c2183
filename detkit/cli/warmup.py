"""`detkit warmup`."""

from typing import Annotated

from detkit._compiling import processors, store
from detkit._core.errors import InputError
from detkit._warmup.workers import fill_cache
from detkit.cli.console import Json, finish, step
from detkit.cli.options import Option


def run(
    *,
    only: Annotated[str | None, Option(help="Just one part: postprocess or scoring.")] = None,
    portable: Annotated[
        bool, Option("--portable", help="For every level of processor, not only this one's.")
    ] = False,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit warmup
      detkit warmup --only scoring --portable
    """
    with step("Compiling kernels"):
        wanted, levels = fill_cache(only, portable)
    folder = store.cache_folder()
    if not all(store.read(name, kind, processors.usable_levels()) for _, name, kind in wanted):
        raise InputError(f"{folder}: the kernels could not be stored. Set $DETKIT_CACHE_DIR")
    finish(
        {"kernels": len(wanted), "levels": levels, "cache": str(folder)},
        f"{len(wanted)} kernels are ready for {', '.join(levels)}. The cache is {folder}",
        as_json,
    )
