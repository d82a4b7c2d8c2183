"""Pages that are one file: a template of `web/`, with its style and scripts copied into it."""

import base64
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from detkit._core.files import PathLike, atomic_write, check_output, check_suffix
from detkit._core.text import cell, printable

WEB = files("detkit.report") / "web"


def check_report(path: Path, inputs: Iterable[Path]) -> None:
    check_suffix(path, (".html", ".htm"))
    check_output(path, inputs)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_html(path: PathLike, template: str, title: str, **values: Any) -> None:
    """Every value is escaped. The template extends `base.html`."""
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_source),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["cell"] = cell
    environment.globals |= {"source": _source, "import_map": _import_map}
    page = environment.get_template(template).render(title=printable(title), **values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _source(name: str) -> str:
    return (WEB / name).read_text("utf-8")


def _import_map() -> dict[str, dict[str, str]]:
    """Lets the scripts import each other as "detkit/NAME.js", with no bundler and no server."""
    scripts = sorted(each.name for each in WEB.iterdir() if each.name.endswith(".js"))
    urls = (data_url("text/javascript", _source(name).encode()) for name in scripts)
    return {"imports": {f"detkit/{name}": url for name, url in zip(scripts, urls, strict=True)}}
