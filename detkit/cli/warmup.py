"""`detkit warmup`."""

from typing import Annotated

from detkit._compiling import store
from detkit._warmup.workers import fill_cache
from detkit.cli.console import Json, finish, step
from detkit.cli.options import Option


def run(
    *,
    only: Annotated[
        str | None, Option(help="Compile just one part: postprocess or scoring.")
    ] = None,
    portable: Annotated[
        bool,
        Option("--portable", help="Compile for every level of processor, not only this one's."),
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
        count, folder = fill_cache(only, portable), store.cache_folder()
    text = f"{count} kernels are ready. The cache is {folder}"
    finish({"kernels": count, "cache": str(folder)}, text, as_json)
